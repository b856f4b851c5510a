// Changes of element type or quantization. Parameters that are computed at run time make them float
// arithmetic.
#include "backends/tflite/node_legalizer.h"
#include "backends/tflite/unbiased.h"
#include "ops/math/reduce.h"
#include "ops/quant/dynamic_quantize.h"
#include "ops/quant/quantize.h"

namespace rq::tflite {
namespace {

constexpr std::string_view computed_parameters = "TFLite has no scales that are computed at run time";

/// A scale or a zero point as floats that broadcast with operand 0.
Expr parameter_operand(const NodeLegalizer& node, size_t index, const ops::ParameterAxis& along) {
  const Expr given = node.stored_values(index);
  if (along.block != 0 && given.size() > 1) unsupported("scales in blocks");
  return along_axis(cast(given, DType::f32), static_cast<int>(along.axis), node.result().shape.rank());
}

/// Operand 0 less the zero point at operand 2.
Expr centred_operand(const NodeLegalizer& node, const ops::ParameterAxis& along) {
  const Expr stored = cast(node.stored_values(), DType::f32);
  return node.has(2) ? stored - parameter_operand(node, 2, along) : stored;
}

/// Rounds `steps`, and adds the operand at `zero_point` if there is one.
void define_rounded(const NodeLegalizer& node, const Expr& steps, size_t zero_point,
                    const ops::ParameterAxis& along) {
  node.note_float_island(computed_parameters);
  Expr whole = unary(UnaryFunction::round, steps);
  if (node.has(zero_point)) whole = whole + parameter_operand(node, zero_point, along);
  node.define_stored(saturated(whole, widened(node.source_result().type.dtype)));
}

void legalize_quantize(const NodeLegalizer& node) {
  const auto& op = node.op<ops::Quantize>();
  const Expr x = cast(node.operand(), DType::f32);
  if (node.has(1))
    return define_rounded(node, x / parameter_operand(node, 1, op.parameters), 2, op.parameters);
  if (is_regular(node.result()) && op.ties == ops::Ties::even)
    node.depart(departure::rounding, "QUANTIZE rounds a tie away from zero, and not to the even value.");
  // A wide result is held as real values, which must be rounded all the same.
  const Type& type = node.source_result().type;
  node.define(bits_of(type.dtype) > 16 ? converted(x, type) : x);
}

void legalize_dequantize(const NodeLegalizer& node) {
  if (!node.has(1)) return node.define(dequantized(node.operand()));
  const ops::ParameterAxis& along = node.op<ops::Dequantize>().parameters;
  const Expr scale = parameter_operand(node, 1, along);
  node.define(centred_operand(node, along) * scale);
}

void legalize_requantize(const NodeLegalizer& node) {
  const auto& op = node.op<ops::Requantize>();
  if (node.has(1)) {
    const Expr scale = parameter_operand(node, 1, op.parameters);
    const Expr ratio = scale / parameter_operand(node, 3, op.parameters);
    return define_rounded(node, centred_operand(node, op.parameters) * ratio, 4, op.parameters);
  }
  const Type result = node.result();
  Expr x = node.operand();
  if (!is_float(x.dtype()) && !is_float(result.dtype) && op.rescale.multipliers.size() == 1)
    x = with_scale(x, op.rescale.at(0).value() * result.quantization.scale());
  // A change of sign alone needs no scales, so it also serves plain bytes.
  if (is_8_bit(x.dtype()) && is_8_bit(result.dtype) && op.rescale.multipliers.size() == 1 &&
      op.rescale.at(0).value() == 1 && x.quantization().size() <= 1 &&
      x.scale() == result.quantization.scale() &&
      x.zero_point() + sign_offset(x.dtype(), result.dtype) == result.quantization.zero_point())
    return node.define(recoded(x, result));
  if (x.type() != result && !is_float(x.dtype()) && !can_requantize(x.type(), result)) {
    node.note_float_island("QUANTIZE does not go between these types and scales");
  } else if (x.scale() != result.quantization.scale()) {
    node.note_rounding(op.rescale);
    if (op.rescale.rounding != Rounding::two_step) x = converted_without_bias(x, result);
  }
  node.define(x);
}

void legalize_dynamic_quantize(const NodeLegalizer& node) {
  node.note_float_island(computed_parameters);
  const Expr x = node.operand();
  const Expr list = reshaped(x, {x.size()});
  const auto extreme = [&](ops::Reduction function, BinaryFunction with_zero) {
    return binary(with_zero, emit(ops::Reduce{.function = function, .axes = {0}, .keep_axes = true}, {list}),
                  x.scalar(0));
  };
  const Expr least = extreme(ops::Reduction::min, BinaryFunction::min);
  const Expr step = (extreme(ops::Reduction::max, BinaryFunction::max) - least) / x.scalar(255);
  const Expr scale = selected(binary(BinaryFunction::equal, step, x.scalar(0)), x.scalar(1), step);
  const Expr zero_point = clamped(unary(UnaryFunction::round, -least / scale), {0, 255});
  node.define(saturated(unary(UnaryFunction::round, x / scale) + zero_point, DType::u8));
  node.define(scale, {}, 1);
  node.define(cast(zero_point, DType::u8), {}, 2);
}

void legalize_reinterpret(const NodeLegalizer& node) {
  const Expr x = node.operand();
  if (is_float(x.dtype()) || is_float(node.result().dtype)) return node.define_stored(node.stored_values());
  node.define(recoded(x, node.result()));
}

void legalize_cast(const NodeLegalizer& node) {
  const Expr x = node.stored_values();
  const DType to = node.op<ops::Cast>().to;
  if (to == DType::bf16) unsupported("rounding to bfloat16");
  // A float16 is held as float32, but the rounding that the graph asks for stays.
  if (to == DType::f16) return node.define_stored(cast(x, to));
  if (bits_of(to) == 4 && is_integer(x.dtype())) unsupported("a cast that wraps integers to 4 bits");
  node.define_stored(is_float(x.dtype()) && is_integer(to) ? saturated(x, node.result().dtype) : x);
}

}  // namespace

void register_conversions(LegalizerTable& table) {
  table.add<ops::Cast>(legalize_cast);
  table.add<ops::Dequantize>(legalize_dequantize);
  table.add<ops::DynamicQuantize>(legalize_dynamic_quantize);
  table.add<ops::Quantize>(legalize_quantize);
  table.add<ops::Reinterpret>(legalize_reinterpret);
  table.add<ops::Requantize>(legalize_requantize);
}

}  // namespace rq::tflite
