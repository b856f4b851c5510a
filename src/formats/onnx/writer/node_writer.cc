#include "formats/onnx/writer/node_writer.h"

#include <cmath>

#include "ops/quant/quantize.h"

namespace rq::onnx::writer {
namespace {

std::string stem_of(const Graph& graph, const Node& node) {
  if (!node.origins.empty()) return node.origins.front().name;
  if (!node.results.empty() && !graph[node.result()].name.empty()) return graph[node.result()].name;
  for (const ValueId operand : node.reads()) {
    if (!graph[operand].name.empty()) return graph[operand].name;
  }
  return std::string(node.op.name());
}

/// Whether every stored value survives the way to real numbers and back, and their order too.
bool survives_dequantizing(const Type& type) {
  const float scale = type.quantization.scale();
  return can_quantize_linear(type) && type.quantization.is_per_tensor() && std::isnormal(scale) &&
         scale > 0 && std::isfinite(scale * 0x1p16F);
}

/// Bounds that the type already enforces stay open.
ops::Clamp real_bounds(const ops::Clamp& clamp, const Type& type) {
  const IntegerRange all = range_of(type.dtype);
  const IntegerRange kept = clamp.range(type.dtype);
  const float scale = type.quantization.scale();
  const auto real = [&](int64_t stored) {
    return scale * static_cast<float>(stored - type.quantization.zero_point());
  };
  ops::Clamp bounds;
  if (kept.min > all.min) (scale > 0 ? bounds.min : bounds.max) = real(kept.min);
  if (kept.max < all.max) (scale > 0 ? bounds.max : bounds.min) = real(kept.max);
  return bounds;
}

/// The value itself if it is a constant, or the constant that it is dequantized from. Otherwise `none`.
ValueId constant_behind(const Graph& graph, ValueId value) {
  const Node* producer = graph.producer(value);
  if (producer != nullptr && producer->op.is<ops::Dequantize>() && producer->operands.size() == 1)
    value = producer->operands[0];
  return graph[value].constant ? value : ValueId::none;
}

}  // namespace

Carrier Carrier::of(const Type& type, Takes takes) {
  return survives_dequantizing(type) ? Carrier{DType::f32, type.quantization} : of_stored(type, takes);
}

Carrier Carrier::of_stored(const Type& type, Takes takes) {
  const int bits = bits_of(type.dtype);
  const bool is_taken = is_float(type.dtype) || bits >= 32 || (takes == Takes::whole_bytes && bits >= 8) ||
                        (takes == Takes::bytes_or_words && is_8_bit(type.dtype));
  return {is_taken ? type.dtype : DType::i32};
}

float scale_for(float declared, double ratio, double unit, double slack) {
  // A multiplier comes from a few float32 operations, and TFLite's form of it is zero below 2^-32.
  const double tolerance = std::abs(ratio) * 0x1p-20 + 0x1p-31 + slack;
  return std::abs(declared / unit - ratio) <= tolerance ? declared : static_cast<float>(ratio * unit);
}

NodeWriter::NodeWriter(Scope& scope, const Node& node)
    : Emitter(scope.draft, stem_of(scope.graph, node), node.origins), scope_(scope), node_(node) {}

int NodeWriter::rank(size_t operand) const {
  if (!type(operand).shape.ranked()) unsupported("an operand of unknown rank");
  return type(operand).shape.rank();
}

Emitter NodeWriter::emitter_for(ValueId value) {
  const std::string& name = graph()[value].name;
  return {draft(), name.empty() ? stem_of(graph(), node_) : name};
}

ScaleTensors NodeWriter::parameters_of(ValueId value, const Type& type) {
  if (type.quantization != graph().type(value).quantization) return emitter_for(value).parameters(type);
  ScaleTensors& shared = scope_.forms[value].parameters;
  if (shared.scale == TensorRef::none) shared = emitter_for(value).parameters(type);
  return shared;
}

TensorRef NodeWriter::quantized(TensorRef wire, ValueId value, const Quantization& quantization) {
  const Type type{graph().type(value).dtype, graph().type(value).shape, quantization};
  return can_quantize_linear(type) ? apply("QuantizeLinear", wire, parameters_of(value, type))
                                   : quantize_wide(wire, type);
}

TensorRef NodeWriter::stored_form(ValueId value) {
  if (value == ValueId::none) return TensorRef::none;
  Forms& forms = scope_.forms[value];
  if (forms.stored != TensorRef::none) return forms.stored;
  const Value& known = graph()[value];
  if (known.constant) {
    forms.stored = constant(known.constant);
  } else if (forms.real != TensorRef::none) {
    forms.stored = quantized(forms.real, value, known.type.quantization);
  } else {
    forms.stored = draft().add_tensor({});
  }
  name_after(forms.stored, value);
  return forms.stored;
}

TensorRef NodeWriter::stored_as(size_t operand, DType dtype) {
  return has(operand) ? cast(stored(operand), type(operand).dtype, dtype) : TensorRef::none;
}

TensorRef NodeWriter::real_form(ValueId value, const Quantization& quantization) {
  const Type& own = graph().type(value);
  if (is_float(own.dtype)) return stored_form(value);
  const bool is_own = quantization == own.quantization;
  if (is_own && scope_.forms[value].real != TensorRef::none) return scope_.forms[value].real;
  const Type type{own.dtype, own.shape, quantization};
  const TensorRef integers = stored_form(value);
  Emitter emitter = emitter_for(value);
  const TensorRef wire = can_dequantize_linear(type)
                             ? emitter.apply("DequantizeLinear", integers, parameters_of(value, type))
                             : emitter.dequantize_wide(integers, type);
  if (is_own) scope_.forms[value].real = wire;
  return wire;
}

TensorRef NodeWriter::transposed_constant(ValueId value, const Quantization& quantization,
                                          const Axes& order) {
  const Value& known = graph()[value];
  const Constant stored = known.constant.retyped({known.type.dtype, known.type.shape, quantization});
  const Type moved = transposed_type(stored.type(), order);
  Emitter emitter = emitter_for(value);
  auto [entry, is_new] = scope_.forms[value].transposed.try_emplace({order.begin(), order.end()});
  if (is_new) entry->second = emitter.constant(transposed(stored, order));
  name_after(entry->second, value);
  if (is_float(known.type.dtype)) return entry->second;
  return can_dequantize_linear(moved)
             ? emitter.apply("DequantizeLinear", entry->second, emitter.parameters(moved))
             : emitter.dequantize_wide(entry->second, moved);
}

TensorRef NodeWriter::real(size_t operand) {
  return has(operand) ? real_form(node_.operands[operand], type(operand).quantization) : TensorRef::none;
}

TensorRef NodeWriter::real(size_t operand, const Quantization& quantization, const Axes& order) {
  if (!has(operand)) return TensorRef::none;
  const ValueId value = node_.operands[operand];
  if (order == Axes::iota(order.size())) return real_form(value, quantization);
  const ValueId weights = constant_behind(graph(), value);
  if (weights == ValueId::none) return transpose(real_form(value, quantization), order);
  return transposed_constant(weights, weights == value ? quantization : graph().type(weights).quantization,
                             order);
}

TensorRef NodeWriter::real_with_scale(size_t operand, float scale) {
  return real(operand, Quantization::per_tensor(scale, type(operand).quantization.zero_point()));
}

TensorRef NodeWriter::real_for(size_t operand, double ratio, double slack) {
  return real_with_scale(operand, scale_for(type(operand).quantization.scale(), ratio,
                                            result_type().quantization.scale(), slack));
}

TensorRef NodeWriter::carried(size_t operand, const Carrier& carrier) {
  return carrier.quantization ? real(operand, carrier.quantization) : stored_as(operand, carrier.dtype);
}

bool NodeWriter::is_only_real(size_t operand) {
  const Forms& forms = scope_.forms[node_.operands[operand]];
  return forms.stored == TensorRef::none && forms.real != TensorRef::none;
}

TensorRef NodeWriter::any_form(size_t operand) {
  return is_only_real(operand) ? real(operand) : stored(operand);
}

TensorRef NodeWriter::attribute_input(std::string_view name, DType dtype) {
  for (const AttributeInput& each : node_.attribute_inputs) {
    if (each.name == name) return cast(stored_form(each.value), graph().type(each.value).dtype, dtype);
  }
  return TensorRef::none;
}

TensorRef NodeWriter::attribute_input_or(std::string_view name, std::span<const int64_t> values) {
  const TensorRef computed = attribute_input(name);
  return computed != TensorRef::none ? computed : list(values, name);
}

void NodeWriter::name_after(TensorRef wire, ValueId value) {
  Name& name = draft()[wire].name;
  if (name.claim == Name::Claim::derived && !graph()[value].name.empty())
    name = {graph()[value].name, Name::Claim::original};
}

void NodeWriter::define(TensorRef wire, size_t result) {
  scope_.forms[node_.results[result]].stored = wire;
  name_after(wire, node_.results[result]);
}

void NodeWriter::define_real(TensorRef wire, const ops::Clamp& clamp, size_t result) {
  define_real(wire, result_type(result).quantization, clamp, result);
}

void NodeWriter::define_real(TensorRef wire, const Quantization& quantization, const ops::Clamp& clamp,
                             size_t result) {
  const Type type{result_type(result).dtype, {}, quantization};
  const ValueId value = node_.results[result];
  if (is_float(type.dtype)) {
    define(Emitter::clamp(wire, type.dtype, clamp), result);
  } else if (can_quantize_linear(type) && quantization.size() <= 1) {
    define(quantized(Emitter::clamp(wire, DType::f32, real_bounds(clamp, type)), value, quantization),
           result);
  } else {
    define(Emitter::clamp(quantized(wire, value, quantization), type.dtype, clamp), result);
  }
}

TensorRef NodeWriter::rounded_like_result(TensorRef wire, const ops::Clamp& clamp) {
  return rounded(Emitter::clamp(wire, DType::f32, real_bounds(clamp, result_type())),
                 parameters_of(node_.result(), result_type()));
}

void NodeWriter::define_sum(TensorRef wire, const ops::Clamp& clamp) {
  if (clamp.is_open()) {
    scope_.forms[node_.result()].real = wire;
  } else {
    define_real(wire, clamp);
  }
}

void NodeWriter::define_carried(TensorRef wire, const Carrier& carrier, const ops::Clamp& clamp,
                                size_t result) {
  if (carrier.quantization) {
    define_real(wire, carrier.quantization, clamp, result);
  } else {
    define(cast(Emitter::clamp(wire, carrier.dtype, clamp), carrier.dtype, result_type(result).dtype),
           result);
  }
}

void NodeWriter::write_body(const Graph& body) {
  Scope inner{body, draft()};
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    const ValueId input = body.inputs()[i].value;
    if (body[input].use_count() == 0) continue;
    if (i >= node_.operands.size() && i - node_.operands.size() < node_.attribute_inputs.size())
      inner.forms[input].stored = stored_form(node_.attribute_inputs[i - node_.operands.size()].value);
    if (!has(i)) continue;
    stored(i);
    // So that both graphs share one DequantizeLinear. It is pruned if neither reads it.
    if (type(i).quantization.is_per_tensor()) real(i);
    inner.forms[input] = scope_.forms[node_.operands[i]];
  }
  for (const NodeId id : body.nodes()) write_node(inner, body[id]);
  for (size_t i = 0; i < node_.results.size(); ++i) {
    const ValueId output = body.outputs()[i].value;
    const TensorRef wire = stored_form_of(inner, output);
    scope_.forms[node_.results[i]].parameters = inner.forms[output].parameters;
    define(wire, i);
  }
}

void NodeWriter::depart(const char* code, const std::string& what) {
  const Origin unnamed{stem_of(graph(), node_), std::string(node_.op.name())};
  add_grouped(draft().departures,
              {code, what, {}, {node_.origins.empty() ? unnamed : node_.origins.front()}});
}

void NodeWriter::note_rounding(const ops::Rescale& rescale) {
  if (!rescale || rescale.rounding == Rounding::float32) return;
  depart(
      departure::rounding,
      "ONNX rescales in float32 with ties to even, not in fixed point, so a result may differ by one step.");
}

void NodeWriter::note_no_integer_form() {
  depart(
      departure::float_island,
      "ONNX has no integer form of the operator, so it runs in float and a result may differ by one step.");
}

TensorRef stored_form_of(Scope& scope, ValueId value) {
  const Node reader{.op = ops::Reinterpret{}, .operands = {value}};
  return NodeWriter(scope, reader).stored(0);
}

}  // namespace rq::onnx::writer
