#include "numerics/elementary.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "numerics/float_pow.h"

namespace rq::elementary {
namespace {

/// Below this, two terms of a Taylor series beat a formula that adds or subtracts 1.
constexpr double tiny_argument = 0x1p-17;

/// For |x| <= tan(pi / 8).
double atan_near_zero(double x) {
  double series = 0;
#pragma GCC unroll 13  // which makes the quotients constants
  for (int power = 25; power > 0; power -= 2) series = 1.0 / power - series * (x * x);
  return x * series;
}

/// cos(x) from `lowest_power` 0, and sin(x) / x from 1, for |x| <= pi / 4.
double alternating_series(double x, int lowest_power) {
  double series = 1;
  for (int power = 18 + lowest_power; power > 1; power -= 2)
    series = 1 - series * (x * x) / (power * (power - 1));
  return series;
}

}  // namespace

double expm1(double x) {
  if (!(std::abs(x) >= tiny_argument)) return x * (1 + x / 2);
  return float_math::exp_by_series(x) - 1;
}

double log1p(double x) {
  if (!(std::abs(x) >= tiny_argument)) return x * (1 - x / 2);
  if (x == -1) return -std::numeric_limits<double>::infinity();
  if (x < -1) return std::numeric_limits<double>::quiet_NaN();
  return std::isinf(x) ? x : float_math::log_by_series(1 + x);
}

double atan(double x) {
  using std::numbers::pi;
  using std::numbers::sqrt2;
  const double a = std::abs(x);
  if (a > sqrt2 + 1) return std::copysign(pi / 2 - atan_near_zero(1 / a), x);
  if (a > sqrt2 - 1) return std::copysign(pi / 4 + atan_near_zero((a - 1) / (a + 1)), x);
  return atan_near_zero(x);
}

double asin(double x) { return atan(x / std::sqrt((1 - x) * (1 + x))); }
double acos(double x) { return 2 * atan(std::sqrt((1 - x) / (1 + x))); }
double sinh(double x) { return (expm1(x) - expm1(-x)) / 2; }
double cosh(double x) { return (expm1(x) + expm1(-x)) / 2 + 1; }

double asinh(double x) {
  const double a = std::abs(x);
  return std::isinf(x) ? x : std::copysign(log1p(a + a * a / (1 + std::sqrt(1 + a * a))), x);
}

double acosh(double x) { return log1p((x - 1) + std::sqrt(x - 1) * std::sqrt(x + 1)); }
double atanh(double x) { return (log1p(x) - log1p(-x)) / 2; }

std::complex<double> unit_root(int64_t k, int64_t n) {
  // The nearest quarter turn is taken out in integers, which leaves at most an eighth of a turn.
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double rest =
      std::numbers::pi / 2 * static_cast<double>(4 * k - quarters * n) / static_cast<double>(n);
  const double cosine = alternating_series(rest, 0);
  const double sine = rest * alternating_series(rest, 1);
  switch (quarters % 4) {
    case 0: return {cosine, sine};
    case 1: return {-sine, cosine};
    case 2: return {-cosine, -sine};
    default: return {sine, -cosine};
  }
}

}  // namespace rq::elementary
