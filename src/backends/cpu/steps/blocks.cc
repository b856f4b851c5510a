#include "backends/cpu/steps/blocks.h"

#include "ops/layout/strided_copy.h"

namespace rq::cpu {
namespace {

/// One operand, as it would be if it were expanded to the result's shape.
class ExpandedOperand {
 public:
  ExpandedOperand(const Site& site, size_t operand)
      : kernels_(&site.kernels()), bytes_(bytes_of(site.element(operand))) {
    const Extents result = site.result().extents();
    walk_ = ops::StridedCopy{0, result, broadcast_strides(site.extents(operand), result)}.simplified();
    is_dense_ = site.type(operand).element_count() == result.product();
    is_single_ = site.type(operand).element_count() == 1;
  }

  /// Elements [begin, end), where they lie or else in `room`. A single value stays there from the first
  /// block, which is the longest.
  const uint8_t* block(const uint8_t* in, int64_t begin, int64_t end, bool is_first, uint8_t* room) const {
    if (is_dense_) return in + begin * bytes_;
    if (is_single_ && !is_first) return room;
    for (uint8_t* out = room; begin < end;) {
      const int64_t count = copy_runs(in, begin, end - begin, out);
      begin += count;
      out += count * bytes_;
    }
    return room;
  }

 private:
  /// Copies as many as one call can, and returns their number.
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
  bool is_dense_;
  bool is_single_;
};

}  // namespace

Step block_step(std::string kernel, const Site& site, double cycles_per_element, BlockFunction compute) {
  constexpr auto room_bytes = static_cast<int64_t>(sizeof(ElementBlock<int64_t>));
  std::vector<ExpandedOperand> operands;
  for (size_t i = 0; site.has(i); ++i) operands.emplace_back(site, i);
  const int64_t count = site.result().element_count();
  const Division elements = site.divide(count, cycles_per_element * static_cast<double>(count), 64);
  auto run = [=, compute = std::move(compute),
              out_bytes = bytes_of(site.result().element)](const StepCall& call) {
    call.divide(elements, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      for (int64_t at = begin; at < end; at += block_elements) {
        const int64_t stop = std::min(at + block_elements, end);
        BlockOperands blocks{};
        for (size_t i = 0; i < operands.size(); ++i)
          blocks[i] = operands[i].block(call.in(i), at, stop, at == begin, scratch + i * room_bytes);
        compute(blocks, call.out() + at * out_bytes, stop - at);
      }
    });
  };
  return {
      .kernel = std::move(kernel), .run = std::move(run), .scratch_bytes = std::ssize(operands) * room_bytes};
}

}  // namespace rq::cpu
