// Which loop computes a float operator. Each gives nothing if there is none.
#pragma once

#include <optional>

#include "ir/op.h"
#include "kernels/elementwise.h"
#include "kernels/floats.h"
#include "ops/quant/quantize.h"

namespace rq::cpu {

/// For a `Unary`, an `Elementary` or a `Clip`.
std::optional<kernels::FloatUnary> float_unary_of(const Op& op);
std::optional<kernels::FloatOperation> float_operation_of(const Op& op);

/// How the `quantize` loop gives such bytes, which are u8 with one scale.
kernels::QuantizeFloats byte_quantization(const ops::Quantize& op, const Type& bytes);

inline kernels::ToInteger rounding_of(const ops::Quantize& op) {
  return op.ties == ops::Ties::away ? kernels::ToInteger::ties_away : kernels::ToInteger::ties_even;
}

}  // namespace rq::cpu
