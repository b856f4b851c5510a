// An `OpKernel` is a node made ready to run, with its weights packed and its work split. One call is a step.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/integers.h"
#include "base/interrupt.h"
#include "base/thread_pool.h"
#include "ops/nn/window.h"

namespace rq::cpu {

/// Every block in the arena, scratch included, may be read this far past its end.
inline constexpr int64_t arena_slack = 64;

/// No kernel keeps a longer table, so that a small file with huge shapes cannot make planning slow.
inline constexpr int64_t longest_table = 1 << 20;

/// Longer work is cut even on a single thread, so that it can be interrupted.
inline constexpr double longest_task_cycles = 5e8;

/// Units of work, cut into ranges for the threads.
struct WorkSplit {
  int64_t units = 0;
  int64_t tasks = 1;
  int64_t granule = 1;   ///< Ranges start at multiples of it.
  bool is_long = false;  ///< If set, each task first checks for an interrupt.

  int64_t start_of(int64_t task) const {
    const int64_t start = ceil_div(units, granule) * task / tasks * granule;
    return start < units ? start : units;
  }
};

struct KernelCall;
/// Computes a part of a result: its rows from `begin` to `end` if the kernel has a `RowMap`, or else those
/// elements.
using RangeFunction = std::function<void(const KernelCall&, int64_t begin, int64_t end, uint8_t* scratch)>;

/// Elementwise work that rides on the kernel before it: it takes each piece of that kernel's result as soon
/// as that is written, on the same core and while it is still in the first-level cache.
struct Rider {
  const RangeFunction* run;
  const KernelCall* call;
  /// Where its scratch starts in that of each thread.
  int64_t scratch_offset;
};

/// The memory and threads for one call of a kernel.
struct KernelCall {
  std::span<void* const> operands;  ///< Null for an omitted or packed operand.
  std::span<void* const> results;
  uint8_t* shared;
  uint8_t* scratch;
  int64_t scratch_stride;
  ThreadPool* threads;  ///< Null if the kernel runs on the caller's thread only.
  const Rider* rider = nullptr;

  template <class T = uint8_t>
  const T* in(size_t index = 0) const {
    return static_cast<const T*>(operands[index]);
  }
  template <class T = uint8_t>
  T* out(size_t index = 0) const {
    return static_cast<T*>(results[index]);
  }

  /// A kernel that `takes_rider` reports each element of its result once, with the scratch that it was given.
  void finished(int64_t begin, int64_t end, uint8_t* own_scratch) const {
    if (rider != nullptr) (*rider->run)(*rider->call, begin, end, own_scratch + rider->scratch_offset);
  }

  /// Calls `body(begin, end, scratch)` on each range, in parallel.
  template <class Body>
  void parallel_for(const WorkSplit& split, const Body& body) const {
    const auto run_task = [&](int64_t task, int thread) {
      if (split.is_long) check_interrupt();
      body(split.start_of(task), split.start_of(task + 1), scratch + thread * scratch_stride);
    };
    if (split.tasks == 1 || (threads == nullptr && !split.is_long))
      return body(int64_t{0}, split.units, scratch);
    if (threads != nullptr) return threads->run(split.tasks, run_task);
    for (int64_t task = 0; task < split.tasks; ++task) run_task(task, 0);
  }
};

/// Cuts the result and the first operands into rows of equal length, and says which rows each reads.
struct RowMap {
  ops::WindowAxis axis{};
  size_t operands = 1;
  /// What each call reads, however few rows it computes.
  int64_t weight_bytes = 0;
};

struct OpKernel {
  std::string name;
  std::function<void(const KernelCall&)> run;
  int64_t scratch_bytes = 0;  ///< For each thread.
  int64_t shared_bytes = 0;
  /// The operands from this index on are constants that the kernel has packed or copied, and no longer reads.
  size_t packed_from = SIZE_MAX;

  bool takes_rider = false;
  /// Set if it can compute any part of its result. Without `rows` it is elementwise, and can be a rider.
  RangeFunction run_range{};
  std::optional<RowMap> rows{};
  /// As a rider, its result may have the address of an operand.
  bool works_in_place = false;
  /// It may take long, and so an interrupt is checked for each time.
  bool has_unknown_cost = false;
};

/// Calls `body(line, begin, end)` for each part of [begin, end) that lies within one line of `width` units.
template <class Body>
void for_each_line(int64_t begin, int64_t end, int64_t width, const Body& body) {
  for (int64_t line = begin / width; begin < end; begin = ++line * width) {
    const int64_t start = line * width;
    body(line, begin - start, end - start < width ? end - start : width);
  }
}

/// A kernel that consists of one parallel loop, which calls `body(call, begin, end, scratch)` on each range.
template <class Body>
OpKernel parallel_kernel(std::string_view name, WorkSplit split, Body body, int64_t scratch_bytes = 0,
                         size_t packed_from = SIZE_MAX) {
  auto run = [split, body = std::move(body)](const KernelCall& call) {
    call.parallel_for(split,
                      [&](int64_t begin, int64_t end, uint8_t* scratch) { body(call, begin, end, scratch); });
  };
  return {std::string(name), std::move(run), scratch_bytes, 0, packed_from};
}

/// The same, and the body is also its `run_range`.
template <class Body>
OpKernel range_kernel(std::string_view name, WorkSplit split, Body body, int64_t scratch_bytes = 0,
                      size_t packed_from = SIZE_MAX) {
  OpKernel kernel{
      .name = std::string(name), .run = {}, .scratch_bytes = scratch_bytes, .packed_from = packed_from};
  auto shared = std::make_shared<const Body>(std::move(body));
  kernel.run_range = [body = shared.get()](const KernelCall& call, int64_t begin, int64_t end,
                                           uint8_t* scratch) { (*body)(call, begin, end, scratch); };
  kernel.run = [split, body = std::move(shared)](const KernelCall& call) {
    call.parallel_for(
        split, [&](int64_t begin, int64_t end, uint8_t* scratch) { (*body)(call, begin, end, scratch); });
  };
  return kernel;
}

}  // namespace rq::cpu
