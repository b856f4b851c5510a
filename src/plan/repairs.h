// The repairs that know nothing of any one target.
#pragma once

#include "plan/target.h"

namespace rq::repairs {

/// Holds int8 activations as uint8, 128 higher. The conversions at the graph's edges are `requantize` nodes.
Repair shift_to_unsigned();

/// For a node whose result has other parameters than its first operand, where the operator allows equal ones:
/// the same node at the operand's parameters, then a `requantize`.
Repair split_off_rescale();

// For a Pad. All three are exact.
Repair crop_by_slicing();
Repair unroll_wrapped_padding();
Repair join_computed_border();

}  // namespace rq::repairs
