#pragma once

#include "ir/graph.h"

namespace rq {

/// Turns a graph as read into the model's meaning: constants folded, QDQ groups formed into quantized nodes,
/// and their activations made integer clamps. Every back end starts from the result. Shapes may be
/// incomplete.
void normalize(Graph& graph);

}  // namespace rq
