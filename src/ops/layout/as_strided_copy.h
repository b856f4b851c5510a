#pragma once

#include "ir/graph.h"
#include "ops/layout/strided_copy.h"

namespace rq::ops {

/// The copy that gives each result of a static node, or none at all. `indices` is the node's second operand,
/// if that is known. The copy for an empty result must not be used.
std::vector<StridedCopy> as_strided_copies(const Node& node, FunctionRef<const Type&(ValueId)> type_of,
                                           const Tensor* indices);

}  // namespace rq::ops
