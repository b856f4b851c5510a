#include "support/expressions.h"

namespace rq {
namespace {

using test::error_of_y;
using test::type_of_y;
using test::values_of_y;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<double> resized_ramp(const std::string& attributes) {
  return values_of_y("const %x: f32[4] = {0, 8, 16, 24}\n%y = resize(%x) " + attributes);
}

TEST(Resize, MapsCoordinatesInEachWay) {
  EXPECT_THAT(resized_ramp("mode=linear sizes=[8]"), ElementsAre(0, 2, 6, 10, 14, 18, 22, 24));
  EXPECT_THAT(resized_ramp("mode=linear sizes=[8] coordinates=asymmetric"),
              ElementsAre(0, 4, 8, 12, 16, 20, 24, 24));
  EXPECT_THAT(resized_ramp("mode=linear sizes=[3] coordinates=align_corners"), ElementsAre(0, 12, 24));
  EXPECT_THAT(resized_ramp("mode=linear sizes=[1]"), ElementsAre(12));
  EXPECT_THAT(resized_ramp("mode=linear sizes=[1] coordinates=pytorch_half_pixel"), ElementsAre(0));
  EXPECT_THAT(resized_ramp("mode=linear scales=[0.4] coordinates=half_pixel_symmetric"), ElementsAre(12));
  EXPECT_THAT(resized_ramp("sizes=[2] coordinates=tf_half_pixel_for_nn nearest=floor"), ElementsAre(8, 24));
}

TEST(Resize, UsesTheGivenScaleAndNotTheRatioOfExtents) {
  EXPECT_THAT(resized_ramp("mode=linear scales=[0.625] coordinates=asymmetric"), ElementsAre(0, 12.8F));
}

TEST(Resize, PicksTheNeighbourByEachRule) {
  // The positions are 0.5 and 2.5.
  EXPECT_THAT(resized_ramp("sizes=[2] nearest=round_prefer_floor"), ElementsAre(0, 16));
  EXPECT_THAT(resized_ramp("sizes=[2] nearest=round_prefer_ceil"), ElementsAre(8, 24));
  // They are 0, 4/3 and 8/3.
  EXPECT_THAT(resized_ramp("sizes=[3] coordinates=asymmetric nearest=floor"), ElementsAre(0, 8, 16));
  EXPECT_THAT(resized_ramp("sizes=[3] coordinates=asymmetric nearest=ceil"), ElementsAre(0, 16, 24));
}

TEST(Resize, SeesATieThatFloatRoundingHid) {
  // Position 4 is 4 / (8 / 7) = 3.5, but 3.4999998 in float32.
  EXPECT_THAT(values_of_y(R"(
    const %x: i8[7] = {0, 1, 2, 3, 4, 5, 6}
    %y = resize(%x) sizes=[8] coordinates=asymmetric nearest=round_prefer_ceil)"),
              ElementsAre(0, 1, 2, 3, 4, 4, 5, 6));
}

TEST(Resize, BlendsThreeAxes) {
  EXPECT_THAT(
      values_of_y(
          "const %x: f32[2,2,2] = {1, 2, 3, 4, 5, 6, 7, 8}\n%y = resize(%x) mode=linear sizes=[1, 1, 1]"),
      ElementsAre(4.5));
}

TEST(Resize, RoundsFixedPointTiesAwayFromTheOrigin) {
  const std::string node =
      "\n%y = resize(%x) mode=linear_fixed axes=[-1] sizes=[1] coordinates=tflite_half_pixel";
  EXPECT_THAT(values_of_y("const %x: i8[2,2] = {-1, -2, 1, 2}" + node), ElementsAre(-2, 2));
  EXPECT_THAT(values_of_y("const %x: u8[2,2] = {127, 126, 129, 130}" + node + " origin=128"),
              ElementsAre(126, 130));
}

TEST(Resize, RescalesWithTheFactorOfTwoAxes) {
  EXPECT_THAT(values_of_y(R"(
    const %x: u8<1:10>[2] = {10, 30}
    %y: i8<0.5:1> = resize(%x) mode=linear_fixed sizes=[4] fraction_bits=2 multipliers=[0.125])"),
              ElementsAre(1, 11, 31, 41));
}

TEST(Resize, StaysInsideWhereTflitesRoundedStepWouldLeave) {
  const std::vector<double> values = values_of_y(
      "const %x: i8[1] = {7}\n%y = resize(%x) mode=linear_fixed sizes=[2000] coordinates=tflite_plain");
  EXPECT_EQ(values, std::vector<double>(2000, 7));
}

TEST(Resize, KeepsTheNameOfAnUnscaledAxis) {
  EXPECT_EQ(type_of_y("input %x: f32[n,h,5]\n%y = resize(%x) scales=[1, 2, 1.5]"), "f32[n,?,7]");
  EXPECT_EQ(type_of_y("input %x: f32[n,h,5]\n%y = resize(%x) axes=[1] sizes=[9]"), "f32[n,9,5]");
}

TEST(Resize, SaysWhatIsWrongWithANode) {
  const std::string node = "input %x: i8[2,2,2]\n%y = resize(%x) ";
  EXPECT_THAT(error_of_y(node + "sizes=[2]"), HasSubstr("for 3 axes, found 1"));
  EXPECT_THAT(error_of_y(node + "scales=[1, 1, -2]"), HasSubstr("expected a positive scale, found -2"));
  EXPECT_THAT(error_of_y(node + "scales=[1, 1, 1e30]"), HasSubstr("past the limit"));
  EXPECT_THAT(error_of_y(node + "mode=linear_fixed sizes=[3, 3, 3]"), HasSubstr("at most 2 axes"));
  EXPECT_THAT(error_of_y(node + "mode=linear_fixed origin=128"), HasSubstr("an origin that i8 can hold"));
  EXPECT_THAT(error_of_y(node + "origin=2147483647"), HasSubstr("only linear_fixed takes an origin"));
  EXPECT_THAT(error_of_y("input %x: f32[0]\n%y = resize(%x) sizes=[1]"), HasSubstr("the empty axis 0"));
}

}  // namespace
}  // namespace rq
