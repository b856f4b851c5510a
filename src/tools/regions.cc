#include "tools/regions.h"

#include "ir/regions.h"
#include "ops/control/control_flow.h"
#include "passes/control/control.h"
#include "passes/fold_constants.h"

namespace rq {
namespace {

std::vector<const Node*> control_nodes(const Graph& graph) {
  std::vector<const Node*> nodes;
  for (const NodeId id : graph.nodes()) {
    if (graph[id].op.kind() == Kind::control) nodes.push_back(&graph[id]);
  }
  return nodes;
}

/// The region with the shapes that these inputs give it. Empty if it cannot take them, and so never runs.
std::optional<Graph> for_inputs(const Graph& region, const Graph& outer, std::span<const ValueId> inputs) {
  try {
    Graph refined = region;
    for (size_t i = 0; i < inputs.size(); ++i)
      refined.refine(refined.inputs()[i].value, outer.type(inputs[i]));
    fold_constants_except_dequantize(refined);
    return refined;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Takes what the nodes did from the front of `trace`.
void straighten(Graph& graph, std::span<const int64_t>& trace) {
  for (const Node* control : control_nodes(graph)) {
    const Node node = *control;
    const int64_t taken = trace.front();
    trace = trace.subspan(1);
    if (taken == closed_loop) continue;
    const auto inlined = [&](std::span<const ValueId> inputs) {
      Graph region = *node.op.regions()[node.op.is<ops::If>() ? taken : 0];
      straighten(region, trace);
      return Inliner(region, graph)(inputs);
    };
    const std::vector<ValueId> results = node.op.is<ops::If>() ? inlined(std::span(node.operands).subspan(1))
                                                               : unrolled(graph, node, taken, inlined);
    for (size_t i = 0; i < results.size(); ++i) graph.replace(node.results[i], results[i]);
  }
  graph.prune_and_sort();
}

}  // namespace

Graph with_regions_flattened(Graph graph) {
  for (const Node* control : control_nodes(graph)) {
    std::vector<ValueId> inputs(control->operands.begin() + 1, control->operands.end());
    if (const auto* loop = control->op.as<ops::Loop>()) {
      inputs[0] = graph.add_input({}, {DType::i64, Shape::scalar()});
      for (size_t i = 1; i <= loop->carried_count(); ++i)
        inputs[i] = graph.add_input({}, graph.type(inputs[i]));
    }
    for (const auto& region : control->op.regions()) {
      std::optional<Graph> refined = for_inputs(*region, graph, inputs);
      if (!refined) continue;
      const Graph open = with_regions_flattened(std::move(*refined));
      std::vector<ValueId> all = inputs;
      for (const Port& more : std::span(open.inputs()).subspan(inputs.size()))
        all.push_back(graph.add_input({}, open.type(more.value)));
      for (const ValueId output : Inliner(open, graph)(all)) graph.add_output({}, output);
    }
  }
  graph.prune_and_sort();
  return graph;
}

Trace Tracer::trace_for(std::span<const Tensor> inputs) {
  Trace trace;
  follow(graph_, inputs, trace);
  return trace;
}

Graph Tracer::along(const Trace& trace) const {
  Graph graph = graph_;
  std::span rest(trace);
  straighten(graph, rest);
  fold_constants_except_dequantize(graph);
  return graph;
}

std::vector<Tensor> Tracer::follow(const Graph& graph, std::span<const Tensor> inputs, Trace& trace) {
  const std::vector<const Node*> nodes = control_nodes(graph);
  std::vector<ValueId> shown = port_values(graph.outputs());
  for (const Node* node : nodes) shown.insert(shown.end(), node->operands.begin(), node->operands.end());
  std::vector<Tensor> values =
      probes_.try_emplace(&graph, graph, port_values(graph.inputs()), shown, Options())
          .first->second.run(inputs);
  std::span operands = std::span(values).subspan(graph.outputs().size());
  for (const Node* node : nodes) {
    if (const auto* branches = node->op.as<ops::If>()) {
      const size_t taken = branches->taken(operands[0].view().integer(0) != 0);
      trace.push_back(static_cast<int64_t>(taken));
      follow(*branches->regions[taken], operands.subspan(1, node->operands.size() - 1), trace);
    } else {
      follow_loop(*node, operands.first(node->operands.size()), trace);
    }
    operands = operands.subspan(node->operands.size());
  }
  values.resize(graph.outputs().size());
  return values;
}

void Tracer::follow_loop(const Node& node, std::span<const Tensor> operands, Trace& trace) {
  const ops::Loop& loop = *node.op.as<ops::Loop>();
  const size_t entry = trace.size();
  trace.push_back(0);
  std::vector<Tensor> inputs(operands.begin() + ops::Loop::condition, operands.end());
  while (inputs[0].view().integer(0) != 0 && trace[entry] < operands[ops::Loop::count].view().integer(0)) {
    if (trace[entry] == most_followed_iterations) {
      trace.resize(entry + 1);
      trace[entry] = closed_loop;
      return;
    }
    inputs[0] = Tensor::scalar(trace[entry]++);
    std::ranges::copy_n(follow(loop.region(), inputs, trace).begin(), 1 + loop.carried, inputs.begin());
  }
}

}  // namespace rq
