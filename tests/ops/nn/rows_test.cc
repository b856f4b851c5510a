#include "support/expressions.h"

namespace rq {
namespace {

using test::error_of_y;
using test::values_of_y;
using testing::ElementsAre;
using testing::HasSubstr;

// The multiplier 2^26 * ln(2): each step down halves an element's weight.
const std::string halving_softmax = "fixed_point_softmax(%x) multiplier=46516320";

TEST(FixedPointSoftmax, SpansTheResultsType) {
  const std::string x = "const %x: i8[2,3] = {5, 4, 4, 127, -128, -128}\n";
  EXPECT_THAT(values_of_y(x + "%y: u8<1:0> = " + halving_softmax), ElementsAre(128, 64, 64, 255, 0, 0));
  EXPECT_THAT(values_of_y(x + "%y: i16<1:0> = " + halving_softmax),
              ElementsAre(0, -16384, -16384, 32767, -32768, -32768));
}

TEST(FixedPointSoftmax, TakesRowsWhoseTotalIsPast32Bits) {
  EXPECT_EQ(values_of_y("const %x: u8[8192] = {9}\n%y: i16<1:0> = " + halving_softmax),
            std::vector<double>(8192, -32768 + 8));
}

TEST(FixedPointSoftmax, TakesFactorsFarFromOne) {
  const std::string node = "const %x: i8[2] = {1, 0}\n%y: u8<1:0> = fixed_point_softmax(%x) multiplier=";
  EXPECT_THAT(values_of_y(node + "1e-20"), ElementsAre(128, 128));
  EXPECT_THAT(values_of_y(node + "2e9"), ElementsAre(255, 0));
  EXPECT_THAT(error_of_y(node + "-1"), HasSubstr("expected a multiplier from 0"));
}

TEST(FixedPointSoftmax, RefusesToNarrow16Bits) {
  EXPECT_THAT(error_of_y("input %x: i16[2]\n%y: i8<1:0> = " + halving_softmax), HasSubstr("found i16 to i8"));
}

TEST(FixedPointLogSoftmax, CountsSixteenthsDownFromTheLargestValue) {
  // 16 ln(1/2) = -11.09, and 16 ln(1/4) = -22.18.
  EXPECT_THAT(
      values_of_y(
          "const %x: i8[4] = {5, 4, 4, -128}\n%y: i8<1:0> = fixed_point_log_softmax(%x) multiplier=46516320"),
      ElementsAre(116, 105, 105, -128));
}

TEST(FixedPointL2Normalize, ScalesEachRowTo128) {
  EXPECT_THAT(values_of_y("const %x: i8<1:1>[3,2] = {4, -3, 1, 1, 1, 9}\n%y = fixed_point_l2_normalize(%x)"),
              ElementsAre(77, -102, 0, 0, 0, 127));
}

TEST(CumulativeSum, RunsEitherWayWithOrWithoutEachElement) {
  const std::string node = "const %x: i32[3,2] = {1, 10, 2, 20, 3, 30}\n%y = cumulative_sum(%x)";
  EXPECT_THAT(values_of_y(node), ElementsAre(1, 10, 3, 30, 6, 60));
  EXPECT_THAT(values_of_y(node + " exclusive=true reverse=true"), ElementsAre(5, 50, 3, 30, 0, 0));
  EXPECT_THAT(error_of_y(node + " axis=2"), HasSubstr("axis"));
}

TEST(NonMaxSuppression, PassesOverOverlapsWithinAClass) {
  // Boxes 0 and 1 overlap. Box 2 stands alone.
  const std::vector<Tensor> taken = test::run(R"(
    const %boxes: f32[3,4] = {0, 0, 2, 2, 0, 0, 2, 3, 5, 5, 6, 6}
    const %scores: f32[3,2] = {7, 5, 8, 0, 5, 1}
    %box, %class, %score, %count = non_max_suppression(%boxes, %scores) capacity=4 least_score=2 overlap=0.5
    output %box
    output %class
    output %score
    output %count)");
  EXPECT_THAT(test::numbers(taken[0]), ElementsAre(1, 2, 0, -1));
  EXPECT_THAT(test::numbers(taken[1]), ElementsAre(0, 0, 1, 0));
  EXPECT_THAT(test::numbers(taken[2]), ElementsAre(8, 5, 5, 0));
  EXPECT_THAT(test::numbers(taken[3]), ElementsAre(3));
}

}  // namespace
}  // namespace rq
