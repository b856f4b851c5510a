#pragma once

#include "ir/graph.h"

namespace rq::c {

/// Removes the channels that cannot change a result: those that only ever hold one value, which goes into the
/// biases of their readers, and those that nothing reads. Training leaves many, as filters that are all
/// zeros. Takes a channels-last graph with its constants folded, and changes no byte of its results.
void remove_dead_channels(Graph& graph);

}  // namespace rq::c
