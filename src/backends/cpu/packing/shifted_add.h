#pragma once

#include <optional>

#include "kernels/elementwise.h"
#include "ops/quant/binary.h"

namespace rq::cpu {

/// Three fixed-point rescales nearly always give the same bytes as two multiplications and a shift, for some
/// choice of the last bits. This finds a choice that agrees with `add` on every pair of u8, if it can.
std::optional<kernels::ShiftedAdd> find_shifted_add(const ops::QuantizedAdd& add, int32_t a_zero_point,
                                                    int32_t b_zero_point, kernels::ByteRange range);

}  // namespace rq::cpu
