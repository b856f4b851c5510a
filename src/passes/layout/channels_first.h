#pragma once

#include "ir/graph.h"

namespace rq {

/// Makes convolutions and pools channels-first, and carries that layout as far toward the outputs as it can:
/// through elementwise operators, joins and reshapes, and into the weights of a matrix product. Inputs and
/// outputs keep their shapes, and rearranged weights are constants again.
///
/// It takes a normalized graph, and leaves alone the nodes with open shapes. No integer result changes; the
/// terms of a float sum may be added in another order.
void to_channels_first(Graph& graph);

}  // namespace rq
