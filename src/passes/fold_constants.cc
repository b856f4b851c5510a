#include "passes/fold_constants.h"

#include "ir/interpreter.h"
#include "ir/solver.h"
#include "ops/quant/quantize.h"

namespace rq {
namespace {

bool is_foldable(const Graph& graph, const Node& node) {
  const auto constant = [&](ValueId id) { return id == ValueId::none || graph[id].constant; };
  return (node.op.kind() == Kind::shape_query ||
          std::all_of(node.operands.begin(), node.operands.end(), constant)) &&
         is_static(graph, node);
}

void fold_node(Graph& graph, const Node& node) {
  if (node.op.kind() == Kind::view) {  // keeps packed constants packed
    graph.replace(node.result(),
                  graph.add_constant(graph[node.operands[0]].constant.retyped(graph.type(node.result()))));
    return;
  }
  const std::vector<Tensor> results = evaluate_node(graph, node);
  for (size_t i = 0; i < results.size(); ++i) graph.replace(node.results[i], graph.add_constant(results[i]));
}

void fold_where(Graph& graph, bool (*wanted)(const Node&)) {
  for (const NodeId id : graph.nodes()) {
    if (!graph.is_live(id)) continue;
    infer_node(graph, id);
    if (wanted(graph[id]) && is_foldable(graph, graph[id])) fold_node(graph, graph[id]);
  }
  graph.tidy();
}

}  // namespace

void fold_constants(Graph& graph) {
  fold_where(graph, [](const Node&) { return true; });
}

void fold_constants_except_dequantize(Graph& graph) {
  fold_where(graph, [](const Node& node) { return !node.op.is<ops::Dequantize>(); });
}

}  // namespace rq
