#pragma once

#include "ir/graph.h"

namespace rq {

/// What becomes of the integer weights of an operator that stays in float.
enum class FloatWeights : uint8_t {
  folded,           ///< They are dequantized once, as a back end wants them.
  kept_in_matmuls,  ///< The same, but a matrix product keeps them, as a `composites::WeightOnlyMatMul`.
  kept_quantized,   ///< Their `Dequantize` stays in the graph, as a writer wants it.
};

/// Turns a graph as read into the model's meaning: constants folded, QDQ groups formed into quantized nodes,
/// and their activations made integer clamps. Every back end starts from the result. Shapes may be
/// incomplete.
void normalize(Graph& graph, FloatWeights weights = FloatWeights::folded);

}  // namespace rq
