#include "plan/node_names.h"

#include <algorithm>

namespace rq {

Origin principal_origin(const Graph& graph, const Node& node) {
  if (!node.origins.empty()) return node.origins.front();
  const std::string& result = graph[node.result()].name;
  const bool by_operand = result.empty() && node.operand(0) != ValueId::none;
  return {by_operand ? graph[node.operands[0]].name : result, std::string(node.op.name())};
}

Origins principal_origins(const Graph& graph, std::span<const NodeId> nodes) {
  Origins origins;
  origins.reserve(nodes.size());
  for (const NodeId id : nodes) origins.push_back(principal_origin(graph, graph[id]));
  return origins;
}

std::string quote_node_name(std::string_view name) {
  const size_t semicolon = name.find(';', 1);
  return quote(semicolon == std::string_view::npos ? name : std::string(name.substr(0, semicolon)) + ";...");
}

std::string list_nodes(const Origins& nodes) {
  constexpr size_t most_listed = 4;
  const std::span listed(nodes.data(), std::min(nodes.size(), most_listed));
  const std::string text = join(listed, ", ", [](const Origin& node) {
    return rq::format("{} {}", escape(node.op), quote_node_name(node.name));
  });
  return nodes.size() == listed.size() ? text
                                       : rq::format("{} and {} more", text, nodes.size() - listed.size());
}

}  // namespace rq
