#include "numerics/float_pow.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "numerics/float_math.h"

namespace rq::float_math {
namespace {

/// For a finite x > 0, by the series of 2 atanh((m - 1) / (m + 1)) for the significand m.
double log_by_series(double x) {
  int exponent = 0;
  static_cast<void>(std::frexp(x * std::numbers::sqrt2, &exponent));
  const double m = std::ldexp(x, 1 - exponent);
  const double s = (m - 1) / (m + 1);
  double series = 0;
  for (int power = 19; power > 0; power -= 2) series = series * (s * s) + 1.0 / power;
  return (exponent - 1) * std::numbers::ln2 + 2 * s * series;
}

/// Anything past float32's range is cut short.
double exp_by_series(double x) {
  const double bounded = std::clamp(x, -200.0, 200.0);
  const double n = std::floor(bounded * std::numbers::log2e + 0.5);
  const double r = bounded - n * std::numbers::ln2;
  double series = 1;
  for (int power = 12; power > 0; --power) series = 1 + series * (r / power);
  return std::ldexp(series, static_cast<int>(n));
}

}  // namespace

float pow(float base, float exponent) {
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  // C fixes each of these results exactly.
  if (base == 0 || !std::isfinite(base) || !std::isfinite(exponent)) return std::pow(base, exponent);
  if (base < 0 && round(exponent) != exponent) return not_a_number;
  const auto magnitude = static_cast<float>(exp_by_series(exponent * log_by_series(abs(base))));
  return base < 0 && std::fmod(exponent, 2.0F) != 0 ? -magnitude : magnitude;
}

}  // namespace rq::float_math
