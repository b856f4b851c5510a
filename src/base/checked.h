// Arithmetic on numbers that came from a file.
#pragma once

#include <concepts>
#include <cstdint>
#include <utility>

#include "base/error.h"

namespace rq {

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("{} + {} overflows 64 bits", a, b);
  return sum;
}

inline int64_t checked_sub(int64_t a, int64_t b) {
  int64_t difference = 0;
  if (__builtin_sub_overflow(a, b, &difference)) fail("{} - {} overflows 64 bits", a, b);
  return difference;
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail("{} x {} overflows 64 bits", a, b);
  return product;
}

/// For amounts of 0 or more that are only compared with a limit.
inline int64_t saturating_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

inline int64_t saturating_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

template <std::integral To, std::integral From>
To narrow(From value) {
  if (!std::in_range<To>(value)) fail("{} does not fit in {} bits", value, sizeof(To) * 8);
  return static_cast<To>(value);
}

}  // namespace rq
