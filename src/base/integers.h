// Rounded division. Always inlined, so that kernels built for different processors never share a copy.
#pragma once

#include <cstdint>

namespace rq {

/// For a >= 0 and b > 0.
[[gnu::always_inline]] constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

/// For b > 0.
[[gnu::always_inline]] constexpr int64_t floor_div(int64_t a, int64_t b) {
  return a / b - (a % b < 0 ? 1 : 0);
}

[[gnu::always_inline]] constexpr int64_t round_up(int64_t a, int64_t step) {
  return ceil_div(a, step) * step;
}

}  // namespace rq
