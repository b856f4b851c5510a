#include "backends/cpu/operators/elementwise.h"

#include "ops/layout/strided_copy.h"

namespace rq::cpu {
namespace {

/// One operand, as it would be if it were expanded to the result's shape.
class ExpandedOperand {
 public:
  ExpandedOperand(const KernelContext& context, size_t operand, bool is_scalar)
      : kernels_(&context.kernels()), bytes_(bytes_of(context.dtype(operand))) {
    const Extents result = context.result().extents();
    const int64_t count = context.type(operand).element_count();
    is_in_place_ = is_scalar || count == result.product();
    if (is_scalar) bytes_ = 0;
    if (is_in_place_) return;
    walk_ = ops::StridedCopy{0, result, broadcast_strides(context.extents(operand), result)}.simplified();
    // It has only trailing axes, so the expansion is its elements over and over.
    const bool repeats = count == 1 || (walk_.counts.size() == 2 && walk_.strides[0] == 0);
    if (repeats && count <= longest_period) period_ = count;
  }

  int64_t room_bytes() const {
    return is_in_place_ ? 0 : round_up((block_elements + period_) * bytes_, Buffer::alignment);
  }

  /// Returns elements [begin, end): in place if the operand is dense or stays single, and otherwise expanded
  /// into `room`. One that repeats is expanded only for the first block, which is the longest, and then a
  /// period further.
  const uint8_t* block(const uint8_t* in, int64_t begin, int64_t end, bool is_first, uint8_t* room) const {
    if (is_in_place_) return in + begin * bytes_;
    if (period_ == 0) return !is_first && repeats_previous(begin, end) ? room : expand(in, begin, end, room);
    if (is_first) expand(in, 0, std::min(end - begin + period_ - 1, walk_.counts.product()), room);
    return room + begin % period_ * bytes_;
  }

 private:
  static constexpr int64_t longest_period = 4096;

  /// Whether one element fills both this block and the one before, as a channel's does over a large plane.
  bool repeats_previous(int64_t begin, int64_t end) const {
    const int64_t width = walk_.counts.back();
    return walk_.strides.back() == 0 && (begin - block_elements) / width == (end - 1) / width;
  }

  const uint8_t* expand(const uint8_t* in, int64_t begin, int64_t end, uint8_t* room) const {
    for (uint8_t* out = room; begin < end;) {
      const int64_t count = copy_runs(in, begin, end - begin, out);
      begin += count;
      out += count * bytes_;
    }
    return room;
  }

  /// Copies as many elements as one `copy_rows` call can, and returns their number.
  int64_t copy_runs(const uint8_t* in, int64_t begin, int64_t most, uint8_t* out) const {
    const int last = walk_.counts.size() - 1;
    int64_t index = begin;
    for (int axis = last; axis >= 0; index /= walk_.counts[axis--])
      in += index % walk_.counts[axis] * walk_.strides[axis] * bytes_;
    const int64_t width = walk_.counts[last];
    const int64_t length = std::min(width - begin % width, most);
    if (walk_.strides[last] == 0) {
      kernels_->copy_rows(in, 0, out, bytes_, length, bytes_);
      return length;
    }
    // The last axis varies, so the one before it repeats.
    const int64_t height = walk_.counts[last - 1];
    const int64_t rows = length == width ? std::min(height - begin / width % height, most / width) : 1;
    kernels_->copy_rows(in, 0, out, length * bytes_, rows, length * bytes_);
    return rows * length;
  }

  const kernels::Kernels* kernels_;
  int64_t bytes_;
  ops::StridedCopy walk_;
  bool is_in_place_;
  int64_t period_ = 0;  ///< 0 unless it repeats.
};

/// Walks two broadcast operands as rows by columns, after merging the axes that are contiguous in both.
class Broadcast {
 public:
  Broadcast(const KernelContext& context, double cycles_per_element,
            std::function<void(const kernels::BinaryRows&)> combine)
      : kernels_(&context.kernels()),
        combine_(std::move(combine)),
        in_bytes_(bytes_of(context.dtype(0))),
        out_bytes_(bytes_of(context.result().dtype)) {
    const Extents extents = context.result().extents();
    const std::array strides = {broadcast_strides(context.extents(0), extents),
                                broadcast_strides(context.extents(1), extents)};
    for (int axis = 0; axis < extents.size(); ++axis)
      add_loop({extents[axis], {strides[0][axis], strides[1][axis]}});
    for (BroadcastLoop* inner : {&columns_, &rows_}) {
      if (outer_.empty()) break;
      *inner = outer_.back();
      outer_.pop_back();
    }
    // If one short row is broadcast over many, as a per-channel value is, repeating it makes the rows longer.
    for (const int i : {0, 1}) {
      if (rows_.strides[i] == 0 && columns_.strides[i] == 1 && columns_.strides[1 - i] == 1 &&
          rows_.strides[1 - i] == columns_.count) {
        repeats_ = std::min(rows_.count / 4, repeated_elements / columns_.count / 32 * 32);
        repeated_ = i;
      }
    }
    const double cycles = cycles_per_element * static_cast<double>(extents.product());
    split_ = context.split(extents.product(), cycles, rows_.count == 1 ? 64 : columns_.count);
  }

  WorkSplit split() const { return split_; }
  int64_t scratch_bytes() const { return repeats_ > 1 ? repeats_ * columns_.count * in_bytes_ : 0; }

  void operator()(const KernelCall& call, int64_t begin, int64_t end, uint8_t* scratch) const {
    const int64_t first_row = std::min(round_up(begin, columns_.count), end);
    const int64_t last_row = std::max(end - end % columns_.count, first_row);
    const std::array cuts{begin, first_row, last_row, end};
    for (size_t i = 0; i + 1 < cuts.size(); ++i) {
      if (cuts[i] < cuts[i + 1]) run_rows(call, cuts[i], cuts[i + 1], scratch);
    }
  }

 private:
  /// Takes whole rows, or a part of one.
  void run_rows(const KernelCall& call, int64_t begin, int64_t end, uint8_t* scratch) const {
    for_each_line(begin, end, rows_.count * columns_.count, [&](int64_t plane, int64_t first, int64_t last) {
      const int64_t row = first / columns_.count;
      std::array<int64_t, 2> at{};
      for (const int i : {0, 1}) {
        at[i] = row * rows_.strides[i] + first % columns_.count * columns_.strides[i];
        int64_t index = plane;
        for (auto loop = outer_.rbegin(); loop != outer_.rend(); index /= loop->count, ++loop)
          at[i] += index % loop->count * loop->strides[i];
      }
      const auto operand = [&](int i) {
        return kernels::RowOperand{call.in(i) + at[i] * in_bytes_, rows_.strides[i],
                                   columns_.strides[i] != 0};
      };
      const int64_t columns = std::min(columns_.count, last - first);
      run({operand(0), operand(1), call.out() + (plane * rows_.count * columns_.count + first) * out_bytes_,
           (last - first) / columns, columns},
          scratch);
    });
  }

  static constexpr int64_t repeated_elements = 4096;

  struct BroadcastLoop {
    int64_t count = 1;
    std::array<int64_t, 2> strides{};
  };

  void add_loop(BroadcastLoop loop) {
    if (loop.count == 1) return;
    if (!outer_.empty() &&
        outer_.back().strides == std::array{loop.strides[0] * loop.count, loop.strides[1] * loop.count}) {
      loop.count *= outer_.back().count;
      outer_.pop_back();
    }
    outer_.push_back(loop);
  }

  void run(kernels::BinaryRows pairs, uint8_t* scratch) const {
    const int64_t repeats = std::min(repeats_, pairs.rows / 4);
    if (repeats <= 1) return combine_(pairs);
    kernels::RowOperand& repeated = repeated_ == 0 ? pairs.a : pairs.b;
    kernels::RowOperand& dense = repeated_ == 0 ? pairs.b : pairs.a;
    const int64_t row_bytes = pairs.columns * in_bytes_;
    kernels_->copy_rows(std::exchange(repeated.data, scratch), 0, scratch, row_bytes, repeats, row_bytes);
    const int64_t total = pairs.rows * pairs.columns;
    dense.row_stride = pairs.columns *= repeats;
    pairs.rows = total / pairs.columns;
    combine_(pairs);

    const int64_t done = pairs.rows * pairs.columns;
    if (done == total) return;
    dense.data = static_cast<const uint8_t*>(dense.data) + done * in_bytes_;
    combine_({pairs.a, pairs.b, static_cast<uint8_t*>(pairs.out) + done * out_bytes_, 1, total - done});
  }

  const kernels::Kernels* kernels_;
  std::function<void(const kernels::BinaryRows&)> combine_;
  int64_t in_bytes_;
  int64_t out_bytes_;
  std::vector<BroadcastLoop> outer_;
  BroadcastLoop rows_;
  BroadcastLoop columns_;
  int repeated_ = 0;
  int64_t repeats_ = 0;
  WorkSplit split_;
};

}  // namespace

OpKernel block_kernel(std::string_view name, const KernelContext& context, double cycles_per_element,
                      BlockFunction compute) {
  auto without_scratch = [compute = std::move(compute)](const BlockOperands& in, uint8_t* out, int64_t count,
                                                        uint8_t*) { compute(in, out, count); };
  return block_kernel(name, context, cycles_per_element, std::move(without_scratch), 0, 0);
}

OpKernel block_kernel(std::string_view name, const KernelContext& context, double cycles_per_element,
                      std::function<void(const BlockOperands&, uint8_t*, int64_t, uint8_t*)> compute,
                      int64_t scratch_bytes, uint64_t scalars) {
  std::vector<ExpandedOperand> operands;
  std::vector<int64_t> rooms;
  for (size_t i = 0; context.has(i); ++i) {
    rooms.push_back(round_up(scratch_bytes, Buffer::alignment));
    scratch_bytes = rooms.back() + operands.emplace_back(context, i, (scalars >> i & 1U) != 0).room_bytes();
  }
  auto run = [operands = std::move(operands), rooms = std::move(rooms), compute = std::move(compute),
              out_bytes = bytes_of(context.result().dtype)](const KernelCall& call, int64_t begin,
                                                            int64_t end, uint8_t* scratch) {
    BlockOperands blocks{};
    for (int64_t at = begin; at < end; at += block_elements) {
      const int64_t stop = std::min(at + block_elements, end);
      for (size_t i = 0; i < operands.size(); ++i)
        blocks[i] = operands[i].block(call.in(i), at, stop, at == begin, scratch + rooms[i]);
      compute(blocks, call.out() + at * out_bytes, stop - at, scratch);
    }
  };
  return range_kernel(name, context.split_elements(cycles_per_element), std::move(run), scratch_bytes);
}

OpKernel broadcast_kernel(std::string_view name, const KernelContext& context, double cycles_per_element,
                          std::function<void(const kernels::BinaryRows&)> combine) {
  const Broadcast run(context, cycles_per_element, std::move(combine));
  return range_kernel(name, run.split(), run, run.scratch_bytes());
}

}  // namespace rq::cpu
