// Tensors that lie inside others, so that concatenating or slicing them copies nothing.
//
// An operand of a concatenation along its outermost axis is computed in its place in the result, and a slice
// that is one run of its operand stays where it is. Their kernels see that, and skip the copy.
#pragma once

#include <map>

#include "ops/layout/strided_copy.h"
#include "plan/bound_graph.h"

namespace rq::cpu {

struct TensorPart {
  ValueId whole;
  int32_t byte_offset;
};

inline bool is_one_run(const ops::StridedCopy& copy) { return copy.simplified().strides == Extents{1}; }

/// `owners` resolves views, and the keys and the wholes are owners in the arena. No whole is itself a part.
/// Only shapes that never change take part, so that a program for one shape can be patched for another.
std::map<ValueId, TensorPart> find_tensor_parts(const BoundGraph& graph, std::span<const ValueId> owners,
                                                const std::vector<bool>& in_arena);

}  // namespace rq::cpu
