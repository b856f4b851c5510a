#include "numerics/float_math.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "numerics/float_pow.h"
#include "numerics/float_sum.h"

namespace rq {
namespace {

/// The distance from the true value, in units of float32's last place there.
double ulps_from(double exact, float found) {
  const auto nearest = static_cast<float>(exact);
  if (std::isnan(exact)) return std::isnan(found) ? 0 : INFINITY;
  if (std::isinf(nearest) || !std::isfinite(found)) return found == nearest ? 0 : INFINITY;
  return std::abs(found - exact) / std::ldexp(1.0, std::max(std::ilogb(nearest), -126) - 23);
}

/// Over a sample of all bit patterns up to a magnitude, and the special values.
double worst_ulps(float (*ours)(float), double (*exact)(double), float largest = INFINITY) {
  double worst = 0;
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 16411) {
    const float x = float_math::from_bits(static_cast<uint32_t>(bits));
    if (!(std::abs(x) > largest)) worst = std::max(worst, ulps_from(exact(x), ours(x)));
  }
  for (const float x : {0.0F, -0.0F, 1.0F, -1.0F, 0.5F, 1.5F, -2.5F, INFINITY, -INFINITY, NAN}) {
    worst = std::max(worst, ulps_from(exact(x), ours(x)));
  }
  return worst;
}

TEST(FloatMath, TheShorterExponentialGivesTheSameBytes) {
  for (uint32_t bits = float_math::to_bits(-0.0F); bits <= float_math::to_bits(-float_math::infinity);
       bits += 1U << 10U) {
    const float x = float_math::from_bits(bits);
    ASSERT_EQ(float_math::to_bits(float_math::exp_of_negative(x)), float_math::to_bits(float_math::exp(x)))
        << x;
  }
}

TEST(FloatMath, RoundingIsExact) {
  EXPECT_EQ(worst_ulps(float_math::round, [](double x) { return std::nearbyint(x); }), 0);
  EXPECT_EQ(worst_ulps(float_math::floor, [](double x) { return std::floor(x); }), 0);
  EXPECT_EQ(worst_ulps(float_math::ceil, [](double x) { return std::ceil(x); }), 0);
  EXPECT_TRUE(std::signbit(float_math::ceil(-0.7F)));
  EXPECT_TRUE(std::signbit(float_math::round(-0.5F)));
  EXPECT_FALSE(std::signbit(float_math::floor(0.7F)));
}

TEST(FloatMath, EachFunctionIsWithinAFewUlps) {
  EXPECT_LE(worst_ulps(float_math::exp, [](double x) { return std::exp(x); }), 1.5);
  EXPECT_LE(worst_ulps(float_math::log, [](double x) { return std::log(x); }), 1.5);
  EXPECT_LE(worst_ulps(float_math::tanh, [](double x) { return std::tanh(x); }), 2);
  EXPECT_LE(worst_ulps(float_math::sin, [](double x) { return std::sin(x); }, 0x1p29F), 2.5);
  EXPECT_LE(worst_ulps(float_math::cos, [](double x) { return std::cos(x); }, 0x1p29F), 2.5);
  EXPECT_LE(worst_ulps(float_math::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }), 3);
  EXPECT_LE(worst_ulps(float_math::erf, [](double x) { return std::erf(x); }), 7);
  EXPECT_LE(worst_ulps(float_math::softplus, [](double x) { return x > 50 ? x : std::log1p(std::exp(x)); }),
            3);
  EXPECT_LE(worst_ulps([](float x) { return float_math::elu(x, 1); },
                       [](double x) { return x < 0 ? std::expm1(x) : x; }),
            3);
}

TEST(FloatMath, GeluIsCloseInBothForms) {
  for (int step = -800; step <= 800; ++step) {
    const float x = static_cast<float>(step) / 100;
    const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
    EXPECT_NEAR(float_math::gelu(x), x * std::erfc(-x / std::numbers::sqrt2) / 2, 2e-6) << x;
    EXPECT_NEAR(float_math::gelu_tanh(x), x * (1 + std::tanh(inner)) / 2, 2e-6) << x;
  }
}

TEST(FloatMath, SineStaysBoundedPastItsAccurateRange) {
  for (const float x : {1e10F, -3e20F, 3e38F}) EXPECT_LE(std::abs(float_math::sin(x)), 1) << x;
}

TEST(FloatMath, PowFollowsTheCLibrary) {
  const std::array values = {0.0F,  -0.0F,   1.0F,   -1.0F, 2.0F,  -2.0F,    0.5F,      -0.75F, 5.0F,
                             -7.0F, 1.0001F, 1e-40F, 37.5F, 3e38F, INFINITY, -INFINITY, NAN};
  for (const float base : values) {
    for (const float exponent : values) {
      EXPECT_LE(ulps_from(std::pow(double{base}, double{exponent}), float_math::pow(base, exponent)), 1)
          << base << " ^ " << exponent;
    }
  }
}

TEST(FloatSum, AdjacentTermsGoToSixteenLanesThatFoldByHalves) {
  const auto total = [](bool adjacent, size_t cancelling_at) {
    FloatSum<float> sum(adjacent);
    std::array<float, 20> terms{0x1p24F, 1};
    terms[cancelling_at] = -0x1p24F;
    for (const float term : terms) sum.add(term);
    return sum.total();
  };
  EXPECT_EQ(total(false, 16), 0);  // The 1 is lost in 2^24 before that cancels.
  EXPECT_EQ(total(true, 16), 1);
  EXPECT_EQ(total(true, 8), 1);
}

}  // namespace
}  // namespace rq
