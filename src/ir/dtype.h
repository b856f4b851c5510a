// What one element of a tensor is.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "base/enum_names.h"

namespace rq {

/// In memory a boolean or a 4-bit value takes one byte; only a `Constant` can be packed tighter.
enum class DType : uint8_t {
  unknown,
  boolean,
  i4,
  u4,
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  f16,
  bf16,
  f32,
  f64
};
constexpr auto names_of(DType /*tag*/) {
  return enum_names("?", "bool", "i4", "u4", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16",
                    "bf16", "f32", "f64");
}

constexpr bool is_float(DType dtype) { return dtype >= DType::f16; }
constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
constexpr bool is_integer(DType dtype) { return dtype >= DType::i4 && dtype <= DType::u64; }
constexpr bool is_8_bit(DType dtype) { return dtype == DType::i8 || dtype == DType::u8; }
/// Of at most 16 bits.
constexpr bool is_narrow_integer(DType dtype) { return dtype >= DType::i4 && dtype <= DType::u16; }

constexpr int bits_of(DType dtype) {
  constexpr std::array bits = {0, 8, 4, 4, 8, 8, 16, 16, 32, 32, 64, 64, 16, 16, 32, 64};
  return bits[static_cast<size_t>(dtype)];
}

constexpr int64_t bytes_of(DType dtype) { return (bits_of(dtype) + 7) / 8; }

constexpr bool is_signed(DType dtype) {
  using enum DType;
  return dtype == i4 || dtype == i8 || dtype == i16 || dtype == i32 || dtype == i64 || is_float(dtype);
}

struct IntegerRange {
  int64_t min = 0;
  int64_t max = 0;

  constexpr bool contains(int64_t value) const { return value >= min && value <= max; }
  constexpr int64_t clamp(int64_t value) const { return value < min ? min : (value > max ? max : value); }
  bool operator==(const IntegerRange&) const = default;
};

/// The values of an integer or boolean type. That of u64 is cut to what an int64_t holds.
constexpr IntegerRange range_of(DType dtype) {
  if (dtype == DType::boolean) return {0, 1};
  const int value_bits = bits_of(dtype) - (is_signed(dtype) ? 1 : 0);
  const int64_t max = value_bits >= 63 ? INT64_MAX : (int64_t{1} << value_bits) - 1;
  return {is_signed(dtype) ? -max - 1 : 0, max};
}

/// The element that a C++ type stores.
template <class T>
inline constexpr DType dtype_of = [] {
  using enum DType;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  constexpr std::array integers = {u8, i8, u16, i16, u32, i32, u64, i64};
  return integers[2 * std::countr_zero(sizeof(T)) + (std::is_signed_v<T> ? 1 : 0)];
}();

}  // namespace rq
