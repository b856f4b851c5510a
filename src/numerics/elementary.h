// The rarer elementary functions, with the same bytes everywhere.
//
// They work in double precision by IEEE arithmetic alone, with a relative error below 1e-10. Rounded to
// float32, a result is therefore within one ulp. Arguments must lie in float32's range. They have no branches
// and are always inlined, for the reasons that numerics/float_math.h gives.
#pragma once

#include <numbers>

#include "numerics/float_math.h"
#include "numerics/float_pow.h"

namespace rq::elementary {

inline constexpr double infinity = __builtin_huge_val();
/// Below this, two terms of a Taylor series beat a formula that adds or subtracts 1.
inline constexpr double tiny_argument = 0x1p-17;

[[gnu::always_inline]] inline double expm1(double x) {
  const double near = x * (1 + x / 2);
  const double far = float_math::exp_by_series(x) - 1;
  return __builtin_fabs(x) >= tiny_argument ? far : near;
}

[[gnu::always_inline]] inline double log1p(double x) {
  const double near = x * (1 - x / 2);
  const double finite = float_math::log_by_series(1 + x);
  const double inside = x < infinity ? finite : x;
  const double outside = x == -1 ? -infinity : __builtin_nan("");
  const double far = x > -1 ? inside : outside;
  return __builtin_fabs(x) >= tiny_argument ? far : near;
}

/// By a Taylor series around the nearest of 0, pi / 4 and pi / 2, whose argument is at most tan(pi / 8).
[[gnu::always_inline]] inline double atan(double x) {
  using std::numbers::pi;
  using std::numbers::sqrt2;
  const double a = __builtin_fabs(x);
  const auto by_range = [a](double low, double middle, double high) __attribute__((always_inline)) {
    const double lower = a > sqrt2 - 1 ? middle : low;
    return a > sqrt2 + 1 ? high : lower;
  };
  const double t = by_range(a, a - 1, -1) / by_range(1, a + 1, a);
  double series = 0;
#pragma GCC unroll 13  // which makes the quotients constants
  for (int power = 25; power > 0; power -= 2) series = 1.0 / power - series * (t * t);
  return __builtin_copysign(by_range(0, pi / 4, pi / 2) + t * series, x);
}

[[gnu::always_inline]] inline double asin(double x) { return atan(x / __builtin_sqrt((1 - x) * (1 + x))); }
[[gnu::always_inline]] inline double acos(double x) { return 2 * atan(__builtin_sqrt((1 - x) / (1 + x))); }
[[gnu::always_inline]] inline double sinh(double x) { return (expm1(x) - expm1(-x)) / 2; }
[[gnu::always_inline]] inline double cosh(double x) { return (expm1(x) + expm1(-x)) / 2 + 1; }

[[gnu::always_inline]] inline double asinh(double x) {
  const double a = __builtin_fabs(x);
  const double finite = __builtin_copysign(log1p(a + a * a / (1 + __builtin_sqrt(1 + a * a))), x);
  return a < infinity ? finite : x;
}

[[gnu::always_inline]] inline double acosh(double x) {
  return log1p((x - 1) + __builtin_sqrt(x - 1) * __builtin_sqrt(x + 1));
}

[[gnu::always_inline]] inline double atanh(double x) { return (log1p(x) - log1p(-x)) / 2; }

/// Rounds a result to float32. Processors differ in the sign of the NaN that they make, so that is replaced.
[[gnu::always_inline]] inline float rounded(double y) {
  const auto nearest = static_cast<float>(y);
  return __builtin_isnan(nearest) != 0 ? float_math::not_a_number : nearest;
}

}  // namespace rq::elementary
