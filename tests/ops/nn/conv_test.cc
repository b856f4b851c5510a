#include "support/expressions.h"

namespace rq {
namespace {

using test::error_of_y;
using test::type_of_y;
using test::values_of_y;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Conv, PadsWithTheZeroPoint) {
  EXPECT_THAT(values_of_y(R"(
    const %x: u8<1:100>[1,3,1] = {101, 102, 103}
    const %w: i8[1,3,1] = {1, 10, 100}
    %y = conv(%x, %w) before=[1] after=[1])"),
              ElementsAre(210, 321, 32));
}

TEST(Conv, PutsTheOddCellOfPaddingAtEitherEnd) {
  const std::string operands = "const %x: f32[1,3,1] = {1, 2, 3}\nconst %w: f32[1,2,1] = {1, 10}\n";
  EXPECT_THAT(values_of_y(operands + "%y = conv(%x, %w) padding=same_upper"), ElementsAre(21, 32, 3));
  EXPECT_THAT(values_of_y(operands + "%y = conv(%x, %w) padding=same_lower"), ElementsAre(10, 21, 32));
}

TEST(Conv, StridesAndDilates) {
  EXPECT_THAT(values_of_y(R"(
    const %x: i8[1,7,1] = {1, 2, 3, 4, 5, 6, 7}
    const %w: i4[1,2,1] = {1, -2}
    %y = conv(%x, %w) strides=[2] dilations=[3])"),
              ElementsAre(-7, -9));
}

TEST(Conv, GivesEachChannelItsOwnZeroPointBiasAndMultiplier) {
  EXPECT_THAT(values_of_y(R"(
    const %x: u8<1:10>[1,2,1,2] = {11, 12, 13, 14}
    const %w: u8<axis=0 1:1 1:2 1:3 1:4>[4,1,1,1] = {5}
    const %b: i32[4] = {0, 10, 20, 30}
    %y: i8<1:-5> = conv(%x, %w, %b) layout=channels_first groups=2 multipliers=[1, 2, 0.5, 4] max=127)"),
              ElementsAre(-1, 3, 21, 27, 8, 9, 127, 127));
}

TEST(Conv, TakesZeroPointsThatAreComputed) {
  EXPECT_THAT(values_of_y(R"(
    const %x: u8[1,1,2] = {7, 9}
    const %w: i8[2,1,2] = {1, 2, 3, 4}
    const %zx: u8[] = {5}
    const %zw: i8[2] = {1, -1}
    %y = conv(%x, %w, _, %zx, %zw))"),
              ElementsAre(4, 28));
}

TEST(Conv, CoversThreeSpatialAxes) {
  EXPECT_THAT(values_of_y(R"(
    const %x: f32[1,1,2,2,2] = {1, 2, 3, 4, 5, 6, 7, 8}
    const %w: f32[1,1,2,1,2] = {1, 10, 100, 1000}
    %y = conv(%x, %w) layout=channels_first)"),
              ElementsAre(6521, 8743));
}

TEST(Conv, Sums16BitValuesPast32Bits) {
  // 1024 * 32767 * 127 = 4261282816.
  EXPECT_THAT(values_of_y(R"(
    const %x: i16[1,1,1024] = {32767}
    const %w: i8[1,1,1024] = {127}
    %y: i16<1:0> = conv(%x, %w) rounding=wide multipliers=[1073741824p-19])"),
              ElementsAre(4064));
}

TEST(Conv, DoesNotWrapABiasAtTheEndOfItsRange) {
  const std::string operands = "const %x: i8[1,1,1] = {100}\nconst %w: i8[1,1,1] = {100}\n";
  const std::string node = "\n%y: i8<1:0> = conv(%x, %w, %b) multipliers=[1073741824p-24]";
  EXPECT_THAT(values_of_y(operands + "const %b: i32[1] = {2147483647}" + node), ElementsAre(64));
  EXPECT_THAT(values_of_y(operands + "const %b: i64[1] = {9223372036854775807}" + node), ElementsAre(127));
}

TEST(Conv, KeepsWhatItKnowsOfAnIncompleteShape) {
  const std::string operands = "input %x: f32[n,height,?,3]\nconst %w: f32[8,3,3,3] = {0}\n";
  EXPECT_EQ(type_of_y(operands + "%y = conv(%x, %w) before=[1, 1] after=[1, 1]"), "f32[n,height,?,8]");
  EXPECT_EQ(type_of_y(operands + "%y = conv(%x, %w) strides=[2, 2] padding=same_upper"), "f32[n,?,?,8]");
}

TEST(Conv, SaysWhatIsWrongWithANode) {
  const auto error = [](const std::string& weights, const std::string& node) {
    return error_of_y("input %x: i8<1:0>[1,4,4,6]\ninput %b: i32[3]\ninput %w: " + weights + "\n" + node);
  };
  const std::string plain = "i8[2,3,3,6]";
  EXPECT_THAT(error(plain, "%y = conv(%x, %w) strides=[0, 1]"), HasSubstr("expected a stride of 1 to"));
  EXPECT_THAT(error(plain, "%y = conv(%x, %w) strides=[1]"), HasSubstr("strides for 2 spatial axes"));
  EXPECT_THAT(error(plain, "%y = conv(%x, %w) before=[-1, 0]"), HasSubstr("expected a padding of 0 to"));
  EXPECT_THAT(error(plain, "%y = conv(%x, %w) dilations=[2, 2]"), HasSubstr("spans 5 does not fit"));
  EXPECT_THAT(error(plain, "%y = conv(%x, %w) groups=2"), HasSubstr("expected 12 input channels"));
  EXPECT_THAT(error(plain, "%y = conv(%x, %w, %b)"), HasSubstr("expected a bias of shape [2], found [3]"));
  EXPECT_THAT(error(plain, "%y = conv(%x, %w) multipliers=[1]"), HasSubstr("declared integer type"));
  EXPECT_THAT(error(plain, "%y: i8<1:0> = conv(%x, %w) multipliers=[1, 1, 1]"),
              HasSubstr("one for each of 2 channels, found 3"));
  EXPECT_THAT(error("i8[2,1,1,2]", "%y = conv(%x, %w) groups=3"), HasSubstr("do not divide into 3 groups"));
  EXPECT_THAT(error("f32[2,3,3,6]", "%y = conv(%x, %w)"), HasSubstr("16 bits for the weights, found f32"));
  EXPECT_THAT(error("i8<axis=1 1:0 2:0>[2,2,1,6]", "%y = conv(%x, %w)"), HasSubstr("found them on axis 1"));
}

const std::string transposed_operands =
    "const %x: f32[1,2,1] = {1, 2}\nconst %w: f32[1,3,1] = {1, 10, 100}\n";

TEST(ConvTranspose, AddsEachInputToTheOutputsThatItsTapsReach) {
  const auto with = [](const std::string& attributes) {
    return values_of_y(transposed_operands + "%y = conv_transpose(%x, %w) " + attributes);
  };
  EXPECT_THAT(with("strides=[2]"), ElementsAre(1, 10, 102, 20, 200));
  EXPECT_THAT(with("dilations=[2]"), ElementsAre(1, 2, 10, 20, 100, 200));
  EXPECT_THAT(with("strides=[2] before=[1] output_padding=[1]"), ElementsAre(10, 102, 20, 200, 0));
  EXPECT_THAT(with("strides=[2] padding=same_upper"), ElementsAre(1, 10, 102, 20));
  EXPECT_THAT(with("strides=[2] padding=same_lower"), ElementsAre(10, 102, 20, 200));
  EXPECT_THAT(with("strides=[2] output_extents=[2]"), ElementsAre(102, 20));
  EXPECT_THAT(with("strides=[2] output_extents=[6]"), ElementsAre(1, 10, 102, 20, 200, 0));
}

TEST(ConvTranspose, RefusesMorePaddingThanOutput) {
  EXPECT_THAT(error_of_y(transposed_operands + "%y = conv_transpose(%x, %w) before=[3] after=[2]"),
              HasSubstr("a padding of 3 and 2 is more than the 4 positions"));
}

}  // namespace
}  // namespace rq
