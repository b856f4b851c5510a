// Where a tensor enters or leaves NNAPI it is in the host's memory anyway. So the host does the changes of
// sign, shape and axis order there, whatever the level and the devices have.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace rq::nnapi {

/// From int8 to uint8 or back, with the same real values.
bool only_changes_sign(const Graph& graph, const Node& node);

/// Whether it is such a change, and nothing but others lie between it and the graph's inputs, or its outputs.
/// That stays true in any region that holds the node.
bool is_edge_move(const Graph& graph, const Node& node);

/// The nodes of a region, producers first.
struct Stages {
  std::vector<NodeId> before{};
  std::vector<NodeId> inside{};
  std::vector<NodeId> after{};
};
Stages stages_of(const Graph& region);

}  // namespace rq::nnapi
