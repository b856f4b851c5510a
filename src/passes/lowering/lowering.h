// Rewrites that a back end may pick from. Each takes a normalized graph whose ranks are known, and changes no
// byte of its results. None folds the nodes that it puts on constants: see backends/cpu/constants.h.
#pragma once

#include "ir/graph.h"

namespace rq {

/// Brings products into the few forms that kernels know: pads and clips folded into them, transposed
/// convolutions and depth multipliers as plain ones, the right factor of a matrix product with its depth
/// last, and its sum in 32 bits where those hold it.
void simplify_gemms(Graph& graph);

/// Where a product reads bytes less zero points that the graph computes, it gets the bytes themselves.
void keep_hybrid_products_in_bytes(Graph& graph);

/// Spells operators that would need loops of their own with others that have them: transposed convolutions, a
/// quantized softmax over an inner axis, the dequantizing of sums that have a scale for each channel, casts
/// between halves and integers, maximum pools over three axes, and reductions over axes that lie apart. This
/// trades memory for speed.
void expand_rare_forms(Graph& graph);

/// Holds 8-bit activations as `to`, which is u8 or i8. Each change of sign that remains is a `requantize`.
void shift_activations(Graph& graph, DType to);
/// x86 multiplies unsigned by signed bytes, and early NNAPI has no signed ones.
inline void to_unsigned_activations(Graph& graph) { shift_activations(graph, DType::u8); }

/// Makes every function of one 8-bit tensor a table, and every chain of them one table.
void merge_tables(Graph& graph);

/// Keeps one of each set of nodes that do the same to the same operands, such as the positions and masks that
/// every layer of a language model works out again.
void merge_duplicates(Graph& graph);

/// Forms `DynamicConv` and `ChannelMean`. It needs the channels last, and the weights as constants.
void merge_image_composites(Graph& graph);

/// Makes one `ElementwiseChain` of connected nodes that `can_chain` accepts, if only the last is read
/// elsewhere. They must have at most two operands, and no attribute inputs.
void merge_elementwise_chains(Graph& graph, FunctionRef<bool(const Node&)> can_chain);

/// Makes every chain of transposes, slices and reshapes one strided copy, or no copy at all.
void merge_moves(Graph& graph);

}  // namespace rq
