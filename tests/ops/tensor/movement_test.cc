#include "support/expressions.h"

namespace rq::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string on_matrix(const std::string& node) {
  return "const %x: i8[2,3] = {1, 2, 3, 4, 5, 6}\n%y = " + node;
}
std::string on_row(const std::string& node) { return "const %x: i32[3] = {1, 2, 3}\n%y = " + node; }
std::string on_batch(const std::string& node) { return "input %x: f32[n,4,6]\n%y = " + node; }

TEST(Reshape, KeepsANamedDimensionWhereTheNumbersCancel) {
  EXPECT_EQ(type_of_y(on_batch("reshape(%x) shape=[-1, 24]")), "f32[n,24]");
  EXPECT_EQ(type_of_y(on_batch("reshape(%x) shape=[0, -1] zero_copies=true")), "f32[n,24]");
  EXPECT_EQ(type_of_y(on_batch("reshape(%x) shape=[-1, 12]")), "f32[?,12]");
  EXPECT_EQ(type_of_y(on_batch("reshape(%x) shape=[-1, 48]")), "f32[?,48]");
  EXPECT_EQ(type_of_y(on_batch("flatten(%x)")), "f32[n,24]");
  EXPECT_EQ(type_of_y(on_batch("unsqueeze(%x) axes=[-1, 0]")), "f32[1,n,4,6,1]");
}

TEST(Reshape, RefusesWhatCannotFit) {
  EXPECT_THAT(error_of_y(on_matrix("reshape(%x) shape=[4, -1]")),
              HasSubstr("cannot reshape [2,3] to [4,-1]"));
  EXPECT_THAT(error_of_y(on_matrix("reshape(%x) shape=[5]")), HasSubstr("cannot reshape"));
  EXPECT_THAT(error_of_y(on_matrix("reshape(%x) shape=[-1, -1]")), HasSubstr("at most one -1"));
  EXPECT_THAT(error_of_y(on_matrix("reshape(%x) shape=[0, -1]")), HasSubstr("any extent"));
  EXPECT_THAT(error_of_y(on_matrix("reshape(%x) shape=[0, 0, 0] zero_copies=true")),
              HasSubstr("copies axis 2"));
  EXPECT_THAT(error_of_y(on_matrix("reshape(%x) shape=[4294967296, 4294967296]")), HasSubstr("overflows"));
  EXPECT_THAT(error_of_y(on_matrix("squeeze(%x) axes=[0]")), HasSubstr("extent of 1"));
}

TEST(Squeeze, WaitsForAnOpenDimensionThatMayBeOne) {
  EXPECT_EQ(type_of_y(on_batch("squeeze(%x)")), "f32[...]");
  EXPECT_EQ(type_of_y(on_batch("squeeze(%x) axes=[0]")), "f32[4,6]");
}

TEST(Transpose, MovesElementsAndTheQuantizationAxis) {
  EXPECT_THAT(values_of_y(on_matrix("transpose(%x)")), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_EQ(type_of_y("input %x: i8<axis=0 1:0 2:0>[2,3,4]\n%y = transpose(%x) order=[1, 2, 0]"),
            "i8<axis=2 ...>[3,4,2]");
  EXPECT_THAT(error_of_y(on_matrix("transpose(%x) order=[0, 0]")), HasSubstr("twice"));
}

TEST(Slice, FollowsPython) {
  EXPECT_THAT(values_of_y(on_matrix("slice(%x) starts=[1] ends=[100] axes=[-1]")), ElementsAre(2, 3, 5, 6));
  EXPECT_THAT(values_of_y(on_row("slice(%x) starts=[-1] ends=[-100] steps=[-2]")), ElementsAre(3, 1));
  EXPECT_THAT(values_of_y(on_row("slice(%x) starts=[2] ends=[1]")), IsEmpty());
  EXPECT_THAT(
      values_of_y(on_row(
          "slice(%x) starts=[9223372036854775807] ends=[-9223372036854775808] steps=[-9223372036854775808]")),
      ElementsAre(3));
  EXPECT_THAT(error_of_y(on_row("slice(%x) starts=[0] ends=[1] steps=[0]")), HasSubstr("other than 0"));
}

TEST(Slice, KeepsANameOnlyIfItTakesTheWholeAxis) {
  EXPECT_EQ(type_of_y(on_batch("slice(%x) starts=[0, 1] ends=[9223372036854775807, 3]")), "f32[n,2,6]");
  EXPECT_EQ(type_of_y(on_batch("slice(%x) starts=[1] ends=[9223372036854775807]")), "f32[?,4,6]");
}

TEST(Split, LeavesTheLastEqualPartShorter) {
  const std::vector<Tensor> parts =
      run("const %x: i8[2,3] = {1, 2, 3, 4, 5, 6}\n%a, %b = split(%x) axis=1\noutput %a\noutput %b");
  EXPECT_THAT(numbers(parts[0]), ElementsAre(1, 2, 4, 5));
  EXPECT_THAT(numbers(parts[1]), ElementsAre(3, 6));
  EXPECT_THAT(error_of_y("input %x: i8[3]\n%y, %z = split(%x) sizes=[1, 1]"),
              HasSubstr("add up to 3, found 2"));
}

TEST(Concat, CopiesOnlyBetweenEqualEncodings) {
  EXPECT_THAT(values_of_y(on_matrix("concat(%x, %x) axis=1")),
              ElementsAre(1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6));
  EXPECT_EQ(type_of_y(on_batch("concat(%x, %x) axis=-1")), "f32[n,4,12]");
  EXPECT_THAT(error_of_y("input %a: u8<1:0>[2]\ninput %b: u8<2:0>[2]\n%y = concat(%a, %b)"),
              HasSubstr("encoded like"));
  EXPECT_THAT(error_of_y("input %a: u8[2,2]\ninput %b: u8[2,3]\n%y = concat(%a, %b)"),
              HasSubstr("on axis 0 alone"));
}

TEST(Pad, FillsWithTheZeroPointOrTheGivenValue) {
  const std::string x = "const %x: u8<0.5:128>[2] = {1, 2}\nconst %fill: u8[] = {130}\n";
  EXPECT_THAT(values_of_y(x + "%y = pad(%x) pads=[1, 2]"), ElementsAre(128, 1, 2, 128, 128));
  EXPECT_THAT(values_of_y(x + "%y = pad(%x, %fill) pads=[1, 0]"), ElementsAre(130, 1, 2));
  EXPECT_THAT(values_of_y(on_matrix("pad(%x) pads=[1, 0] axes=[0]")), ElementsAre(0, 0, 0, 1, 2, 3, 4, 5, 6));
}

TEST(Movement, CannotGiveAScaleToPlainIntegers) {
  for (const char* node : {"pad(%x) pads=[1, 2]", "concat(%x, %x)", "reshape(%x) shape=[2, 1]",
                           "transpose(%x)", "binary(%x, %x) function=max"}) {
    EXPECT_THAT(error_of_y(rq::format("input %x: i8[2]\n%y: i8<0.5:3> = {}", node)),
                HasSubstr("expected a result with no quantization, like its operand, found <0.5:3>"))
        << node;
  }
}

TEST(Pad, RepeatsInEachModePastTheExtent) {
  EXPECT_THAT(values_of_y(on_row("pad(%x) pads=[4, 1] mode=reflect")), ElementsAre(1, 2, 3, 2, 1, 2, 3, 2));
  EXPECT_THAT(values_of_y(on_row("pad(%x) pads=[4, 1] mode=symmetric")), ElementsAre(3, 3, 2, 1, 1, 2, 3, 3));
  EXPECT_THAT(values_of_y(on_row("pad(%x) pads=[4, 1] mode=wrap")), ElementsAre(3, 1, 2, 3, 1, 2, 3, 1));
  EXPECT_THAT(values_of_y(on_row("pad(%x) pads=[2, 1] mode=edge")), ElementsAre(1, 1, 1, 2, 3, 3));
}

TEST(Pad, CropsBeforeItPads) {
  EXPECT_THAT(values_of_y(on_row("pad(%x) pads=[-1, 2] mode=wrap")), ElementsAre(2, 3, 2, 3));
  EXPECT_THAT(values_of_y(on_row("pad(%x) pads=[-5, 4]")), ElementsAre(0, 0));
  EXPECT_THAT(error_of_y(on_row("pad(%x) pads=[-3, 1] mode=edge")), HasSubstr("nothing to repeat"));
  EXPECT_THAT(error_of_y(on_row("pad(%x) pads=[-4, 0]")), HasSubstr("cannot crop 4"));
  EXPECT_THAT(error_of_y(on_row("pad(%x) pads=[9223372036854775807, 1]")), HasSubstr("past the limit"));
}

TEST(Expand, BroadcastsBothWaysAndTileRepeatsTheWhole) {
  EXPECT_THAT(values_of_y(on_row("expand(%x) shape=[2, 1]")), ElementsAre(1, 2, 3, 1, 2, 3));
  EXPECT_THAT(values_of_y("const %x: i8[2,1] = {1, 2}\n%y = tile(%x) repeats=[2, 2]"),
              ElementsAre(1, 1, 2, 2, 1, 1, 2, 2));
  EXPECT_THAT(error_of_y(on_row("tile(%x) repeats=[4294967296]")), HasSubstr("past the limit"));
}

TEST(DepthToSpace, NumbersItsChannelsEitherWayAndIsUndoneBySpaceToDepth) {
  const std::string x = "const %x: u8[1,8,1,1] = {0, 1, 2, 3, 4, 5, 6, 7}\n";
  EXPECT_THAT(values_of_y(x + "%y = depth_to_space(%x) size=2"), ElementsAre(0, 2, 4, 6, 1, 3, 5, 7));
  EXPECT_THAT(values_of_y(x + "%y = depth_to_space(%x) size=2 cells_last=true"),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(values_of_y(x + "%s = depth_to_space(%x) size=2\n%y = space_to_depth(%s) size=2"),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(error_of_y(x + "%y = depth_to_space(%x) size=3"), HasSubstr("multiple of 9"));
}

}  // namespace
}  // namespace rq::test
