// What the planner for small memories is asked: buffers, and the steps that read and write them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace rq::memory {

struct Buffer {
  int64_t bytes = 0;
  /// Live before the first step. It may be overwritten once it has been read.
  bool is_input = false;
  /// Live after the last step.
  bool is_output = false;
  /// Live throughout and between runs. Only a step with a single `Part`, among the last steps, writes it.
  bool is_state = false;
};

/// One way to run a step. More scratch usually buys speed.
struct Form {
  int64_t scratch = 0;
  /// Roughly, in instructions.
  int64_t cost = 0;
};

/// The step still works if the buffer that it reads starts exactly `lead` bytes after the start of its
/// result. An elementwise step has no lead; a convolution needs enough to never write over a row that it will
/// read.
struct Overlap {
  size_t read = 0;
  /// A multiple of the alignment.
  int64_t lead = 0;
};

/// The step only copies a whole buffer to this offset of its result, so it had best be there already.
struct Part {
  size_t read = 0;
  int64_t offset = 0;
};

/// Row r of the result needs `reach` rows of a buffer, from r * stride - before.
struct RowUse {
  /// How many rows the buffer has. With 0, the step needs all of it at any time.
  int64_t rows = 0;
  int64_t stride = 1;
  int64_t before = 0;
  int64_t reach = 1;
};

struct Step {
  std::vector<size_t> reads{};
  std::vector<size_t> writes{};
  /// At least one.
  std::vector<Form> forms{};
  /// The rest is only for a step with one result.
  std::vector<Overlap> overlaps{};
  std::vector<Part> parts{};
  /// If not 0, the result has this many rows, and the step can compute any range of them.
  int64_t rows = 0;
  /// Then one for each read.
  std::vector<RowUse> row_uses{};
  /// What each range adds to the cost.
  int64_t restart_cost = 0;
};

struct Problem {
  /// Each is an input, a state, or written by one step.
  std::vector<Buffer> buffers{};
  /// In an order in which they can run.
  std::vector<Step> steps{};
  int64_t alignment = 4;
};

}  // namespace rq::memory
