// Arithmetic, comparisons and casts, element by element.
#include "formats/onnx/translators.h"

namespace rq::onnx {
namespace {

/// Before opset 7, an attribute could say with which axis of the first input the second one starts.
ValueId second_input(NodeReader& node) {
  const ValueId b = node.input(1);
  if (node.opset() >= 7) return b;
  const int64_t axis = node.integer("axis", 0);
  if (!node.flag("broadcast") || !node.has("axis")) return b;
  const int rank = node.rank(node.input(0));
  const int lacking = std::max(rank - normalize_axis(axis, rank) - node.rank(b), 0);
  return node.reshape_keeping(b, node.rank(b), Extents::filled(lacking, 1));
}

template <BinaryFunction Function>
Outputs read_binary(NodeReader& node) {
  return {node.binary(Function, node.input(0), second_input(node))};
}

template <BinaryFunction Function>
Outputs read_variadic(NodeReader& node) {
  ValueId result = node.input(0);
  for (size_t i = 1; i < node.input_count(); ++i) result = node.binary(Function, result, node.input(i));
  return {result};
}

Outputs read_mean(NodeReader& node) {
  const ValueId sum = read_variadic<BinaryFunction::add>(node)[0];
  return {node.over(sum, node.like(sum, static_cast<double>(node.input_count())))};
}

Outputs read_mod(NodeReader& node) {
  const BinaryFunction function = node.flag("fmod") ? BinaryFunction::mod : BinaryFunction::floor_mod;
  return {node.binary(function, node.input(0), node.input(1))};
}

/// Whether `dtype` holds every value that `x` can have, or does have if it is one constant.
bool holds_exactly(const NodeReader& node, DType dtype, ValueId x) {
  const DType own = node.dtype(x);
  if (own == dtype) return true;
  const Tensor* constant = node.graph().constant(x);
  if (constant != nullptr && constant->view().size() == 1) {
    const double value = constant->view().number(0);
    return Tensor::make({dtype, Shape::scalar()}, [&](const View& out) { out.set_number(0, value); })
               .view()
               .number(0) == value;
  }
  return is_float(dtype) && bits_of(own) < bits_of(dtype);
}

/// The first type that holds both the base and the exponent.
DType dtype_of_power(const NodeReader& node, ValueId base, ValueId exponent) {
  const DType own = node.dtype(base);
  if (is_integer(own) && is_float(node.dtype(exponent))) return DType::f64;
  if (holds_exactly(node, own, exponent)) return own;
  if (is_integer(own)) return DType::i64;
  return is_half(own) && holds_exactly(node, DType::f32, exponent) ? DType::f32 : DType::f64;
}

/// The exponent may be of any type; the result has the base's.
Outputs read_pow(NodeReader& node) {
  const ValueId base = node.input(0);
  const ValueId exponent = second_input(node);
  const DType result = node.dtype(base);
  const DType common = dtype_of_power(node, base, exponent);
  return {node.cast(node.binary(BinaryFunction::pow, node.cast(base, common), node.cast(exponent, common)),
                    result)};
}

/// Before opset 7 there was no broadcasting, and a list of slopes ran along the channels.
Outputs read_prelu(NodeReader& node) {
  const ValueId x = node.input(0);
  const ValueId slopes = node.input(1);
  const bool per_channel = node.opset() < 7 && node.rank(slopes) == 1 && node.rank(x) > 2;
  return {node.binary(BinaryFunction::prelu, x, per_channel ? node.along_axis(slopes, x, 1) : slopes)};
}

Outputs read_where(NodeReader& node) { return {node.where(node.input(0), node.input(1), node.input(2))}; }

Outputs cast_first_input(NodeReader& node, DType to) {
  node.ignore({"saturate", "round_mode"});  // They concern 8-bit floats.
  const ValueId x = node.input(0);
  return {node.dtype(x) == to ? x : node.add(ops::Cast{to}, {x})};
}

Outputs read_cast(NodeReader& node) { return cast_first_input(node, dtype_for(node.integer("to"))); }
Outputs read_cast_like(NodeReader& node) { return cast_first_input(node, node.dtype(node.input(1))); }

}  // namespace

void register_arithmetic(ReaderTable& table) {
  using enum BinaryFunction;
  table.insert(table.end(), {{"Add", read_binary<add>},
                             {"And", read_binary<logical_and>},
                             {"Cast", read_cast},
                             {"CastLike", read_cast_like},
                             {"Div", read_binary<div>},
                             {"Equal", read_binary<equal>},
                             {"Greater", read_binary<greater>},
                             {"GreaterOrEqual", read_binary<greater_equal>},
                             {"Less", read_binary<less>},
                             {"LessOrEqual", read_binary<less_equal>},
                             {"Max", read_variadic<max>},
                             {"Mean", read_mean},
                             {"Min", read_variadic<min>},
                             {"Mod", read_mod},
                             {"Mul", read_binary<mul>},
                             {"Or", read_binary<logical_or>},
                             {"PRelu", read_prelu},
                             {"Pow", read_pow},
                             {"Sub", read_binary<sub>},
                             {"Sum", read_variadic<add>},
                             {"Where", read_where},
                             {"Xor", read_binary<logical_xor>}});
}

}  // namespace rq::onnx
