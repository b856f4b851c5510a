#include "support/expressions.h"

namespace rq {
namespace {

using test::error_of_y;
using test::type_of_y;
using test::values_of_y;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(MatMul, DoesNotSaturatePartialSums) {
  EXPECT_THAT(values_of_y("const %a: u8[2] = {255}\nconst %b: i8[2] = {127}\n%y = matmul(%a, %b)"),
              ElementsAre(64770));
}

TEST(MatMul, RoundsByTheNamedRule) {
  const std::string node =
      "const %a: i8[1] = {5}\nconst %b: i8[1] = {1}\n%y: i8<1:0> = matmul(%a, %b) multipliers=[0.25]";
  EXPECT_THAT(values_of_y(node + " rounding=two_step"), ElementsAre(2));
  EXPECT_THAT(values_of_y(node + " rounding=one_step"), ElementsAre(1));
  EXPECT_THAT(values_of_y(node + " rounding=float32"), ElementsAre(1));
}

TEST(MatMul, TakesFactorsFarFromOne) {
  const std::string node =
      "const %a: i8[2,1] = {-5, 5}\nconst %b: i8[1] = {9}\n%y: i8<1:3> = matmul(%a, %b) ";
  EXPECT_THAT(values_of_y(node + "multipliers=[1e30]"), ElementsAre(-128, 127));
  EXPECT_THAT(values_of_y(node + "multipliers=[1e-30]"), ElementsAre(3, 3));
}

TEST(MatMul, BroadcastsLeadingAxes) {
  EXPECT_THAT(values_of_y(R"(
    const %a: f32[2,1,1,2] = {1, 2, 3, 4}
    const %b: f32[2,2,1] = {1, 10, 100, 1000}
    %y = matmul(%a, %b))"),
              ElementsAre(21, 2100, 43, 4300));
}

TEST(MatMul, FindsTheColumnsOnEitherAxis) {
  const std::string a = "const %a: i8<1:1>[1,2] = {2, 11}\nconst %bias: i32[2] = {1000, 2000}\n";
  EXPECT_THAT(values_of_y(a + "const %b: u8<axis=1 1:1 1:2>[2,2] = {2, 4, 4, 6}\n%y = matmul(%a, %b, %bias)"),
              ElementsAre(1031, 2042));
  EXPECT_THAT(
      values_of_y(
          a +
          "const %b: u8<axis=0 1:1 1:2>[2,2] = {2, 4, 4, 6}\n%y = matmul(%a, %b, %bias) transposed_b=true"),
      ElementsAre(1031, 2042));
}

TEST(MatMul, TakesAZeroPointForEachRow) {
  EXPECT_THAT(values_of_y(R"(
    const %a: u8[2,2] = {5, 6, 5, 6}
    const %b: u8[2,1] = {1, 10}
    const %za: u8[2] = {5, 4}
    %y = matmul(%a, %b, _, %za))"),
              ElementsAre(10, 21));
}

TEST(MatMul, GivesTheBiasForADepthOfZero) {
  EXPECT_THAT(values_of_y(R"(
    const %a: f32[1,0] = {}
    const %b: f32[0,2] = {}
    const %bias: f32[2] = {-1, 7}
    %y = matmul(%a, %b, %bias) min=0)"),
              ElementsAre(0, 7));
}

TEST(MatMul, DropsTheAxisOfAVector) {
  EXPECT_EQ(type_of_y("input %a: f32[n,rows,4]\ninput %b: f32[4]\n%y = matmul(%a, %b)"), "f32[n,rows]");
  EXPECT_EQ(type_of_y("input %a: f32[?]\ninput %b: f32[n,4,5]\n%y = matmul(%a, %b)"), "f32[n,5]");
}

TEST(MatMul, SaysWhatIsWrongWithANode) {
  const std::string a = "input %a: i8[2,3]\ninput %z: i8[3]\n";
  EXPECT_THAT(error_of_y(a + "input %b: i8[4,5]\n%y = matmul(%a, %b)"),
              HasSubstr("their depths are 3 and 4"));
  EXPECT_THAT(error_of_y(a + "input %b: i8[]\n%y = matmul(%a, %b)"),
              HasSubstr("expected vectors or matrices"));
  EXPECT_THAT(error_of_y(a + "input %b: i8[3,5]\n%y = matmul(%a, %b, _, %z)"),
              HasSubstr("one zero point or a list of 2, found shape [3]"));
}

}  // namespace
}  // namespace rq
