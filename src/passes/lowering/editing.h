// What the lowering passes share.
#pragma once

#include "ir/builder.h"

namespace rq::lowering {

/// Whether the value is a constant, perhaps rearranged by an earlier pass.
bool is_rearranged_constant(const Graph& graph, ValueId value);

/// Whether a result element depends only on the same position in operand 0, any other operands being tables
/// or single parameters.
bool maps_first_operand(const Graph& graph, const Node& node);

/// The 256 values of an 8-bit encoding, from the smallest up.
Tensor every_byte(const Type& encoding);

}  // namespace rq::lowering
