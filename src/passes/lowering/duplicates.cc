#include <map>
#include <string>

#include "ops/tensor/range.h"
#include "passes/lowering/lowering.h"

namespace rq {
namespace {

/// Readers make a constant of their own for each number, so short ones are known by their bytes.
std::string identity_of(const Graph& graph, ValueId value) {
  constexpr int64_t longest_compared = 64;
  if (value == ValueId::none) return "_";
  const Type& type = graph.type(value);
  if (!graph[value].constant || type.quantization || type.byte_count() > longest_compared)
    return rq::format("%{}", index_of(value));
  return to_text(type).append(graph.constant(value)->bytes().text());
}

/// The kinds that positions and masks are made of. Their attributes say all that they do.
bool is_bookkeeping(const Op& op) {
  return op.kind() == Kind::elementwise || op.kind() == Kind::movement || op.kind() == Kind::view ||
         op.kind() == Kind::shape_query || op.is<ops::Range>();
}

/// Empty for any other node, and for a quantized result, whose parameters no text holds in full.
std::string computation_of(const Graph& graph, const Node& node) {
  if (!is_bookkeeping(node.op)) return {};
  std::string key = node.op.key();
  for (const ValueId result : node.results) {
    if (graph.type(result).quantization) return {};
    key += rq::format(" {}", graph.type(result).dtype);
  }
  for (const ValueId operand : node.operands) key += " " + identity_of(graph, operand);
  for (const auto& [name, value] : node.attribute_inputs) key += " " + name + "=" + identity_of(graph, value);
  return key;
}

}  // namespace

void merge_duplicates(Graph& graph) {
  std::map<std::string, NodeId> first_with;
  for (const NodeId id : graph.nodes()) {
    const std::string key = graph.is_live(id) ? computation_of(graph, graph[id]) : std::string();
    if (key.empty()) continue;
    const NodeId first = first_with.try_emplace(key, id).first->second;
    if (first == id || !graph.is_live(first)) continue;
    const std::vector<ValueId> results = graph[id].results;
    for (size_t i = 0; i < results.size(); ++i) graph.replace(results[i], graph[first].results[i]);
  }
  graph.prune_and_sort();
}

}  // namespace rq
