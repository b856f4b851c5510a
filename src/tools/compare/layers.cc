#include "tools/compare/layers.h"

#include "tools/compare/structure.h"

namespace rq::comparing {
namespace {

/// The unclaimed nodes that `value` needs, which are then claimed. `goes_on` is asked about each value that
/// they read.
std::vector<NodeId> claim_nodes(const Graph& graph, ValueId value, std::vector<bool>& claimed,
                                FunctionRef<bool(ValueId)> goes_on) {
  std::vector<NodeId> nodes;
  const auto claim = [&](ValueId result) {
    const NodeId id = graph[result].producer;
    if (id == NodeId::none || claimed[index_of(id)]) return;
    claimed[index_of(id)] = true;
    nodes.push_back(id);
  };
  claim(value);
  for (size_t next = 0; next < nodes.size();) {
    for (const ValueId read : graph[nodes[next++]].reads()) {
      if (goes_on(read)) claim(read);
    }
  }
  std::sort(nodes.begin(), nodes.end());
  return nodes;
}

}  // namespace

std::vector<Layer> layers_between(const std::vector<Pair>& pairs, const Graph& candidate,
                                  const Graph& baseline) {
  const std::vector<bool> is_data = data_values(candidate);
  std::vector<std::optional<size_t>> layer_of(candidate.value_count());
  std::vector<bool> claimed(candidate.node_count());
  std::vector<bool> baseline_claimed(baseline.node_count());
  std::vector<Layer> layers;
  for (const Pair& pair : pairs) {
    Layer layer{pair};
    layer.nodes = claim_nodes(candidate, pair.candidate, claimed, [&](ValueId read) {
      const std::optional<size_t> source = layer_of[index_of(read)];
      if (source) layer.sources.push_back(*source);
      return !source && is_data[index_of(read)];
    });
    // As for the second result of a split.
    const NodeId producer = candidate[pair.candidate].producer;
    if (layer.nodes.empty() && producer != NodeId::none) layer.nodes.push_back(producer);
    layer.baseline_nodes =
        claim_nodes(baseline, pair.baseline, baseline_claimed, [](ValueId) { return true; });
    layer_of[index_of(pair.candidate)] = layers.size();
    layers.push_back(std::move(layer));
  }
  return layers;
}

const Node* principal_node(const Graph& candidate, const Layer& layer) {
  const auto weight = [](const Node& node) {
    return is_product(node) ? 2 : is_copy(node) || is_conversion(node) ? 0 : 1;
  };
  const Node* principal = nullptr;
  for (const NodeId id : layer.nodes) {
    if (principal == nullptr || weight(candidate[id]) >= weight(*principal)) principal = &candidate[id];
  }
  return principal;
}

}  // namespace rq::comparing
