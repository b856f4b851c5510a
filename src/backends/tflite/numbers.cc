#include "backends/tflite/numbers.h"

#include <cmath>

#include "formats/tflite/writer/serialize.h"
#include "ir/interpreter.h"
#include "ops/nn/quantized_prelu.h"
#include "ops/quant/quantize.h"
#include "ops/quant/quotient.h"

namespace rq::tflite {
namespace {

/// The scales or the zero points of a type, as floats that broadcast with `x`.
template <class T>
Expr parameters_for(const Expr& x, const Quantization& quantization, const std::vector<T>& values) {
  if (quantization.is_blocked()) unsupported("scales in blocks");
  return along_axis(x.constant(Tensor::list(std::vector<float>(values.begin(), values.end()))),
                    quantization.axis(), x.rank());
}

bool has_zero_points(const Quantization& quantization) {
  return quantization.zero_point_range() != IntegerRange{};
}

Expr quantized(Expr x, const Type& result) {
  if (is_regular(result)) return emit(ops::Quantize{ops::Ties::away}, {x}, result);
  const Quantization& q = result.quantization;
  if (q) x = x / parameters_for(x, q, q.scales());
  x = unary(UnaryFunction::round, x);
  if (has_zero_points(q)) x = x + parameters_for(x, q, q.zero_points());
  return viewed(saturated(x, result.dtype), result);
}

}  // namespace

Expr quantized_binary(BinaryFunction function, const Expr& a, const Expr& b, const Type& encoding,
                      const ops::Clamp& clamp) {
  const double step = encoding.quantization.scale();
  const double ratio = a.scale() / step;
  if (function == BinaryFunction::mul)
    return emit(ops::QuantizedMul{rescale_by(ratio * b.scale()), clamp}, {a, b}, encoding);
  if (function == BinaryFunction::div)
    return emit(ops::QuantizedDiv{Multiplier::fixed_point(ratio / b.scale()), clamp}, {a, b}, encoding);
  if (function == BinaryFunction::prelu)
    return emit(ops::QuantizedPrelu{rescale_by(ratio), rescale_by(ratio * b.scale())}, {a, b}, encoding);
  ops::QuantizedAdd sum = aligned_sum(a.type(), b.type(), encoding, sum_headroom(a.dtype()));
  sum.subtract = function == BinaryFunction::sub;
  sum.clamp = clamp;
  return emit(sum, {a, b}, encoding);
}

ops::Clamp clamp_to(IntegerRange range) {
  return {static_cast<double>(range.min), static_cast<double>(range.max)};
}

Expr clamped(const Expr& x, const ops::Clamp& clamp) {
  const bool is_real = is_float(x.dtype());
  if (clamp.is_open()) return x;
  if (is_real && (clamp == ops::Clamp{.min = 0} || clamp == ops::Clamp{0, 6}))
    return emit(ops::Clip{clamp}, {x});
  const ops::Clamp all = is_real ? ops::Clamp() : clamp_to(range_of(x.dtype()));
  const ops::Clamp bounds = is_real ? clamp : clamp_to(clamp.range(x.dtype()));
  const Expr raised = bounds.min > all.min ? binary(BinaryFunction::max, x, x.scalar(bounds.min)) : x;
  return bounds.max < all.max ? binary(BinaryFunction::min, raised, x.scalar(bounds.max)) : raised;
}

Expr cast(const Expr& x, DType to) {
  if (x.dtype() == to) return with_quantization(x, {});
  // Narrow weights stay narrow in the file.
  if (x.is_constant() && (bits_of(x.dtype()) > 16 || bits_of(to) <= 16 || x.size() == 1))
    return x.with_values(evaluated(ops::Cast{to}, {x.tensor()}));
  // TFLite Micro has no CAST from uint8.
  if (x.dtype() == DType::u8 && to == DType::f32)
    return dequantized(with_quantization(x, Quantization::per_tensor(1, 0)));
  return emit(ops::Cast{to}, {x}, {to});
}

Expr saturated(const Expr& x, DType to) {
  return cast(bits_of(to) > 16 ? x : clamped(x, clamp_to(range_of(to))), to);
}

DType widened(DType dtype) {
  if (bits_of(dtype) != 4) return dtype;
  return is_signed(dtype) ? DType::i8 : DType::u8;
}

Expr recoded(const Expr& x, const Type& encoding) {
  const Type result = encoding.with_shape(x.type().shape);
  if (x.dtype() == result.dtype) return viewed(x, result);
  const int32_t offset = sign_offset(widened(x.dtype()), result.dtype);
  if (x.is_constant()) {
    const ConstView old = x.value().constant.view();
    return x.with_values(Tensor::make(result, [&](const View& view) {
      for (int64_t i = 0; i < view.size(); ++i) view.set_integer(i, old.integer(i) + offset);
    }));
  }
  if (!is_8_bit(result.dtype)) return viewed(cast(cast(x, DType::i32) + offset, result.dtype), result);
  // Between equal scales QUANTIZE only adds the difference of the zero points, so any regular scale will do.
  const Type target = is_regular(result) ? result : with_sign(storage_type(x.type()), result.dtype);
  return viewed(requantized(viewed(x, with_sign(target, x.dtype())), target), result);
}

Type signed_form(const Type& type) { return type.dtype == DType::u8 ? with_sign(type, DType::i8) : type; }

bool needs_new_scale(float scale, float wanted) {
  return std::isnormal(wanted) && std::abs(wanted / scale - 1) >= 2e-6F;
}

Expr with_scale(const Expr& x, double scale) {
  const auto wanted = static_cast<float>(scale);
  const bool changes = x.quantization() ? needs_new_scale(x.scale(), wanted) : std::isnormal(wanted);
  if (!changes || x.quantization().size() > 1) return x;
  return with_quantization(x, Quantization::per_tensor(wanted, x.zero_point()));
}

Expr dequantized(const Expr& x) {
  if (is_float(x.dtype())) return x;
  const Quantization& q = x.quantization();
  if (x.is_constant() && q && (bits_of(x.dtype()) == 32 || x.size() == 1))
    return x.with_values(evaluated(ops::Dequantize{}, {x.tensor()}));
  if (is_regular(x.type())) return emit(ops::Dequantize{}, {x}, {DType::f32});
  // TFLite Micro's DEQUANTIZE would use the first of several scales, and LiteRT's takes no zero point with 16
  // bits.
  Expr real = cast(declared(x), DType::f32);
  if (has_zero_points(q)) real = real - parameters_for(x, q, q.zero_points());
  return q ? real * parameters_for(x, q, q.scales()) : real;
}

bool can_requantize(const Type& from, const Type& to) {
  // The kernel shifts a value left by the ratio's exponent, in 32 bits.
  return is_regular(from) && is_regular(to) && from.quantization.scale() / to.quantization.scale() < 0x1p14F;
}

Expr requantized(const Expr& x, const Type& encoding) {
  return emit_declared(ops::Requantize{rescale_by(double{x.scale()} / encoding.quantization.scale())}, {x},
                       encoding);
}

Expr converted(const Expr& x, const Type& encoding) {
  const Type result = encoding.with_shape(x.type().shape);
  if (x.type() == result) return x;
  if (is_float(result.dtype)) return dequantized(x);
  if (!can_requantize(x.type(), result)) return quantized(dequantized(x), result);
  // No runtime goes from int16 straight to uint8.
  const bool needs_int8 = x.dtype() == DType::i16 && result.dtype == DType::u8;
  return requantized(needs_int8 ? requantized(x, signed_form(result)) : x, result);
}

std::optional<Tensor> responses(const Type& argument, FunctionRef<Expr(const Expr&)> function) {
  const Tensor all = every_value_of(argument);
  Graph graph;
  Builder builder(graph);
  try {
    graph.add_output("y", function({builder, graph.add_input("x", all.type()), all.type()}).id());
    const ModelFile written = read_back(document_from(graph));
    if (!written.board_differences.empty()) return std::nullopt;
    return interpret(written.graph, {&all, 1}).front();
  } catch (const Error&) {
    return std::nullopt;
  }
}

Expr looked_up(const Expr& x, const Expr& table) {
  const Expr stored = cast(x, DType::i32);
  const auto lowest = static_cast<double>(range_of(x.dtype()).min);
  return gathered(table, 0, lowest == 0 ? stored : stored + -lowest);
}

}  // namespace rq::tflite
