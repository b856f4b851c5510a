#include "formats/tflite/arithmetic.h"

#include "numerics/rounding.h"
#include "ops/quant/lookup.h"

namespace rq::tflite {

Affine::Affine(const Type& type)
    : scale(type.quantization.scale()), zero_point(type.quantization.zero_point()) {
  require(type.quantization.is_per_tensor(), "expected a tensor with one scale, found {}", type);
}

ops::Rescale rescale_by(double ratio) { return {Rounding::two_step, {Multiplier::fixed_point(ratio)}}; }

ops::QuantizedAdd aligned_sum(const Type& a, const Type& b, const Type& result, int32_t headroom) {
  const double common = 2 * std::max(Affine(a).scale, Affine(b).scale);
  return {.headroom = headroom,
          .lhs = rescale_by(Affine(a).scale / common),
          .rhs = rescale_by(Affine(b).scale / common),
          .rescale = rescale_by(common / ((1 << headroom) * Affine(result).scale))};
}

double softmax_steps(const Type& x, float beta) {
  const double step = Affine(x).scale * beta;
  return x.dtype == DType::i16 ? step / (10.0 / 65535) : step * 0x1p26;
}

Multiplier softmax_multiplier(const Type& x, float beta) {
  require(beta >= 0, "expected a beta of at least 0, found {}", beta);
  return Multiplier::fixed_point(std::min<double>(softmax_steps(x, beta), INT32_MAX));
}

ops::Clamp stored_bounds(const ops::Clamp& real, const Type& result) {
  if (!result.quantization) return real;
  const Affine y(result);
  const IntegerRange range = range_of(result.dtype);
  const auto stored = [&](double bound) {
    return range.clamp(y.zero_point +
                       round_ties_away(static_cast<float>(bound) / result.quantization.scale()));
  };
  // A bound at the end of the type's range does nothing, and is left open.
  ops::Clamp clamp;
  if (stored(real.min) > range.min) clamp.min = static_cast<double>(stored(real.min));
  if (stored(real.max) < range.max) clamp.max = static_cast<double>(stored(real.max));
  return clamp;
}

ops::Clamp clamp_for(schema::Activation activation, const Type& result) {
  switch (activation) {
    case schema::Activation::none: return {};
    case schema::Activation::relu: return stored_bounds({.min = 0}, result);
    case schema::Activation::relu_n1_to_1: return stored_bounds({.min = -1, .max = 1}, result);
    case schema::Activation::relu6: return stored_bounds({.min = 0, .max = 6}, result);
    case schema::Activation::tanh:
    case schema::Activation::sign_bit: unsupported("a fused {}", schema::EnumNameActivation(activation));
  }
  fail("there is no fused activation {}", static_cast<int>(activation));
}

ValueId activated(Translation& node, ValueId value, schema::Activation activation) {
  const ops::Clamp clamp = clamp_for(activation, node.type(value));
  return clamp.is_open() ? value : node.add(ops::Clip{clamp}, {value});
}

ops::Window window_for(schema::Padding padding, const Extents& strides, const Extents& dilations) {
  require(padding == schema::Padding::same || padding == schema::Padding::valid,
          "there is no padding mode {}", static_cast<int>(padding));
  const auto unless_neutral = [](const Extents& list) { return list == Extents{1, 1} ? Extents() : list; };
  return {.strides = unless_neutral(strides),
          .dilations = unless_neutral(dilations),
          .padding = padding == schema::Padding::same ? ops::Padding::same_upper : ops::Padding::listed};
}

ValueId tabulate(Translation& node, ValueId x, const Type& result, FunctionRef<int64_t(int32_t)> function,
                 const std::optional<ops::Unary>& real) {
  const Type& input = node.type(x);
  require(is_narrow_integer(input.dtype) && is_integer(result.dtype),
          "expected narrow integers, found {} to {}", input.dtype, result.dtype);
  const IntegerRange domain = range_of(input.dtype);
  const IntegerRange range = range_of(result.dtype);
  const int64_t first = domain.min - input.quantization.zero_point();
  Tensor table = Tensor::make(result.with_shape({domain.max - domain.min + 1}), [&](const View& entries) {
    for (int64_t i = 0; i < entries.size(); ++i) {
      const int64_t steps = function(static_cast<int32_t>(first + i));
      entries.set_integer(i, range.clamp(result.quantization.zero_point() + steps));
    }
  });
  return node.add(ops::Lookup{real}, {x, node.add_constant(std::move(table))});
}

ValueId cast(Translation& node, ValueId x, DType to) {
  return node.type(x).dtype == to ? node.reinterpret(x, {}) : node.add(ops::Cast{to}, {x});
}

ValueId add_scalar(Translation& node, const Type& encoding, double stored) {
  return node.add_constant(Tensor::make(encoding.with_shape(Shape::scalar()),
                                        [&](const View& scalar) { scalar.set_number(0, stored); }));
}

}  // namespace rq::tflite
