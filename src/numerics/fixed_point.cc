#include "numerics/fixed_point.h"

#include <array>
#include <bit>

namespace rq::fixed_point {
namespace {

constexpr int32_t one_in_q2 = 1 << 29;
constexpr int32_t root_of_half = 1518500250;  // Q0

int32_t scaled_up(int32_t x, int bits) { return saturate<int32_t>(int64_t{x} * (1 << bits)); }

/// For x in [-1/4, 0), in Q0: four terms of the Taylor series around -1/8.
int32_t exp_near_zero(int32_t x) {
  constexpr int32_t exp_of_minus_eighth = 1895147668;
  constexpr int32_t third = 715827883;
  const int32_t d = x + (1 << 28);
  const int32_t d2 = multiply(d, d);
  const int32_t d3 = multiply(d2, d);
  const int32_t d4 = multiply(d2, d2);
  const int32_t higher_terms = shift_ties_away(multiply(shift_ties_away(d4, 2) + d3, third) + d2, 1);
  return exp_of_minus_eighth + multiply(exp_of_minus_eighth, d + higher_terms);
}

/// 2 / (1 + x) in Q2: three steps of Newton's method from 48/17 - 32/17 d, where d = (1 + x) / 2.
int32_t two_over_one_plus(int32_t x) {
  const auto d = static_cast<int32_t>((int64_t{x} + (int64_t{1} << 31)) >> 1);
  constexpr int32_t forty_eight_seventeenths = 1515870810;
  constexpr int32_t thirty_two_seventeenths = 1010580540;
  int32_t estimate = forty_eight_seventeenths + multiply(d, -thirty_two_seventeenths);
  for (int step = 0; step < 3; ++step) {
    estimate += scaled_up(multiply(estimate, one_in_q2 - multiply(d, estimate)), 2);
  }
  return estimate;
}

}  // namespace

int32_t exp_of_negative(int32_t x, int integer_bits) {
  // exp(-1/4), exp(-1/2), exp(-1), ..., exp(-16).
  constexpr std::array factors = {1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242};
  if (x == 0) return INT32_MAX;
  // x = rest - quarters / 4, with the rest in [-1/4, 0). Each bit of the quarters brings one of the factors.
  const int quarter_bit = 31 - integer_bits - 2;
  const int32_t quarter = 1 << quarter_bit;
  const int32_t rest = (x & (quarter - 1)) - quarter;
  const int32_t quarters = (rest - x) >> quarter_bit;
  int32_t result = exp_near_zero(rest * (1 << integer_bits));
  for (size_t bit = 0; bit < factors.size(); ++bit) {
    if (((quarters >> bit) & 1) != 0) result = multiply(result, factors[bit]);
  }
  return result;
}

int32_t logarithm(int32_t x) {
  constexpr int32_t ln_2 = 1488522236;
  constexpr int32_t centre = 1805811301;  // 2^(-1/4)
  const auto leading_zeros = [](int32_t value) { return std::countl_zero(static_cast<uint32_t>(value)); };

  // x = r / centre * 2^power, with r in [sqrt(1/2), 1). One of two candidates is in that range. The power
  // is in Q6.
  constexpr int32_t quarter = 1 << 23;
  const int odd_shift = leading_zeros(x);
  const int even_shift = leading_zeros(multiply(x, root_of_half)) - 1;
  const int32_t r =
      std::min(scaled_up(multiply(scaled_up(x, odd_shift - 1), root_of_half), 1), scaled_up(x, even_shift));
  const int32_t power =
      std::max((12 - odd_shift) * (1 << 25) + quarter, (12 - even_shift) * (1 << 25) - quarter);

  // A rational function for ln(r / centre), with TFLite's coefficients in Q0.
  const auto p = static_cast<int32_t>(shift_ties_up(int64_t{r} + centre, 1));
  const int32_t q = 2 * (r - centre);
  const int32_t q2 = multiply(q, q);
  const int32_t above = multiply(q, r) + multiply(multiply(q, q2), 117049297);
  const int32_t below = multiply(p, 1057819769 + q + multiply(127690142, q2)) + multiply(638450708, q);
  return scaled_up(multiply(power, ln_2) + multiply(shift_ties_away(above, 6), reciprocal_of_one_plus(below)),
                   1);
}

int32_t reciprocal_of_one_plus(int32_t x) { return scaled_up(two_over_one_plus(x), 1); }

int32_t one_minus_over_one_plus(int32_t x) { return scaled_up(two_over_one_plus(x) - one_in_q2, 2); }

Multiplier reciprocal(int64_t x) {
  const int whole_bits = 63 - std::countl_zero(static_cast<uint64_t>(x));
  const auto fraction = static_cast<int32_t>(((Int128{x} << 31) >> whole_bits) - (int64_t{1} << 31));
  return {reciprocal_of_one_plus(fraction), -whole_bits};
}

Multiplier inverse_square_root(int64_t x) {
  if (x <= 1) return {INT32_MAX, 0};
  // Powers of 4 bring x into [2^27, 2^29), and each changes the root by a factor of 2.
  int exponent = -11;
  for (; x >= 1 << 29; x /= 4) --exponent;
  for (; x < 1 << 27; x *= 4) ++exponent;
  // Five steps of Newton's method in Q3, from 1: r becomes 3/2 r - x/2 r^3.
  const int32_t half_x = shift_ties_away(static_cast<int32_t>(x >> 1), 1);
  int32_t root = 1 << 28;
  for (int step = 0; step < 5; ++step) {
    const int32_t cube = scaled_up(multiply(multiply(root, root), root), 6);
    root = scaled_up(multiply(3 << 27, root) - multiply(half_x, cube), 3);
  }
  root = multiply(root, root_of_half);
  return exponent > 0 ? Multiplier{root << exponent, 0} : Multiplier{root, exponent};
}

}  // namespace rq::fixed_point
