#pragma once

#include "ir/graph.h"

namespace rq {

/// Makes a normalized graph with static shapes channels-last, with as few transposes as it can: they merge,
/// move past reductions, and fold into weights. Float bounds join the layer before them.
///
/// No integer result changes. The terms of a float sum may be added in another order.
void arrange_for_tflite(Graph& graph);

}  // namespace rq
