#pragma once

#include "ir/graph.h"

namespace rq::c {

/// Rewrites a normalized graph with static types into the forms that the emitters know, with its constants
/// folded. It changes no byte of the results.
void lower(Graph& graph);

}  // namespace rq::c
