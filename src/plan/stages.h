// Cutting a graph where a shape depends on data.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace rq {

/// Whether each input's value, and not only its shape, decides a shape in the graph.
std::vector<bool> deciding_inputs(const Graph& graph);

struct Stages {
  /// All the nodes that can run now, with the original inputs. Its types are static.
  Graph first;
  /// What remains, if anything. Its inputs are the outputs of `first`, and at least one of them is deciding.
  std::optional<Graph> rest;
};

/// Takes a folded graph whose inputs have static types.
Stages split_stages(Graph graph);

}  // namespace rq
