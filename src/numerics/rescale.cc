#include "numerics/rescale.h"

#include <bit>
#include <cmath>

#include "numerics/rounding.h"

namespace rq {
namespace {

Multiplier decompose(double ratio) {
  require(std::isfinite(ratio) && std::abs(ratio) <= std::numeric_limits<float>::max(),
          "expected a finite rescale factor, found {}", ratio);
  int exponent = 0;
  int64_t mantissa = round_ties_away(std::frexp(ratio, &exponent) * 0x1p31);
  if (std::abs(mantissa) == int64_t{1} << 31) {
    mantissa /= 2;
    ++exponent;
  }
  return {static_cast<int32_t>(mantissa), exponent};
}

int64_t bounded(Int128 x) {
  constexpr Int128 bound = Int128{1} << 62;
  return static_cast<int64_t>(std::clamp(x, -bound, bound));
}

/// product / 2^n. A product has at most 95 bits, so capping n changes no result.
Int128 scale_down(Int128 product, int n, bool ties_away) {
  if (n < 0) return Int128{bounded(product)} * (Int128{1} << std::min(-n, 63));
  return ties_away ? shift_ties_away(product, std::min(n, 126)) : shift_ties_up(product, std::min(n, 126));
}

float float_product(int64_t x, Multiplier multiplier) {
  return static_cast<float>(x) * static_cast<float>(multiplier.value());
}

}  // namespace

Multiplier Multiplier::fixed_point(double ratio) {
  const Multiplier multiplier = decompose(ratio);
  return multiplier.exponent < -31 ? Multiplier{} : multiplier;
}

Multiplier Multiplier::exactly(float ratio) { return decompose(ratio); }

// The power of two is built from its bits, which is exact and quicker than ldexp.
double Multiplier::value() const {
  constexpr int double_bias = 1023;
  return mantissa * std::bit_cast<double>(static_cast<uint64_t>(exponent - 31 + double_bias) << 52);
}

int64_t wide_mantissa(Multiplier multiplier) {
  return std::min<int64_t>(shift_ties_up<int64_t>(multiplier.mantissa, 16), INT16_MAX);
}

int64_t rescale(int64_t x, Multiplier multiplier, Rounding rounding) {
  const auto [m, e] = multiplier;
  // The usual case fits in 64 bits, and is several times quicker there.
  if (rounding == Rounding::two_step && e < 31 && e > -63 && x == static_cast<int32_t>(x) && x != INT32_MIN)
    return shift_ties_away(shift_ties_up(x * m, 31 - std::max(e, 0)), std::max(-e, 0));
  switch (rounding) {
    case Rounding::two_step:
      return bounded(
          scale_down(scale_down(Int128{x} * m, 31 - std::max(e, 0), false), std::max(-e, 0), true));
    case Rounding::one_step: return bounded(scale_down(Int128{x} * m, 31 - e, false));
    case Rounding::ties_away: return bounded(scale_down(Int128{x} * m, 31 - e, true));
    case Rounding::wide: return bounded(scale_down(Int128{x} * wide_mantissa(multiplier), 15 - e, false));
    case Rounding::float32: break;
  }
  return round_ties_even(float_product(x, multiplier));
}

// The mantissa is first shifted left by k bits, to make up for the precision that the division loses.
Multiplier mean_multiplier(Multiplier multiplier, int64_t count) {
  const int log2_count = 63 - std::countl_zero(static_cast<uint64_t>(count));
  const int k = std::max(0, std::min({log2_count, 32, 31 + multiplier.exponent}));
  return {static_cast<int32_t>(multiplier.mantissa * (int64_t{1} << k) / count), multiplier.exponent - k};
}

int64_t rescale_mean(int64_t sum, int64_t count, Multiplier multiplier, Rounding rounding) {
  if (rounding == Rounding::float32) {
    return round_ties_even(float_product(sum, multiplier) / static_cast<float>(count));
  }
  return rescale(sum, mean_multiplier(multiplier, count), rounding);
}

}  // namespace rq
