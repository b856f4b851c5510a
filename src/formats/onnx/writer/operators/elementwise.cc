// Functions of plain numbers, element by element.
#include "formats/onnx/writer/translators.h"
#include "ops/math/binary.h"

namespace rq::onnx::writer {
namespace {

using ops::BinaryFunction;
using ops::UnaryFunction;

void write_unary(NodeWriter& node, const ops::Unary& op) {
  const bool is_logical = op.function == UnaryFunction::logical_not;
  const Carrier carrier = Carrier::of(node.type(0), is_logical ? Takes::whole_bytes : Takes::words);
  node.define_carried(node.principal(add_unary(node, op, node.carried(0, carrier))), carrier);
}

void write_clip(NodeWriter& node, const ops::Clip& op) {
  if (node.node().attribute_inputs.empty()) {
    const Carrier carrier = Carrier::of(node.type(0), Takes::words);
    const TensorRef x = node.carried(0, carrier);
    const size_t first = node.draft().nodes.size();
    node.define_carried(x, carrier, op.clamp);
    if (first < node.draft().nodes.size()) node.name_principal(first);
    return;
  }
  const Carrier carrier = Carrier::of_stored(node.type(0), Takes::words);
  const auto bound = [&](std::string_view name, double fixed, double open) {
    const TensorRef computed = node.attribute_input(name, carrier.dtype);
    return computed != TensorRef::none || fixed == open ? computed : node.scalar(carrier.dtype, fixed);
  };
  const ops::Clamp open;
  node.define_carried(
      node.add_principal("Clip", {node.carried(0, carrier), bound("min", op.clamp.min, open.min),
                                  bound("max", op.clamp.max, open.max)}),
      carrier);
}

void write_cast(NodeWriter& node, const ops::Cast& op) {
  const bool is_float_sum = op.to == DType::f32 && node.is_only_real(0) && !node.type(0).quantization;
  if (is_float_sum || op.to == node.type(0).dtype) {
    node.define(node.any_form(0));
  } else {
    if (op.is_implicit && is_half(op.to) && !node.graph()[node.node().result()].readers.empty())
      node.depart(
          departure::rounding,
          "These nodes are written in float32, and their results are then rounded to half precision.");
    node.define(node.principal(node.stored_as(0, op.to)));
  }
}

/// With the sign of the divisor, which ONNX's Mod gives only for integers.
TensorRef add_floor_mod(NodeWriter& node, TensorRef a, TensorRef b, DType dtype) {
  if (!is_float(dtype)) return node.add("Mod", {a, b});
  const TensorRef zero = node.scalar(dtype, 0);
  const TensorRef rest = node.add("Mod", {a, b}, {{"fmod", 1}});
  const TensorRef is_opposite = node.add("Less", {node.add("Mul", {node.add("Sign", {rest}), b}), zero});
  return node.add("Where", {is_opposite, node.add("Add", {rest, b}), rest});
}

TensorRef add_binary(NodeWriter& node, BinaryFunction function, TensorRef a, TensorRef b, DType dtype) {
  using enum BinaryFunction;
  const auto simply = [&](std::string_view op) { return node.add(op, {a, b}); };
  switch (function) {
    case add: return simply("Add");
    case sub: return simply("Sub");
    case mul: return simply("Mul");
    case div: return simply("Div");
    case floor_div:
      if (is_float(dtype)) return node.add("Floor", {simply("Div")});
      return node.add("Div", {node.add("Sub", {a, simply("Mod")}), b});
    case mod: return node.add("Mod", {a, b}, {{"fmod", 1}});
    case floor_mod: return add_floor_mod(node, a, b, dtype);
    case pow: return simply("Pow");
    case prelu:
      if (is_float(dtype)) return add_prelu(node, a, b);
      return node.add("Where", {node.add("Less", {a, node.scalar(dtype, 0)}), simply("Mul"), a});
    case min: return simply("Min");
    case max: return simply("Max");
    case equal: return simply("Equal");
    case not_equal: return node.add("Not", {simply("Equal")});
    case less: return simply("Less");
    case less_equal: return simply("LessOrEqual");
    case greater: return simply("Greater");
    case greater_equal: return simply("GreaterOrEqual");
    case logical_and: return simply("And");
    case logical_or: return simply("Or");
    case logical_xor: break;
  }
  return simply("Xor");
}

void write_binary(NodeWriter& node, const ops::Binary& op) {
  const bool is_logical = op.function >= BinaryFunction::logical_and;
  const Carrier carrier = Carrier::of(node.type(0), is_logical ? Takes::whole_bytes : Takes::words);
  const TensorRef a = node.carried(0, carrier);
  const TensorRef result =
      node.principal(add_binary(node, op.function, a, node.carried(1, carrier), carrier.dtype));
  if (op.function >= BinaryFunction::equal) {
    node.define(result);
  } else {
    node.define_carried(result, carrier);
  }
}

void write_where(NodeWriter& node, const ops::Where& /*op*/) {
  const Carrier carrier = Carrier::of(node.type(1), Takes::words);
  node.define_carried(node.add_principal("Where", {node.stored_as(0, DType::boolean),
                                                   node.carried(1, carrier), node.carried(2, carrier)}),
                      carrier);
}

}  // namespace

TensorRef add_unary(Emitter& emitter, const ops::Unary& op, TensorRef x) {
  using enum UnaryFunction;
  const auto simply = [&](std::string_view name) { return emitter.add(name, {x}); };
  switch (op.function) {
    case abs: return simply("Abs");
    case neg: return simply("Neg");
    case floor: return simply("Floor");
    case ceil: return simply("Ceil");
    case round: return simply("Round");
    case sqrt: return simply("Sqrt");
    case rsqrt: return emitter.add("Reciprocal", {simply("Sqrt")});
    case reciprocal: return simply("Reciprocal");
    case exp: return simply("Exp");
    case log: return simply("Log");
    case sin: return simply("Sin");
    case cos: return simply("Cos");
    case erf: return simply("Erf");
    case tanh: return simply("Tanh");
    case sigmoid: return simply("Sigmoid");
    case hard_sigmoid: return emitter.add("HardSigmoid", {x}, {{"alpha", op.alpha}, {"beta", op.beta}});
    case hard_swish: emitter.need_opset(14); return simply("HardSwish");
    case leaky_relu: return emitter.add("LeakyRelu", {x}, {{"alpha", op.alpha}});
    case gelu: emitter.need_opset(20); return simply("Gelu");
    case gelu_tanh: emitter.need_opset(20); return emitter.add("Gelu", {x}, {{"approximate", "tanh"}});
    case sign: return simply("Sign");
    case softplus: return simply("Softplus");
    case elu: return emitter.add("Elu", {x}, {{"alpha", op.alpha}});
    case logical_not: break;
  }
  return simply("Not");
}

TensorRef add_prelu(NodeWriter& node, TensorRef x, TensorRef slopes) {
  // PRelu broadcasts only the slopes.
  const Shape& result = node.result_type().shape;
  if (result.is_static() && node.type(0).shape != result)
    x = node.add("Expand", {x, node.list(result.extents(), "shape")});
  return node.add_principal("PRelu", {x, slopes});
}

void register_elementwise(WriterTable& table) {
  table.add(write_binary);
  table.add(write_cast);
  table.add(write_clip);
  table.add(write_unary);
  table.add(write_where);
}

}  // namespace rq::onnx::writer
