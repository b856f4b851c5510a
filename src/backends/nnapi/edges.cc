#include "backends/nnapi/edges.h"

#include <algorithm>

#include "backends/nnapi/refusals.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/transpose.h"

namespace rq::nnapi {
namespace {

/// Bounds the walk from each node, so that judging a graph stays linear.
constexpr int longest_edge_chain = 8;

bool is_move(const Graph& graph, const Node& node) {
  const Type& y = graph.type(node.result());
  return (is_8_bit(y.element) || y.element == Element::f32) &&
         (node.op.kind() == Kind::view || node.op.is<ops::Transpose>() || only_changes_sign(graph, node));
}

bool follows_input(const Graph& graph, const Node& node, int steps) {
  if (steps == 0 || !is_move(graph, node)) return false;
  const Node* producer = graph.producer(node.operands[0]);
  return producer == nullptr || follows_input(graph, *producer, steps - 1);
}

bool precedes_outputs(const Graph& graph, const Node& node, int steps) {
  if (steps == 0 || !is_move(graph, node)) return false;
  const std::multiset<NodeId>& readers = graph[node.result()].readers;
  return std::all_of(readers.begin(), readers.end(),
                     [&](NodeId reader) { return precedes_outputs(graph, graph[reader], steps - 1); });
}

}  // namespace

bool only_changes_sign(const Graph& graph, const Node& node) {
  const auto* requantize = node.op.as<ops::Requantize>();
  if (requantize == nullptr || node.reads().size() != 1) return false;
  const Type& x = graph.type(node.operands[0]);
  const Type& y = graph.type(node.result());
  return is_8_bit(y.element) && x.quantization.size() <= 1 && is_same_but_for_sign(x, y) &&
         (!requantize->rescale || requantize->rescale.at(0).value() == 1) &&
         requantize->clamp.range(y.element) == range_of(y.element);
}

bool is_edge_move(const Graph& graph, const Node& node) {
  return follows_input(graph, node, longest_edge_chain) || precedes_outputs(graph, node, longest_edge_chain);
}

Stages stages_of(const Graph& region) {
  Stages stages;
  for (const NodeId id : region.nodes()) {
    if (follows_input(region, region[id], longest_edge_chain)) {
      stages.before.push_back(id);
    } else {
      (precedes_outputs(region, region[id], longest_edge_chain) ? stages.after : stages.inside).push_back(id);
    }
  }
  return stages;
}

}  // namespace rq::nnapi
