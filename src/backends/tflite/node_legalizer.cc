#include "backends/tflite/node_legalizer.h"

#include "ops/nn/gemm.h"
#include "passes/layout/merging.h"

namespace rq::tflite {

Type Legalization::type_for(const Type& type, bool is_constant) const {
  const int bits = bits_of(type.dtype);
  if (is_float(type.dtype) || (type.quantization && bits > 16 && !is_constant))
    return {DType::f32, type.shape};
  Type whole{widened(type.dtype), type.shape, type.quantization};
  if (!type.quantization || bits > 16) return whole;
  if (bits == 16) return with_sign(whole, DType::i16);
  return with_sign(whole, is_regular(whole) ? byte : DType::i8);
}

void Legalization::depart(const char* code, std::string reason, const Origins& nodes) {
  add_grouped(legal.departures,
              {code, std::move(reason), {}, nodes.empty() ? nodes : Origins{nodes.front()}});
}

Expr NodeLegalizer::operand(size_t index) const {
  if (!has(index)) return {};
  const Value& value = source_operand(index);
  if (!value.constant)
    return {builder_, state_.values[index_of(node_.operands[index])], state_.type_for(value.type)};
  Expr constant = Expr::of(builder_, value.constant, value.name);
  if (!is_float(value.type.dtype)) return recoded(constant, state_.type_for(value.type, true));
  if (value.type.dtype == DType::f32) return constant;
  return constant.with_values(evaluated(ops::Cast{DType::f32}, {constant.tensor()}));
}

bool NodeLegalizer::is_hybrid() const {
  const ValueId weights = layout::weights_behind(state_.source, node_.operands[ops::gemm::weights]);
  return state_.options.makes_hybrids && weights != ValueId::none && is_float(source_operand().type.dtype) &&
         is_integer(state_.source.type(weights).dtype);
}

Expr NodeLegalizer::hybrid_weights() const {
  const Value& weights =
      state_.source[layout::weights_behind(state_.source, node_.operands[ops::gemm::weights])];
  return Expr::of(builder_,
                  weights.constant.retyped({DType::i8, weights.type.shape, weights.type.quantization}),
                  weights.name);
}

Expr NodeLegalizer::moved_operand(size_t index) const {
  const Expr x = operand(index);
  if (x.quantization() && bits_of(x.dtype()) > 16) return dequantized(x);
  return x.quantization().size() > 1 ? with_quantization(x, {}) : x;
}

Expr NodeLegalizer::stored_values(size_t index) const {
  Expr held = operand(index);
  if (!held || is_float(source_operand(index).type.dtype)) return held;
  const Type& type = source_operand(index).type;
  if (is_float(held.dtype())) held = converted(held, type);
  // Widening first undoes a shift without passing through a type that TFLite Micro lacks.
  const int32_t offset = sign_offset(widened(type.dtype), held.dtype());
  return offset == 0 ? with_quantization(held, {}) : cast(held, DType::i32) + -offset;
}

Expr NodeLegalizer::widened_values(size_t index) const {
  const Expr x = stored_values(index);
  return is_integer(x.dtype()) && bits_of(x.dtype()) < 32 ? cast(x, DType::i32) : x;
}

int32_t NodeLegalizer::result_offset(size_t index) const {
  const DType held = result(index).dtype;
  return is_float(held) ? 0 : sign_offset(widened(source_result(index).type.dtype), held);
}

bool NodeLegalizer::is_all_regular(size_t operands) const {
  const Type y = result();
  for (size_t i = 0; i < operands; ++i) {
    const Type x = state_.type_for(source_operand(i).type);
    if (!is_regular(x) || x.dtype != y.dtype) return false;
  }
  return is_regular(y);
}

void NodeLegalizer::note_rounding(const ops::Rescale& rescale) const {
  if (!rescale || rescale.rounding == Rounding::two_step || rescale.rounding == Rounding::wide) return;
  depart(departure::rounding,
         "TFLite rescales in fixed point and rounds ties its own way, so a result can be one step off.");
}

void NodeLegalizer::note_float_island(std::string_view reason) const {
  depart(departure::float_island, rq::format("Computed in float, because {}.", reason));
}

void NodeLegalizer::note_irregular() const {
  note_float_island(
      "TFLite's integer kernels need operands and a result of one width, each with one positive scale, "
      "and with a zero point of 0 at 16 bits");
}

ops::Clamp NodeLegalizer::held_clamp(const ops::Clamp& clamp, size_t index) const {
  const DType dtype = source_result(index).type.dtype;
  if (is_float(dtype) || (clamp.is_open() && bits_of(dtype) != 4)) return clamp;
  if (is_float(result(index).dtype)) unsupported("bounds on an integer sum");
  const IntegerRange range = clamp.range(dtype);
  return clamp_to({range.min + result_offset(index), range.max + result_offset(index)});
}

NodeLegalizer::Clamps NodeLegalizer::split_clamp(const Type& encoding) const {
  const ops::Clamp clamp = own_clamp();
  const Type held = result();
  if (clamp.is_open() || is_float(encoding.dtype) != is_float(held.dtype)) return {.rest = clamp};
  const std::optional<schema::Activation> activation = activation_for(held_clamp(clamp, 0), held);
  return activation ? Clamps{.fused = clamp_for(*activation, encoding)} : Clamps{.rest = clamp};
}

void NodeLegalizer::define(const Expr& value, const ops::Clamp& clamp, size_t index) const {
  const Type type = result(index);
  assign(clamped(converted(reshaped(value, type.extents()), type), held_clamp(clamp, index)), index);
}

void NodeLegalizer::define_stored(const Expr& values) const {
  const Type& type = source_result().type;
  const Type held = is_float(result().dtype) && !is_float(type.dtype) ? type : result();
  const Expr shaped = reshaped(values, type.extents());
  const Expr moved = result_offset() == 0 ? shaped : cast(shaped, DType::i32) + result_offset();
  define(viewed(cast(moved, held.dtype), held));
}

void NodeLegalizer::define_moved(const Expr& value, size_t index) const {
  const Type type = result(index);
  const bool is_accumulator = is_float(type.dtype) && !is_float(value.dtype());
  assign(is_accumulator ? dequantized(viewed(value, source_result(index).type)) : viewed(value, type), index);
}

void NodeLegalizer::assign(const Expr& value, size_t index) const {
  if (index_of(value.id()) >= first_value_ && !value.is_constant())
    builder_.graph().set_name(value.id(), source_result(index).name);
  state_.values[index_of(node_.results[index])] = value.id();
}

}  // namespace rq::tflite
