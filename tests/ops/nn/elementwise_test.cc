#include "support/expressions.h"

namespace rq {
namespace {

using test::error_of_y;
using test::type_of_y;
using test::values_of_y;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Lookup, IndexesFromTheSmallestValue) {
  const std::string lines = R"(
    const %x: i4<1:3>[3] = {-8, 0, 7}
    const %table: u8<0.5:1>[16] = {20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35}
    %y = lookup(%x, %table))";
  EXPECT_THAT(values_of_y(lines), ElementsAre(20, 28, 35));
  EXPECT_EQ(type_of_y(lines), "u8<0.5:1>[3]");
}

TEST(Lookup, NeedsAnEntryForEveryValue) {
  EXPECT_THAT(error_of_y("input %x: u8[3]\ninput %table: u8[255]\n%y = lookup(%x, %table)"),
              HasSubstr("expected a table of shape [256] for u8, found [255]"));
  EXPECT_THAT(error_of_y("input %x: i32[3]\ninput %table: u8[256]\n%y = lookup(%x, %table)"),
              HasSubstr("at most 16 bits"));
}

const std::string quantized_pair = "const %a: u8<1:10>[2,1] = {20, 0}\nconst %b: i8<0.5:-1>[2] = {0, 8}\n";

TEST(QuantizedAdd, AlignsScalesBeforeRoundingOnce) {
  // 10 and -10, with 0.5 and 4.5.
  const std::string node =
      "%y: i8<1:1> = quantized_add(%a, %b) headroom=8 lhs.multipliers=[1] rhs.multipliers=[0.5] "
      "multipliers=[0.00390625]";
  EXPECT_THAT(values_of_y(quantized_pair + node), ElementsAre(12, 16, -9, -5));
  EXPECT_THAT(values_of_y(quantized_pair + node + " subtract=true min=-12"), ElementsAre(11, 7, -10, -12));
}

TEST(QuantizedAdd, SaturatesUnderHugeFactors) {
  EXPECT_THAT(
      values_of_y(quantized_pair + "%y: i8<1:1> = quantized_add(%a, %b) headroom=31 lhs.multipliers=[1e30] "
                                   "rhs.multipliers=[1e30] multipliers=[1e30]"),
      ElementsAre(127, 127, 1, 1));
}

TEST(QuantizedAdd, NeedsAllItsMultipliers) {
  EXPECT_THAT(error_of_y(quantized_pair + "%y: i8<1:0> = quantized_add(%a, %b) multipliers=[1]"),
              HasSubstr("expected one multiplier, found 0"));
}

TEST(QuantizedMul, MultipliesWithoutTheZeroPoints) {
  EXPECT_THAT(values_of_y(quantized_pair + "%y: u8<1:40> = quantized_mul(%a, %b) multipliers=[0.5]"),
              ElementsAre(45, 85, 35, 0));
}

TEST(QuantizedPrelu, AppliesSlopesBelowTheZeroPoint) {
  EXPECT_THAT(
      values_of_y(
          quantized_pair +
          "%y: i8<1:0> = quantized_prelu(%a, %b) positive.multipliers=[2] negative.multipliers=[0.5]"),
      ElementsAre(20, 20, -5, -45));
}

}  // namespace
}  // namespace rq
