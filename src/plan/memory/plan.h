// Planning an arena that is smaller than the tensors that are live in it together.
#pragma once

#include <optional>

#include "plan/memory/problem.h"

namespace rq::memory {

/// What one step of a chain does in one band. Its result's buffer may be a window, which holds a few rows.
struct Band {
  /// It computes the rows from `first` up to, but without, `end`.
  int64_t first = 0;
  int64_t end = 0;
  /// The row that is then at the start of the buffer.
  int64_t held = 0;
  /// To get it there, the rows from `held` to `first` are moved down by this many.
  int64_t dropped = 0;
};

/// One step, or a chain of them that takes turns on bands of rows.
struct Stage {
  std::vector<size_t> steps{};
  /// For each step, the index of its form.
  std::vector<size_t> forms{};
  int64_t scratch_offset = 0;
  /// Unless the buffer is already at its lead, it is moved there before the step runs.
  std::optional<Overlap> overlap{};
  /// For a chain: by band, and then by step.
  std::vector<std::vector<Band>> bands{};
};

struct Plan {
  /// In running order.
  std::vector<Stage> stages{};
  /// Of each buffer.
  std::vector<int64_t> offsets{};
  int64_t bytes = 0;
  int64_t cost = 0;
  /// The stage that needs the most.
  size_t peak_stage = 0;
};

/// The smallest plan without chains that is nearly as fast as any. If that exceeds `budget`, the fastest that
/// was found within it; and if there is none, the smallest of all, whose size is a budget that can be met.
Plan plan(const Problem& problem, std::optional<int64_t> budget = {});

}  // namespace rq::memory
