// Every operator, with default attributes. Each folder lists its own.
#pragma once

#include <span>
#include <vector>

#include "ir/op.h"

namespace rq::ops {

std::span<const Op> catalogue();

std::vector<Op> math_operators();
std::vector<Op> nn_operators();
std::vector<Op> quant_operators();
std::vector<Op> tensor_operators();

}  // namespace rq::ops
