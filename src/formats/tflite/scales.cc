#include "formats/tflite/scales.h"

#include <cmath>

#include "formats/tflite/arithmetic.h"
#include "numerics/rounding.h"
#include "ops/quant/quantize.h"

namespace rq::tflite {
namespace {

/// Whether each bias has the scale of its sum, but for the rounding of a converter's product.
bool has_scales_of_sums(const Quantization& bias, const Quantization& weights, double x_scale) {
  for (int64_t i = 0; i < std::max(bias.size(), weights.size()); ++i) {
    const double sum_scale = x_scale * weights.scale(i);
    if (bias.zero_point(i) != 0 || std::abs(bias.scale(i) - sum_scale) > sum_scale * 0x1p-20) return false;
  }
  return true;
}

}  // namespace

bool is_interchangeable(const Type& from, const Quantization& to) {
  const Quantization& own = from.quantization;
  if (!own || !to || own == to) return true;
  if (own.size() > 1 && to.size() > 1 &&
      (own.axis() != to.axis() || own.size() != to.size() || own.block() != to.block()))
    return false;
  const IntegerRange range = range_of(from.dtype);
  for (int64_t i = 0; i < std::max(own.size(), to.size()); ++i) {
    const double zero_point = own.zero_point(i);
    const double farthest =
        std::max(static_cast<double>(range.max) - zero_point, zero_point - static_cast<double>(range.min));
    // The slack is for scales such as 1/255, which lie exactly a step from 1/256 before they are rounded.
    const double error = std::abs(double{own.scale(i)} - to.scale(i)) * farthest;
    if (own.zero_point(i) != to.zero_point(i) || error > 1.01 * to.scale(i)) return false;
  }
  return true;
}

ValueId requantized(Translation& node, ValueId value, const Quantization& quantization) {
  const Type from = node.type(value);
  node.charge(from.quantization.size() + quantization.size());
  if (is_interchangeable(from, quantization)) return node.reinterpret(value, quantization);
  node.differs_on_board(rq::format("It takes values quantized as {} for {}, or refuses the file.",
                                   from.quantization, quantization));
  const Type to{.dtype = from.dtype, .quantization = quantization};
  if (from.quantization.is_per_axis() || quantization.is_per_axis())
    return node.add(ops::Quantize{.ties = ops::Ties::away}, {as_floats(node, value)}, to);
  return node.add(ops::Requantize{.rescale = rescale_by(Affine(from).scale / Affine(to).scale)}, {value}, to);
}

bool check_fixed_result(Translation& node, float scale, int32_t zero_point) {
  const Type declared = node.output_type();
  const Quantization fixed = Quantization::per_tensor(scale, zero_point);
  if (is_interchangeable({.dtype = declared.dtype, .quantization = fixed}, declared.quantization))
    return true;
  node.differs_on_board(rq::format("It quantizes the result as {} instead of {}, or refuses the file.", fixed,
                                   declared.quantization));
  return false;
}

ValueId as_floats(Translation& node, ValueId value) {
  return is_float(node.type(value).dtype) ? value : node.add(ops::Dequantize{}, {value});
}

void define_from_floats(Translation& node, ValueId real) {
  require(static_cast<bool>(node.output_type().quantization),
          "expected a result with a scale, like the inputs, found {}", node.output_type());
  node.emit(ops::Quantize{.ties = ops::Ties::away}, {real});
}

void note_zero_points(Translation& node, ValueId weights) {
  if (node.type(weights).quantization.zero_point_range() != IntegerRange{0, 0})
    node.differs_on_board("It ignores the zero points of the weights.");
}

ValueId bias_in_steps(Translation& node, ValueId bias, const Type& x, const Type& weights,
                      double result_scale) {
  if (bias == ValueId::none || !node.type(bias).quantization) return bias;
  const Quantization own = node.type(bias).quantization;
  const Quantization& pairs = weights.quantization;
  if (own.is_blocked() || pairs.is_blocked()) unsupported("scales in blocks with a quantized bias");
  const int64_t count = node.type(bias).element_count();
  require(!pairs.is_per_axis() || pairs.size() == count, "expected a bias of shape [{}], found {}",
          pairs.size(), node.type(bias).shape);
  require(!own.is_per_axis() || own.size() == count, "expected a list of biases, found {}", node.type(bias));
  const double x_scale = Affine(x).scale;
  node.charge(8 * count);
  if (has_scales_of_sums(own, pairs, x_scale)) return bias;

  const Tensor* stored = node.constant(bias);
  if (stored == nullptr) unsupported("a computed bias whose scale is not the input's times the weights'");
  std::vector<int64_t> steps = stored->view().integers();
  bool matters = false;
  bool is_narrow = stored->type().dtype == DType::i32;
  for (int64_t i = 0; i < count; ++i) {
    const double sum_scale = x_scale * pairs.scale(i);
    const auto given = static_cast<double>(steps[i]);
    const double real = (given - own.zero_point(i)) * own.scale(i);
    if (std::abs(real - given * sum_scale) <= result_scale / 2) continue;
    require(sum_scale > 0, "the bias of channel {} is {}, but its weights have the scale 0", i, real);
    steps[i] = round_ties_away(real / sum_scale);
    matters = true;
    is_narrow = is_narrow && std::in_range<int32_t>(steps[i]);
  }
  if (!matters) return bias;
  node.differs_on_board("It ignores the scale and zero point of the bias, or refuses the file.");
  return node.add_constant(
      Tensor::make({is_narrow ? DType::i32 : DType::i64, {count}}, [&](const View& view) {
        for (int64_t i = 0; i < count; ++i) view.set_integer(i, steps[i]);
      }));
}

}  // namespace rq::tflite
