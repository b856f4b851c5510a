#include "backends/cpu/integer_types.h"

namespace rq::cpu {

std::optional<kernels::IntegerType> storage_of(DType dtype) {
  using enum DType;
  switch (dtype) {
    case boolean:
    case u4:
    case u8: return kernels::IntegerType::u8;
    case i4:
    case i8: return kernels::IntegerType::i8;
    case u16: return kernels::IntegerType::u16;
    case i16: return kernels::IntegerType::i16;
    case i32: return kernels::IntegerType::i32;
    case i64: return kernels::IntegerType::i64;
    default: return std::nullopt;
  }
}

kernels::IntegerForm integer_form(const Type& result, const ops::Clamp& clamp) {
  const IntegerRange range = clamp.range(result.dtype);
  return {bytes_of(result.dtype), result.quantization.zero_point(), range.min, range.max};
}

}  // namespace rq::cpu
