// Removing the transposes that a change of layout leaves behind.
#pragma once

#include "ir/graph.h"
#include "ops/layout/strided_copy.h"

namespace rq::layout {

/// Its elements can move without any scale having to follow.
bool has_movable_elements(const Graph& graph, ValueId value);

/// Whether a copy from `size` elements is cheap enough to stand for a run of moves.
using CanCopy = bool (*)(const ops::StridedCopy& copy, int64_t size);

/// Makes each run of moves between reorderings one copy, where `can_copy` allows it, and folds a reordering
/// in front of a matrix product into its weights.
void merge_transposes(Graph& graph, CanCopy can_copy);

}  // namespace rq::layout
