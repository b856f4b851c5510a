// Types of integers, as the loops in kernels/integers.h take them.
#pragma once

#include <optional>

#include "ir/arithmetic.h"
#include "ir/type.h"
#include "kernels/kernels.h"

namespace rq::cpu {

/// Empty for floats, u32 and u64.
std::optional<kernels::IntegerType> storage_of(DType dtype);

/// `dtype` must be one that `storage_of` accepts.
inline kernels::Integers integers_at(const void* data, DType dtype) {
  return {data, storage_of(dtype).value_or(kernels::IntegerType::u8)};
}

/// The zero point and bounds of a result.
kernels::IntegerForm integer_form(const Type& result, const ops::Clamp& clamp);

}  // namespace rq::cpu
