// Quantizing and dequantizing tensors that have a scale and a zero point for each position on an axis.
#include "backends/cpu/integer_types.h"
#include "backends/cpu/operators/elementwise.h"
#include "backends/cpu/operators/floats.h"
#include "backends/cpu/operators/kernel_table.h"
#include "ops/quant/quantize.h"

namespace rq::cpu {
namespace {

/// Gives the pair of each element. Short runs of one pair are written out in a table, as many periods of them
/// as make a vector loop worth starting. A long run repeats its pair over a block.
class PairCursor {
 public:
  explicit PairCursor(const Type& type)
      : quantization_(type.quantization), run_(strides_of(type.extents())[quantization_.axis()]) {
    if (has_long_runs()) return;
    const int64_t period = round_up(block_elements, run_ * quantization_.size());
    for (int64_t pair = 0; std::ssize(scales_) < period; pair = (pair + 1) % quantization_.size()) {
      scales_.insert(scales_.end(), run_, quantization_.scale(pair));
      zero_points_.insert(zero_points_.end(), run_, quantization_.zero_point(pair));
    }
  }

  /// Calls `body(first, count, pairs)` on the parts of [begin, end).
  template <class Body>
  void for_each_part(int64_t begin, int64_t end, const Body& body) const {
    const int64_t width = has_long_runs() ? run_ : std::ssize(scales_);
    for_each_line(begin, end, width, [&](int64_t line, int64_t first, int64_t last) {
      if (!has_long_runs())
        return body(line * width + first, last - first, {&scales_[first], &zero_points_[first]});
      ElementBlock<float> scales;
      ElementBlock<int32_t> zero_points;
      const int64_t block = std::min(block_elements, last - first);
      std::fill_n(scales.begin(), block, quantization_.scale(line % quantization_.size()));
      std::fill_n(zero_points.begin(), block, quantization_.zero_point(line % quantization_.size()));
      for (; first < last; first += block)
        body(line * width + first, std::min(block, last - first), {scales.data(), zero_points.data()});
    });
  }

 private:
  bool has_long_runs() const { return run_ >= 64 || run_ * quantization_.size() > longest_table; }

  Quantization quantization_;
  int64_t run_;
  std::vector<float> scales_;
  std::vector<int32_t> zero_points_;
};

/// Calls `convert(call, first, count, pairs)` on the elements of `type`. Nothing, unless that is per-axis.
template <class Convert>
std::optional<OpKernel> per_axis_kernel(std::string_view name, const KernelContext& context, const Type& type,
                                        Convert convert) {
  if (context.node().operands.size() > 1 || !type.quantization.is_per_axis() ||
      !is_narrow_integer(type.dtype))
    return std::nullopt;
  auto run = [cursor = PairCursor(type), convert](const KernelCall& call, int64_t begin, int64_t end,
                                                  uint8_t*) {
    cursor.for_each_part(begin, end, [&](int64_t first, int64_t count, kernels::ElementPairs pairs) {
      convert(call, first, count, pairs);
    });
  };
  return parallel_kernel(name, context.split_elements(0.6), std::move(run));
}

std::optional<OpKernel> per_axis_quantize_kernel(const KernelContext& context, const ops::Quantize& op) {
  const DType to = context.result().dtype;
  if (context.dtype(0) != DType::f32 || !is_narrow_integer(to)) return std::nullopt;
  return per_axis_kernel(
      "per-axis quantize", context, context.result(),
      [kernels = &context.kernels(), rounding = rounding_of(op), form = integer_form({to}, op.clamp)](
          const KernelCall& call, int64_t first, int64_t count, kernels::ElementPairs pairs) {
        kernels->quantize_each(call.in<float>() + first, pairs, rounding, form,
                               call.out() + first * form.bytes, count);
      });
}

std::optional<OpKernel> per_axis_dequantize_kernel(const KernelContext& context) {
  return per_axis_kernel(
      "per-axis dequantize", context, context.type(0),
      [kernels = &context.kernels(), from = context.dtype(0)](const KernelCall& call, int64_t first,
                                                              int64_t count, kernels::ElementPairs pairs) {
        kernels->dequantize_each(integers_at(call.in() + first * bytes_of(from), from), pairs,
                                 call.out<float>() + first, count);
      });
}

}  // namespace

void register_per_axis(KernelTable& table) {
  table.add(per_axis_quantize_kernel);
  table.add<ops::Dequantize>(per_axis_dequantize_kernel);
}

}  // namespace rq::cpu
