// What the kernels' integers can hold.
#pragma once

#include "ir/element.h"
#include "numerics/rescale.h"

namespace rq::c {

/// Whether an rq_output can hold the bounds of this element.
constexpr bool fits_int32(Element element) {
  return is_integer(element) && (bits_of(element) < 32 || element == Element::i32);
}

/// A 4-bit value sits in a whole byte, which the caller could have filled with anything.
constexpr IntegerRange stored_range(Element element) {
  if (bits_of(element) != 4) return range_of(element);
  return range_of(is_signed(element) ? Element::i8 : Element::u8);
}

/// A tensor has at most 2^26 elements, so a sum of products of 16-bit values stays below 2^58. With such a
/// bias it still fits 64 bits.
constexpr bool is_safe_bias(int64_t bias) { return bias >= -(int64_t{1} << 62) && bias <= int64_t{1} << 62; }

/// Whether rq_rescale_quick can stand in for the two-step rule, on numbers of at most this magnitude.
constexpr bool rescales_quickly(int64_t largest, Multiplier multiplier) {
  const auto [mantissa, exponent] = multiplier;
  return mantissa >= 0 && exponent >= -31 && exponent < 30 &&
         largest < (1 << 30) >> (exponent > 0 ? exponent : 0);
}

}  // namespace rq::c
