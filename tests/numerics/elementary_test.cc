#include "numerics/elementary.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

#include "numerics/fft.h"

namespace rq {
namespace {

/// Over a sample of all float32 values, and the special ones.
void expect_like_the_library(double (*ours)(double), double (*library)(double)) {
  std::vector<float> arguments = {0.0F, -0.0F, 1.0F, -1.0F, INFINITY, -INFINITY};
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 65557)
    arguments.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  for (const float x : arguments) {
    const double expected = library(x);
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(ours(x))) << x;
    } else if (std::isinf(static_cast<float>(expected)) || expected == 0) {
      ASSERT_EQ(std::bit_cast<uint32_t>(static_cast<float>(ours(x))),
                std::bit_cast<uint32_t>(static_cast<float>(expected)))
          << x;
    } else {
      ASSERT_NEAR(ours(x) / expected, 1, 1e-10) << x;
    }
  }
}

TEST(Elementary, EachFunctionAgreesWithTheLibrary) {
  expect_like_the_library(elementary::expm1, expm1);
  expect_like_the_library(elementary::log1p, log1p);
  expect_like_the_library(elementary::asin, asin);
  expect_like_the_library(elementary::acos, acos);
  expect_like_the_library(elementary::atan, atan);
  expect_like_the_library(elementary::sinh, sinh);
  expect_like_the_library(elementary::cosh, cosh);
  expect_like_the_library(elementary::asinh, asinh);
  expect_like_the_library(elementary::acosh, acosh);
  expect_like_the_library(elementary::atanh, atanh);
}

TEST(Elementary, UnitRootsAreExactOnTheAxes) {
  EXPECT_EQ(unit_root(5, 20), std::complex<double>(0, 1));
  EXPECT_EQ(unit_root(10, 20), std::complex<double>(-1, 0));
  for (int k = 0; k < 97; ++k)
    EXPECT_LT(std::abs(unit_root(k, 97) - std::polar(1.0, 2 * std::numbers::pi * k / 97)), 2e-15);
}

}  // namespace
}  // namespace rq
