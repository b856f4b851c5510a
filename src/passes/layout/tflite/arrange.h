// The layout in which a graph is written as TFLite. It is built with that writer.
#pragma once

#include "passes/layout/tflite/merging.h"

namespace rq {

/// Makes a normalized graph with static shapes channels-last, with as few transposes as it can: they merge,
/// move past reductions, and fold into weights. Float bounds join the layer before them.
///
/// No integer result changes. The terms of a float sum may be added in another order.
void arrange_for_tflite(Graph& graph, layout::CanCopy can_copy);

}  // namespace rq
