// Between the operators of an ONNX file, integers are plain, and each node names its own scale. These rules
// put the scale into the type of the tensor, where every later pass can see it.

#include <algorithm>
#include <cmath>

#include "ops/math/unary.h"
#include "passes/qdq/group.h"
#include "passes/qdq/rules.h"

namespace rq::qdq {
namespace {

/// The parameters of a `Quantize` or `Dequantize` of `integers`. Empty where a type could not hold them, or
/// could not go on checking them as the operator does.
Quantization constant_parameters(const Graph& graph, const Node& node, const ops::ParameterAxis& along,
                                 const Type& integers) {
  const Tensor* scale = graph.constant(node.operand(1));
  const Tensor* zero_point = graph.constant(node.operand(2));
  if (scale == nullptr || (zero_point == nullptr && node.operand(2) != ValueId::none)) return {};
  if (!is_integer(integers.dtype) || !std::in_range<int>(along.axis)) return {};

  const auto fits = [&](const Tensor* tensor) {
    if (tensor == nullptr) return true;
    const ConstView view = tensor->view();
    if (view.size() == 1 && view.rank() <= 1) return true;
    return view.size() > 0 && (along.block == 0 ? view.rank() == 1 : integers.shape.is_static());
  };
  if (!fits(scale) || !fits(zero_point)) return {};

  std::vector<float> scales = scale->view().floats();
  for (const float each : scales) {
    if (std::isfinite(each)) continue;
    fail(
        "{}: expected a finite scale, found {}; a quantizer gives that to a tensor that holds infinity, as a "
        "mask may",
        describe(node), each);
  }
  const std::vector<int64_t> given =
      zero_point == nullptr ? std::vector<int64_t>{0} : zero_point->view().integers();
  const auto [lowest, highest] = std::ranges::minmax(given);
  const IntegerRange range = range_of(integers.dtype);
  if (lowest < std::max<int64_t>(range.min, INT32_MIN) || highest > std::min<int64_t>(range.max, INT32_MAX))
    return {};
  std::vector<int32_t> zero_points(given.begin(), given.end());
  if (scales.size() > 1 && zero_points.size() > 1 && scales.size() != zero_points.size()) return {};

  const auto axis = static_cast<int>(along.axis);
  if (along.block <= 0) return Quantization::per_axis(std::move(scales), std::move(zero_points), axis);
  return Quantization::blocked(std::move(scales), std::move(zero_points), axis, along.block);
}

ValueId type_quantize(const Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  const Node& node = *graph.producer(match.root());
  ops::Quantize quantize = *node.op.as<ops::Quantize>();
  const Type& plain = graph.type(match.root());
  const Quantization quantization = constant_parameters(graph, node, quantize.parameters, plain);
  if (!quantization) return match.root();
  quantize.parameters = {};
  const ValueId typed = builder.add(quantize, {node.operands[0]}, {plain.dtype, plain.shape, quantization});
  graph.set_name(typed, graph[match.root()].name);
  return reinterpreted(builder, typed, plain.quantization);
}

ValueId type_dequantize(const Match& match, Builder& builder) {
  const Graph& graph = match.graph();
  const Node& node = *graph.producer(match.root());
  const Quantization quantization = constant_parameters(
      graph, node, node.op.as<ops::Dequantize>()->parameters, graph.type(node.operands[0]));
  if (!quantization) return match.root();
  return builder.add(ops::Dequantize{.opens_group = true},
                     {reinterpreted(builder, node.operands[0], quantization)}, graph.type(match.root()));
}

bool casts_to_same_type(const Graph& graph, ValueId value) {
  const Node& node = *graph.producer(value);
  const Type& operand = graph.type(node.operands[0]);
  return operand.dtype == node.op.as<ops::Cast>()->to && !operand.quantization;
}

/// An input qualifies if every reader of its values gives them the same quantization.
void quantize_input(Graph& graph, ValueId input) {
  if (graph.type(input).quantization) return;
  std::vector<ValueId> typed;
  for (const NodeId id : graph[input].readers) {
    const Node& reader = graph[id];
    if (reader.op.kind() == Kind::shape_query) continue;
    if (!reader.op.is<ops::Reinterpret>()) return;
    typed.push_back(reader.result());
    if (graph.type(typed.back()).quantization != graph.type(typed.front()).quantization) return;
  }
  if (typed.empty()) return;
  graph.refine(input, graph.type(typed.front()).encoding());
  for (const ValueId value : typed) graph.replace(value, input);
}

}  // namespace

std::vector<Rule> parameter_rules() {
  const Pattern x = any_value();
  return {
      {.name = "remove-same-type-cast",
       .pattern = op<ops::Cast>(x).where(casts_to_same_type),
       .to = [x](const Match& match, Builder&) { return match[x]; }},
      {.name = "type-quantize", .pattern = op<ops::Quantize>(x, constant_value()), .to = type_quantize},
      {.name = "type-dequantize", .pattern = op<ops::Dequantize>(x, constant_value()), .to = type_dequantize},
  };
}

void quantize_interface(Graph& graph) {
  for (const Port& input : graph.inputs()) quantize_input(graph, input.value);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const ValueId output = graph.outputs()[i].value;
    const Node* producer = graph.producer(output);
    if (producer != nullptr && producer->op.is<ops::Reinterpret>() && !graph.type(output).quantization) {
      graph.set_output(i, producer->operands[0]);
    }
  }
}

}  // namespace rq::qdq
