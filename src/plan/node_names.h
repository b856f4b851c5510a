// What messages and reports call a node.
#pragma once

#include <span>
#include <string>

#include "ir/graph.h"

namespace rq {

/// One that a pass added goes by the name of its tensor.
Origin principal_origin(const Graph& graph, const Node& node);
Origins principal_origins(const Graph& graph, std::span<const NodeId> nodes);

/// As `quote`. TFLite's converter names a fused layer after all its parts, with semicolons between them, and
/// of such a name this shows only the first.
std::string quote_node_name(std::string_view name);

/// "Conv 'a', Pad 'b' and 7 more".
std::string list_nodes(const Origins& nodes);

}  // namespace rq
