#include "passes/decoder/last_position.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "ir/builder.h"
#include "ir/type_inference.h"
#include "ops/tensor/gather.h"

namespace rq {
namespace {

constexpr int no_axis = -1;

bool has_scales_along(const Type& type, int axis) {
  const Quantization& quantization = type.quantization;
  return quantization.is_blocked() ||
         (quantization.is_per_axis() && normalize_axis(quantization.axis(), type.shape.rank()) == axis);
}

/// For each operand, its axis that follows `axis` of the result. Empty if the positions on that axis mix.
std::vector<int> following_axes(const Graph& graph, const Node& node, int axis) {
  const auto is_ranked = [&](ValueId value) { return graph.type(value).shape.ranked(); };
  if (node.results.size() != 1 || !node.attribute_inputs.empty() || !is_ranked(node.result()) ||
      !std::ranges::all_of(node.reads(), is_ranked))
    return {};
  if (has_scales_along(graph.type(node.result()), axis)) return {};
  const AxisMap map = node.op.axis_map(NodeTypes(graph, node));
  std::vector<int> axes(node.operands.size(), no_axis);
  for (size_t i = 0; i < axes.size(); ++i) {
    for (int own = 0; own < std::ssize(map[i]); ++own) {
      const AxisUse& use = map[i][own];
      if (use.kind == AxisUse::Kind::window && use.axis == axis) return {};
      if (use != AxisUse::same(axis)) continue;
      if (has_scales_along(graph.type(node.operands[i]), own)) return {};
      axes[i] = own;
    }
  }
  return std::ranges::count(axes, no_axis) == std::ssize(axes) ? std::vector<int>() : axes;
}

struct Narrowed {
  NodeId node;
  int axis;
  std::vector<int> operand_axes;
};

/// The nodes of whose results only the last position is ever read, readers first.
std::vector<Narrowed> narrowed_nodes(const Graph& graph, ValueId output, int axis) {
  struct Demand {
    int axis;
    size_t uses = 0;
  };
  std::map<ValueId, Demand> demands = {{output, {axis, 1}}};
  std::vector<Narrowed> narrowed;
  const std::vector<NodeId> nodes = graph.nodes();
  for (const NodeId id : std::views::reverse(nodes)) {
    const Node& node = graph[id];
    const auto demand = demands.find(node.result());
    if (demand == demands.end() || demand->second.uses != graph[node.result()].use_count()) continue;
    std::vector<int> axes = following_axes(graph, node, demand->second.axis);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (axes[i] == no_axis) continue;
      Demand& of_operand = demands.try_emplace(node.operands[i], Demand{axes[i]}).first->second;
      if (of_operand.axis == axes[i]) ++of_operand.uses;
    }
    if (!axes.empty()) narrowed.push_back({id, demand->second.axis, std::move(axes)});
  }
  return narrowed;
}

}  // namespace

void keep_last_position(Graph& graph, size_t output, int axis) {
  const ValueId whole = graph.outputs()[output].value;
  std::map<std::pair<ValueId, int>, ValueId> made;
  const auto last_of = [&](ValueId value, int along) {
    const auto [entry, is_new] = made.try_emplace({value, along});
    if (is_new) {
      Builder builder(graph);
      entry->second = builder.add(ops::Gather{along}, {value, builder.constant(Tensor::list<int64_t>({-1}))});
    }
    return entry->second;
  };
  const std::vector<Narrowed> narrowed = narrowed_nodes(graph, whole, axis);
  for (const auto& [id, result_axis, operand_axes] : std::views::reverse(narrowed)) {
    const Node& node = graph[id];
    std::vector<ValueId> operands = node.operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operand_axes[i] != no_axis) operands[i] = last_of(operands[i], operand_axes[i]);
    }
    made[{node.result(), result_axis}] =
        Builder(graph, node.origins).add(node.op, std::move(operands), graph.type(node.result()).encoding());
  }
  graph.set_output(output, last_of(whole, axis));
  graph.prune_and_sort();
}

}  // namespace rq
