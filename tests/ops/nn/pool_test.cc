#include "support/expressions.h"

namespace rq {
namespace {

using test::error_of_y;
using test::type_of_y;
using test::values_of_y;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(MaxPool, IgnoresThePadding) {
  EXPECT_THAT(
      values_of_y("const %x: i8[1,3,1] = {-5, -9, -7}\n%y = max_pool(%x) kernel=[2] before=[1] after=[1]"),
      ElementsAre(-5, -5, -7, -7));
}

TEST(MaxPool, DilatesInEitherLayout) {
  const std::string values = " = {1, 8, 3, 2, 9, 4}\n%y = max_pool(%x) kernel=[2] dilations=[2] max=8.5";
  EXPECT_THAT(values_of_y("const %x: f32[1,3,2]" + values), ElementsAre(8.5, 8));
  EXPECT_THAT(values_of_y("const %x: f32[1,2,3]" + values + " layout=channels_first"), ElementsAre(3, 4));
}

TEST(MaxPool, RoundsTheExtentUpUnlessTheLastWindowStartsOutside) {
  const std::string node = "\n%y = max_pool(%x) kernel=[2] strides=[2] ceil=true";
  EXPECT_EQ(type_of_y("input %x: f32[1,5,1]" + node), "f32[1,3,1]");
  EXPECT_EQ(type_of_y("input %x: f32[1,4,1]" + node + " after=[1]"), "f32[1,2,1]");
}

TEST(MaxPool, VisitsOnlyTheCellsOfAHugeWindowThatAreInside) {
  EXPECT_THAT(
      values_of_y("const %x: u8[1,2,1] = {3, 4}\n%y = max_pool(%x) kernel=[2000000000] padding=same_upper"),
      ElementsAre(4, 4));
}

TEST(AveragePool, CountsPaddingButNotTheCellsPastIt) {
  const std::string node =
      "const %x: f32[1,4,1] = {3, 6, 9, 12}\n%y = average_pool(%x) kernel=[3] strides=[3] before=[1] "
      "ceil=true";
  EXPECT_THAT(values_of_y(node), ElementsAre(4.5, 10.5));
  EXPECT_THAT(values_of_y(node + " counts_padding=true"), ElementsAre(3, 10.5));
}

TEST(AveragePool, RoundsTiesAwayFromTheOrigin) {
  const std::string node = "\n%y = average_pool(%x) kernel=[2] strides=[2]";
  EXPECT_THAT(values_of_y("const %x: i8<1:50>[1,4,1] = {-1, -2, 1, 2}" + node), ElementsAre(-2, 2));
  EXPECT_THAT(values_of_y("const %x: u8<1:178>[1,4,1] = {127, 126, 129, 130}" + node + " origin=128"),
              ElementsAre(126, 130));
}

TEST(AveragePool, RescalesWithPaddingWorthZero) {
  EXPECT_THAT(values_of_y(R"(
    const %x: u8<1:100>[1,2,1] = {110, 120}
    %y: i8<0.5:-3> = average_pool(%x) kernel=[2] before=[1] counts_padding=true rounding=float32 multipliers=[2])"),
              ElementsAre(7, 27));
}

TEST(AveragePool, SaysWhatIsWrongWithANode) {
  const std::string node = "input %x: f32[1,4,4,1]\n%y = average_pool(%x) ";
  EXPECT_THAT(error_of_y(node + "kernel=[2]"), HasSubstr("a kernel for 2 spatial axes"));
  EXPECT_THAT(error_of_y(node + "kernel=[2, 0]"), HasSubstr("at least 1, found 0"));
  EXPECT_THAT(error_of_y(node + "kernel=[99999, 99999] padding=same_upper"),
              HasSubstr("a window of at most"));
  EXPECT_THAT(error_of_y(node + "kernel=[2, 2] multipliers=[1]"), HasSubstr("found f32"));
  EXPECT_THAT(error_of_y("input %x: i8[1,4,1]\n%y = average_pool(%x) kernel=[2] origin=128"),
              HasSubstr("an origin that i8 can hold"));
}

}  // namespace
}  // namespace rq
