// Attention spreads a total of 1 over all its keys, so in a long row most weights are a step or two of 1/255,
// or round to nothing. Dividing each row by its largest weight gives every row all the levels:
//
//   softmax(s) v   becomes   (softmax(s) / peak) v * peak
#pragma once

#include "tools/quantize/layers.h"

namespace rq::quantizing {

/// Empty if no layer multiplies the rows of a softmax.
std::optional<Graph> with_scaled_rows(const Graph& graph, const Layers& layers);

}  // namespace rq::quantizing
