// Rearrangements of float vectors, written once for every number of lanes.
#pragma once

#include <utility>

#include "kernels/loops/isa.h"

namespace rq::kernels::REQUANT_ISA {

REQUANT_INLINE I32 lane_numbers() {
  I32 numbers;
  for (int lane = 0; lane < lanes; ++lane) numbers[lane] = lane;
  return numbers;
}

template <int (*Source)(int), int... Lane>
REQUANT_INLINE F32 shuffle_lanes(F32 a, F32 b, std::integer_sequence<int, Lane...> /*all*/) {
  return __builtin_shufflevector(a, b, Source(Lane)...);
}

/// Lane i of the result is lane `Source(i)` of a and b laid end to end.
template <int (*Source)(int)>
REQUANT_INLINE F32 shuffle(F32 a, F32 b) {
  return shuffle_lanes<Source>(a, b, std::make_integer_sequence<int, lanes>());
}

/// Within each four lanes, alternates the first or the second halves of a and b.
template <int Half>
constexpr int zipped_lane(int lane) {
  return lane % 2 * lanes + lane / 4 * 4 + 2 * Half + lane % 4 / 2;
}

/// The even or the odd groups of four lanes: those of a, then those of b.
template <int Parity>
constexpr int unzipped_group(int lane) {
  return (lane / 4 * 2 + Parity) * 4 + lane % 4;
}

template <int Distance>
constexpr int partner_lane(int lane) {
  return lane ^ Distance;
}

/// Transposes each square of four by four, and then the squares, since shuffles within 16 bytes are cheapest.
REQUANT_INLINE void transpose_vectors(F32 (&rows)[lanes]) {
  constexpr int groups = lanes / 4;
  F32 next[lanes];
  const auto advance = [&]() REQUANT_LAMBDA {
    unroll<lanes>([&](int i) REQUANT_LAMBDA { rows[i] = next[i]; });
  };
  unroll<2>([&](int) REQUANT_LAMBDA {
    unroll<lanes / 2>([&](int pair) REQUANT_LAMBDA {
      const int first = pair / 2 * 4 + pair % 2;
      next[2 * pair] = shuffle<zipped_lane<0>>(rows[first], rows[first + 2]);
      next[2 * pair + 1] = shuffle<zipped_lane<1>>(rows[first], rows[first + 2]);
    });
    advance();
  });
  unroll<__builtin_ctz(groups)>([&](int) REQUANT_LAMBDA {
    unroll<lanes / 2>([&](int pair) REQUANT_LAMBDA {
      const int first = pair / 4 * 8 + pair % 4;
      next[pair] = shuffle<unzipped_group<0>>(rows[first], rows[first + 4]);
      next[pair + lanes / 2] = shuffle<unzipped_group<1>>(rows[first], rows[first + 4]);
    });
    advance();
  });
}

/// Combines the lanes by halves, in the order of numerics/float_sum.h. Every lane gets the result.
template <int Distance = lanes / 2, class Combine>
REQUANT_INLINE F32 fold_lanes(F32 x, const Combine& combine) {
  if constexpr (Distance == 0) {
    return x;
  } else {
    return fold_lanes<Distance / 2>(combine(x, shuffle<partner_lane<Distance>>(x, x)), combine);
  }
}

}  // namespace rq::kernels::REQUANT_ISA
