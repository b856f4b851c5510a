#include "tools/compare/layers.h"

#include "ir/subgraph.h"
#include "tools/graph_queries.h"

namespace rq::comparing {
namespace {

/// The unclaimed nodes that `value` needs, back to the values that `is_known` accepts. They are then claimed.
std::vector<NodeId> claim_nodes(const Graph& graph, ValueId value, std::vector<bool>& claimed,
                                FunctionRef<bool(ValueId)> is_known) {
  std::vector<NodeId> nodes = nodes_needed(graph, {&value, 1}, [&](ValueId read) {
    return is_known(read) || (graph.producer(read) != nullptr && claimed[index_of(graph[read].producer)]);
  });
  for (const NodeId id : nodes) claimed[index_of(id)] = true;
  return nodes;
}

}  // namespace

std::vector<PairedLayer> layers_between(const std::vector<TensorPair>& pairs, const Graph& candidate,
                                        const Graph& baseline) {
  const std::vector<bool> is_data = data_values(candidate);
  std::vector<std::optional<size_t>> layer_of(candidate.value_count());
  std::vector<bool> claimed(candidate.node_count());
  std::vector<bool> baseline_claimed(baseline.node_count());
  std::vector<PairedLayer> layers;
  for (const TensorPair& pair : pairs) {
    PairedLayer layer{pair};
    layer.nodes = claim_nodes(candidate, pair.candidate, claimed, [&](ValueId read) {
      const std::optional<size_t> source = layer_of[index_of(read)];
      if (source) layer.sources.push_back(*source);
      return source || !is_data[index_of(read)];
    });
    // The producer was claimed by an earlier layer if this is its second result, as of a split.
    const NodeId producer = candidate[pair.candidate].producer;
    if (layer.nodes.empty() && producer != NodeId::none) layer.nodes.push_back(producer);
    layer.baseline_nodes =
        claim_nodes(baseline, pair.baseline, baseline_claimed, [](ValueId) { return false; });
    layer_of[index_of(pair.candidate)] = layers.size();
    layers.push_back(std::move(layer));
  }
  return layers;
}

const Node* principal_node(const Graph& candidate, const PairedLayer& layer) {
  const auto weight = [](const Node& node) {
    return node.op.kind() == Kind::gemm ? 2 : is_copy(node) || is_conversion(node) ? 0 : 1;
  };
  const Node* principal = nullptr;
  for (const NodeId id : layer.nodes) {
    if (principal == nullptr || weight(candidate[id]) >= weight(*principal)) principal = &candidate[id];
  }
  return principal;
}

}  // namespace rq::comparing
