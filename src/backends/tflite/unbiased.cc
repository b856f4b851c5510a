#include "backends/tflite/unbiased.h"

#include <algorithm>
#include <cmath>

#include "ir/sign.h"
#include "numerics/rounding.h"

namespace rq::tflite {

bool gains_bias(DType dtype, const ops::Rescale& rescale, double divisor) {
  if (dtype != DType::i8 || !rescale || rescale.rounding == Rounding::two_step) return false;
  const double multiplier = rescale.at(0).value() / divisor;
  return multiplier >= 1.0 / 32 && multiplier <= 0.5;
}

Type finer_form(const Type& type) {
  return {DType::i16, type.shape, Quantization::per_tensor(type.quantization.scale() / 128, 0)};
}

Expr finer_form(const Expr& x) { return converted(signed_form(x), finer_form(x.type())); }

bool is_biased(const ConstView& wanted, const ConstView& found, IntegerRange bounds) {
  constexpr double most_steps = 0.1;
  const auto [least, most] = std::ranges::minmax(wanted.integers());
  int64_t count = 0;
  int64_t rise = 0;
  int64_t growth = 0;
  for (int64_t i = 0; i < wanted.size(); ++i) {
    const int64_t value = wanted.integer(i);
    const int64_t error = bounds.clamp(found.integer(i)) - value;
    if (error == 0 && (value == least || value == most)) continue;
    count += 1;
    rise += error;
    growth += error * std::clamp<int64_t>(value - wanted.quantization().zero_point(), -1, 1);
  }
  return static_cast<double>(std::max(std::abs(rise), std::abs(growth))) >
         most_steps * static_cast<double>(count);
}

Tensor rescaled_in_xnnpack(const Tensor& x, const Type& encoding, double negative_slope) {
  const ConstView in = x.view();
  const double ratio = double{in.quantization().scale()} / encoding.quantization.scale();
  return Tensor::make(encoding.with_shape(x.type().shape), [&](const View& out) {
    for (int64_t i = 0; i < out.size(); ++i) {
      const double value = in.number(i) - in.quantization().zero_point();
      const double multiplier = std::round(256 * ratio * (value < 0 ? negative_slope : 1)) / 256;
      out.set_number(i, std::floor(value * multiplier + 0.5) + encoding.quantization.zero_point());
    }
  });
}

Expr converted_without_bias(const Expr& x, const Type& encoding) {
  const Type result = encoding.with_shape(x.type().shape);
  if (!is_8_bit(result.dtype) || x.dtype() != result.dtype || !can_requantize(x.type(), result) ||
      x.scale() == result.quantization.scale()) {
    return converted(x, result);
  }
  const IntegerRange range = range_of(result.dtype);
  const double ratio = double{x.scale()} / result.quantization.scale();
  const Tensor exact = Tensor::make(result.with_shape({range.max - range.min + 1}), [&](const View& view) {
    for (int64_t i = 0; i < view.size(); ++i) {
      const int64_t steps = round_ties_even(ratio * static_cast<double>(range.min + i - x.zero_point()));
      view.set_integer(i, range.clamp(steps + result.quantization.zero_point()));
    }
  });
  const auto is_fair = [&](FunctionRef<Expr(const Expr&)> function) {
    const std::optional<Tensor> found = responses(x.type(), function);
    return found && !is_biased(exact.view(), found->view(), range);
  };
  const auto by_quantize = [&](const Expr& in) { return converted(in, result); };
  // ADD has no such bias, because it first shifts its operands left by 20 bits.
  const auto by_sum = [&](const Expr& in) {
    return quantized_binary(BinaryFunction::add, in, in.scalar(in.zero_point()), result);
  };
  const Tensor in_xnnpack = rescaled_in_xnnpack(every_value_of(x.type()), result);
  if (is_fair(by_quantize) && !is_biased(exact.view(), in_xnnpack.view(), range)) return by_quantize(x);
  return x.rank() <= 6 && is_fair(by_sum) ? by_sum(x) : looked_up(x, x.constant(exact));
}

}  // namespace rq::tflite
