#include "ir/rewrite.h"

namespace rq {
namespace {

/// The rule that rewrote the value, or null.
const Rule* rewrite_value(Graph& graph, ValueId value, std::span<const Rule> rules) {
  for (const Rule& rule : rules) {
    const std::optional<Match> found =
        match(graph, value, rule.pattern, [&](const Match& m) { return !rule.when || rule.when(m); });
    if (!found) continue;
    Builder builder(graph, found->origins());
    const ValueId replacement = rule.to(*found, builder);
    if (replacement == value) continue;
    graph.replace(value, replacement);
    return &rule;
  }
  return nullptr;
}

}  // namespace

// New nodes are tried as soon as they are made, so a chain collapses in one sweep.
int64_t apply_rules(Graph& graph, std::span<const Rule> rules) {
  const auto budget = 1000 + 100 * static_cast<int64_t>(graph.value_count());
  int64_t rewrites = 0;
  const auto visit = [&](NodeId id) {
    for (const ValueId value : graph[id].results) {
      if (!graph.is_live(id) || graph[value].use_count() == 0) continue;
      if (const Rule* rule = rewrite_value(graph, value, rules)) {
        require(++rewrites < budget, "the rewrite rule {} never settles", rule->name);
      }
    }
  };
  for (int64_t before = -1; before != rewrites;) {
    before = rewrites;
    size_t next_new = graph.node_count();
    for (const NodeId id : graph.nodes()) {
      visit(id);
      while (next_new < graph.node_count()) visit(static_cast<NodeId>(next_new++));
    }
    if (before != rewrites) graph.prune_and_sort();
  }
  return rewrites;
}

bool expand_nodes(Graph& graph, FunctionRef<bool(const Node&)> wanted) {
  bool any = false;
  for (size_t i = 0; i < graph.node_count(); ++i) {
    const auto id = static_cast<NodeId>(i);
    if (!graph.is_live(id) || !wanted(graph[id])) continue;
    const Node node = graph[id];
    Builder builder(graph, node.origins);
    const std::vector<ValueId> results = node.op.expand(node, builder);
    for (size_t k = 0; k < results.size(); ++k) graph.replace(node.results[k], results[k]);
    any |= !results.empty();
  }
  if (any) graph.prune_and_sort();
  return any;
}

}  // namespace rq
