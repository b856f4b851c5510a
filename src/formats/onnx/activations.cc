// Functions of one element.
#include <cmath>

#include "formats/onnx/translators.h"

namespace rq::onnx {
namespace {

template <UnaryFunction Function>
Outputs read_unary(NodeReader& node) {
  return {node.unary(Function, node.input(0))};
}

Outputs read_relu(NodeReader& node) { return {node.add(ops::Clip{{.min = 0}}, {node.input(0)})}; }

/// What a missing bound of Clip is: the largest finite value of a float type, so an infinity does not pass.
double widest_bound(DType dtype) {
  switch (dtype) {
    case DType::f16: return 65504;
    case DType::bf16: return 0x1.fep127;
    case DType::f32: return std::numeric_limits<float>::max();
    case DType::f64: return std::numeric_limits<double>::max();
    default: return std::numeric_limits<double>::infinity();
  }
}

Outputs read_clip(NodeReader& node) {
  // A clamp holds its bounds as doubles, which round integers past 2^53.
  const auto may_round = [&](size_t index) {
    const ValueId bound = node.optional_input(index);
    if (bound == ValueId::none || !is_integer(node.dtype(bound)) || bits_of(node.dtype(bound)) < 64)
      return false;
    const Tensor* known = node.graph().constant(bound);
    return known == nullptr || (known->view().size() == 1 && std::abs(known->view().number(0)) >= 0x1p53);
  };
  if (may_round(1) || may_round(2))
    return {node.bounded(node.input(0), node.optional_input(1), node.optional_input(2))};
  const double widest = widest_bound(node.dtype(node.input(0)));
  const ops::Clip clip{
      {node.has("min") ? node.real("min", 0) : -widest, node.has("max") ? node.real("max", 0) : widest}};
  return {node.add_dynamic(clip, {node.input(0)},
                           {{"min", node.optional_input(1)}, {"max", node.optional_input(2)}})};
}

Outputs read_leaky_relu(NodeReader& node) {
  return {node.add(ops::Unary{UnaryFunction::leaky_relu, node.real("alpha", 0.01F)}, {node.input(0)})};
}

Outputs read_thresholded_relu(NodeReader& node) {
  const ValueId x = node.input(0);
  const ValueId passes = node.binary(BinaryFunction::greater, x, node.like(x, node.real("alpha", 1)));
  return {node.where(passes, x, node.like(x, 0))};
}

Outputs read_hard_sigmoid(NodeReader& node) {
  const ops::Unary op{UnaryFunction::hard_sigmoid, node.real("alpha", 0.2F), node.real("beta", 0.5F)};
  return {node.add(op, {node.input(0)})};
}

Outputs read_elu(NodeReader& node) {
  return {node.add(ops::Unary{UnaryFunction::elu, node.real("alpha", 1)}, {node.input(0)})};
}

Outputs read_selu(NodeReader& node) {
  const ValueId elu =
      node.add(ops::Unary{UnaryFunction::elu, node.real("alpha", 1.67326319F)}, {node.input(0)});
  return {node.scaled(elu, node.real("gamma", 1.05070102F))};
}

Outputs read_celu(NodeReader& node) {
  const ValueId x = node.input(0);
  const float alpha = node.real("alpha", 1);
  require(alpha != 0, "expected an alpha other than 0");
  const ValueId ratio = node.over(x, node.like(x, alpha));
  if (alpha > 0) return {node.scaled(node.add(ops::Unary{UnaryFunction::elu, 1}, {ratio}), alpha)};
  const ValueId curve =
      node.scaled(node.minus(node.unary(UnaryFunction::exp, ratio), node.like(x, 1)), alpha);
  return {node.where(node.binary(BinaryFunction::less, x, node.like(x, 0)), curve, x)};
}

Outputs read_softsign(NodeReader& node) {
  const ValueId x = node.input(0);
  return {node.over(x, node.plus(node.unary(UnaryFunction::abs, x), node.like(x, 1)))};
}

Outputs read_mish(NodeReader& node) {
  const ValueId x = node.input(0);
  return {node.times(x, node.unary(UnaryFunction::tanh, node.unary(UnaryFunction::softplus, x)))};
}

/// Integers are compared and moved as doubles, since the attributes need not be whole.
Outputs read_shrink(NodeReader& node) {
  const DType dtype = node.dtype(node.input(0));
  const ValueId x = is_float(dtype) ? node.widened(node.input(0)) : node.cast(node.input(0), DType::f64);
  const float limit = node.real("lambd", 0.5F);
  const ValueId bias = node.like(x, node.real("bias", 0));
  const ValueId upper = node.where(node.binary(BinaryFunction::greater, x, node.like(x, limit)),
                                   node.minus(x, bias), node.like(x, 0));
  return {node.cast(
      node.where(node.binary(BinaryFunction::less, x, node.like(x, -limit)), node.plus(x, bias), upper),
      dtype)};
}

/// x sigmoid(alpha x).
ValueId gated_by_sigmoid(NodeReader& node, ValueId x, float default_alpha) {
  return node.times(x, node.unary(UnaryFunction::sigmoid, node.scaled(x, node.real("alpha", default_alpha))));
}

ValueId swish_of(NodeReader& node, ValueId x) { return gated_by_sigmoid(node, x, 1); }

ValueId gelu_of(NodeReader& node, ValueId x) {
  const bool approximate = node.choice("approximate", enum_names("none", "tanh")) == 1;
  return node.unary(approximate ? UnaryFunction::gelu_tanh : UnaryFunction::gelu, x);
}

Outputs read_swish(NodeReader& node) { return {swish_of(node, node.input(0))}; }
Outputs read_quick_gelu(NodeReader& node) { return {gated_by_sigmoid(node, node.input(0), 1.702F)}; }
Outputs read_gelu(NodeReader& node) { return {gelu_of(node, node.input(0))}; }

template <ValueId (*Gate)(NodeReader&, ValueId)>
Outputs read_gated_unit(NodeReader& node) {
  const ValueId gate = Gate(node, node.widened(node.input(0)));
  return {node.cast(node.times(gate, node.widened(node.input(1))), node.dtype(node.input(0)))};
}

template <UnaryFunction Function>
Outputs read_biased(NodeReader& node) {
  return {node.unary(Function, node.plus_optional(node.input(0), node.optional_input(1)))};
}

Outputs read_tan(NodeReader& node) {
  const ValueId sine = node.unary(UnaryFunction::sin, node.input(0));
  return {node.over(sine, node.unary(UnaryFunction::cos, node.input(0)))};
}

Outputs read_is_nan(NodeReader& node) {
  return {node.binary(BinaryFunction::not_equal, node.input(0), node.input(0))};
}

Outputs read_is_inf(NodeReader& node) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const ValueId x = node.input(0);
  const auto equals = [&](bool detected, double value) {  // Nothing equals NaN.
    return node.binary(BinaryFunction::equal, x,
                       node.like(x, detected ? value : std::numeric_limits<double>::quiet_NaN()));
  };
  const ValueId positive = equals(node.flag("detect_positive", true), infinity);
  return {node.binary(BinaryFunction::logical_or, positive,
                      equals(node.flag("detect_negative", true), -infinity))};
}

}  // namespace

void register_activations(ReaderTable& table) {
  using enum UnaryFunction;
  table.insert(table.end(), {{"Abs", read_unary<abs>},
                             {"Ceil", read_unary<ceil>},
                             {"Celu", read_celu},
                             {"Clip", read_clip},
                             {"Cos", read_unary<cos>},
                             {"Elu", read_elu},
                             {"Erf", read_unary<erf>},
                             {"Exp", read_unary<exp>},
                             {"Floor", read_unary<floor>},
                             {"GeGLU", read_gated_unit<gelu_of>},
                             {"Gelu", read_gelu},
                             {"HardSigmoid", read_hard_sigmoid},
                             {"HardSwish", read_unary<hard_swish>},
                             {"IsInf", read_is_inf},
                             {"IsNaN", read_is_nan},
                             {"LeakyRelu", read_leaky_relu},
                             {"Log", read_unary<log>},
                             {"Mish", read_mish},
                             {"Neg", read_unary<neg>},
                             {"Not", read_unary<logical_not>},
                             {"Reciprocal", read_unary<reciprocal>},
                             {"Relu", read_relu},
                             {"Round", read_unary<round>},
                             {"Selu", read_selu},
                             {"Shrink", read_shrink},
                             {"Sigmoid", read_unary<sigmoid>},
                             {"Sign", read_unary<sign>},
                             {"Sin", read_unary<sin>},
                             {"Softplus", read_unary<softplus>},
                             {"Softsign", read_softsign},
                             {"Sqrt", read_unary<sqrt>},
                             {"SwiGLU", read_gated_unit<swish_of>},
                             {"Swish", read_swish},
                             {"Tan", read_tan},
                             {"Tanh", read_unary<tanh>},
                             {"ThresholdedRelu", read_thresholded_relu},
                             {"BiasGelu", read_biased<gelu>, "", microsoft},
                             {"FastGelu", read_biased<gelu_tanh>, "", microsoft},
                             {"Gelu", read_unary<gelu>, "", microsoft},
                             {"QuickGelu", read_quick_gelu, "", microsoft}});
}

}  // namespace rq::onnx
