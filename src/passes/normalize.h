#pragma once

#include "ir/graph.h"

namespace rq {

/// What becomes of the integer weights of an operator that stays in float.
enum class FloatWeights : uint8_t {
  kept_in_matmuls,  ///< A matrix product keeps them, as a `WeightOnlyMatMul`. Every back end starts from
                    ///< this.
  folded,           ///< They are all dequantized, for a tool that reads the weights.
  kept_quantized,   ///< Their `Dequantize` stays in the graph, for a writer.
};

/// Turns a graph as read into the model's meaning: constants folded, QDQ groups formed into quantized nodes,
/// and their activations made integer clamps. Every back end starts from the result. Shapes may be
/// incomplete.
void normalize(Graph& graph, FloatWeights weights = FloatWeights::folded);

}  // namespace rq
