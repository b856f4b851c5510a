#include "passes/qdq/group.h"

#include <cmath>

namespace rq::qdq {

ValueId quantized_source(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  const auto* dequantize = node == nullptr ? nullptr : node->op.as<ops::Dequantize>();
  const bool opens = dequantize != nullptr && dequantize->opens_group && node->operands.size() == 1 &&
                     graph.type(node->operands[0]).quantization;
  return opens ? node->operands[0] : ValueId::none;
}

bool is_activation(const Type& type) {
  return type.quantization.is_per_tensor() && is_narrow_integer(type.dtype);
}

bool keeps_order(const Type& type) {
  const float scale = type.quantization.scale();
  return is_activation(type) && scale > 0 && std::isfinite(scale * 0x1p16F);
}

Pattern final_quantize(const Pattern& operand) {
  return op<ops::Quantize>(operand).where([](const Graph& graph, ValueId value) {
    const Node& node = *graph.producer(value);
    const Type& type = graph.type(value);
    return node.operands.size() == 1 && node.op.as<ops::Quantize>()->ties == ops::Ties::even &&
           is_activation(type) && type.quantization.scale() != 0;
  });
}

Pattern sole_result(bool (*condition)(const Graph&, const Node&)) {
  return any_value().where([condition](const Graph& graph, ValueId value) {
    const Node* node = graph.producer(value);
    return node != nullptr && node->results.size() == 1 && graph[value].use_count() == 1 &&
           condition(graph, *node);
  });
}

ops::Rescale float32_rescale(std::span<const float> ratios) {
  ops::Rescale rescale{.rounding = Rounding::float32};
  rescale.multipliers.reserve(ratios.size());
  for (const float ratio : ratios) {
    if (!std::isfinite(ratio)) return {};
    rescale.multipliers.push_back(Multiplier::exactly(ratio));
  }
  return rescale;
}

Builder group_builder(Graph& graph, std::span<const NodeId> nodes) {
  constexpr size_t most = 64;
  Origins all;
  const auto add = [&](const Node& node) {
    for (const Origin& origin : node.origins) {
      if (all.size() < most && std::find(all.begin(), all.end(), origin) == all.end()) all.push_back(origin);
    }
  };
  for (const NodeId id : nodes) {
    add(graph[id]);
    for (const ValueId operand : graph[id].operands) {
      const Node* producer = graph.producer(operand);
      if (producer != nullptr && producer->op.is<ops::Dequantize>()) add(*producer);
    }
  }
  return Builder(graph, std::move(all));
}

QdqGroup::QdqGroup(const Match& match)
    : graph_(match.graph()),
      root_(match.root()),
      nodes_{graph_[graph_.producer(root_)->operands[0]].producer, graph_[root_].producer} {}

const Type& QdqGroup::operand(size_t index) const {
  return graph_.type(quantized_source(graph_, target().operands[index]));
}

ValueId QdqGroup::replace_with(Graph& graph, Op op, const std::optional<Tensor>& table) const {
  std::vector<ValueId> operands;
  for (const ValueId operand : target().operands) operands.push_back(quantized_source(graph, operand));
  if (table) operands.push_back(graph.add_constant(*table));
  return group_builder(graph, nodes_)
      .add_dynamic(std::move(op), std::move(operands), target().attribute_inputs, result());
}

ValueId reinterpreted(Builder& builder, ValueId value, const Quantization& quantization) {
  Graph& graph = builder.graph();
  const Type type = validated({graph.type(value).dtype, graph.type(value).shape, quantization});
  const Node* producer = graph.producer(value);
  if (producer != nullptr && producer->op.is<ops::Reinterpret>()) value = producer->operands[0];
  if (graph.type(value).quantization == type.quantization) return value;
  if (graph[value].constant)
    return graph.add_constant(graph[value].constant.retyped(type), graph[value].name);
  return builder.add(ops::Reinterpret{}, {value}, type);
}

}  // namespace rq::qdq
