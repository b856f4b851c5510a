// Arithmetic on f16 and bf16 is done in f32, and rounded only where the model shows the narrow value.
#pragma once

#include "ir/graph.h"

namespace rq {

/// Makes every operator on halves one on f32. The graph's outputs and its explicit casts to half precision
/// still round. Halves that are only copied, such as the rows of a table of embeddings, are widened
/// afterwards.
void compute_halves_in_f32(Graph& graph);
/// Makes the roundings that remain explicit, so that they outlast the unrolling of a loop.
void settle_half_roundings(Graph& graph);

/// The half type that the graph quantizes from, or `unknown`.
DType half_type_of_qdq_groups(const Graph& graph);
/// Stores each large f32 constant that `half` holds exactly in that type, behind a cast.
void narrow_constants(Graph& graph, DType half);

/// Whether the node is a cast from half precision to f32.
bool widens_halves(const Graph& graph, const Node& node);
/// The halves as f32. They are converted when they are asked for, so packing them keeps no second copy.
Constant widened_on_use(const Constant& halves);

}  // namespace rq
