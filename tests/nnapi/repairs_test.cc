#include "nnapi/harness.h"

namespace rq::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

/// The repairs make one NNAPI model of it.
void expect_repaired(const std::string& text, int level, const std::vector<std::string>& repairs,
                     const std::string& operations, double error) {
  SCOPED_TRACE(text);
  const Offloaded taken = offload(graph_of_y("input %x: u8<0.125:125>[1,6,8,6]\n" + text), level);
  EXPECT_EQ(taken.reasons, "");
  EXPECT_EQ(taken.repairs, repairs);
  EXPECT_THAT(taken.models, ElementsAre(operations));
  EXPECT_LE(taken.error, error);
}

std::string between_units(const std::string& float_nodes, const char* result) {
  return rq::format("%d = dequantize(%x) opens_group=true\n{}\n%y: u8<{}> = quantize(%f)", float_nodes,
                    result);
}

TEST(NnapiRepairs, SignedActivationsShiftBelowLevel30) {
  const Graph graph = graph_of_y("input %x: i8<0.5:3>[1,4,4,2]\n%y = max_pool(%x) kernel=[2,2]");
  EXPECT_THAT(offload(graph, 29).repairs, ElementsAre("shift-to-unsigned"));
  EXPECT_THAT(offload(graph, 30).repairs, IsEmpty());
}

TEST(NnapiRepairs, PadsThatCropOrWrapBecomeSlices) {
  expect_repaired("%y = pad(%x) pads=[-1,2] axes=[2]", 29, {"crop-by-slicing"}, "SLICE/u8 PAD/u8", 0);
  expect_repaired("%y = pad(%x) pads=[0,2] axes=[2] mode=wrap", 29, {"unroll-wrapped-padding"},
                  "SLICE/u8 CONCATENATION/u8", 0);
}

TEST(NnapiRepairs, AveragesBecomeConvolutions) {
  const std::vector<std::string> repair = {"average-as-convolution"};
  // The result's steps are 8 times finer, so rounding at the input's scale first would be 4 steps off.
  expect_repaired("%y: u8<0.015625:128> = reduce(%x) function=mean axes=[1,2] multipliers=[8]", 27, repair,
                  "DEPTHWISE_CONV_2D/u8", 1);
  expect_repaired("%y: u8<0.5:128> = reduce(%x) axes=[3] keep_axes=true multipliers=[0.25]", 27, repair,
                  "CONV_2D/u8", 1);
  expect_repaired(
      "%y: u8<0.1:99> = average_pool(%x) kernel=[3,3] before=[1,1] after=[1,1] counts_padding=true "
      "multipliers=[1.25]",
      27, repair, "DEPTHWISE_CONV_2D/u8", 1);
}

TEST(NnapiRepairs, AnAverageWithVaryingDivisorsIsRescaledAfterwards) {
  expect_repaired("%y: u8<0.1:99> = average_pool(%x) kernel=[3,3] padding=same_upper multipliers=[1.25]", 29,
                  {"split-off-rescale", "requantize-as-add"}, "AVERAGE_POOL_2D/u8 ADD/u8", 1);
}

TEST(NnapiRepairs, PerChannelMatrixProductBecomesAConvolution) {
  for (const char* weights :
       {"<axis=1 0.004 0.008>[6,2] = random\n%y: u8<0.5:99> = matmul(%x, %w)",
        "<axis=0 0.004 0.008>[2,6] = random\n%y: u8<0.5:99> = matmul(%x, %w) transposed_b=true"}) {
    expect_repaired(rq::format("const %w: i8{} rounding=float32 multipliers=[0.001, 0.002]", weights), 29,
                    {"matmul-as-convolution"}, "CONV_2D/u8/pc8", 1);
  }
}

TEST(NnapiRepairs, NegativeWeightScalesAreNegatedExactly) {
  const std::string product =
      "const %b: i32[2] = {500, -900}\n%y: u8<0.5:99> = conv(%x, %w, %b) rounding=float32 ";
  expect_repaired(
      "const %w: i8<axis=0 -0.0078125 0.015625>[2,1,1,6] = {1, -127, 5, 90, -3, 8, 7, 6, -128, 4, 3, 2}\n" +
          product + "multipliers=[-0.001953125, 0.00390625]",
      29, {"negate-weights"}, "CONV_2D/u8/pc8", 0);
  expect_repaired("const %w: u8<-0.0078125:90>[2,2,2,6] = random\n" + product + "multipliers=[-0.001953125]",
                  27, {"negate-weights"}, "CONV_2D/u8", 0);
}

TEST(NnapiRepairs, AChannelWithAHugeBiasIsCoarsened) {
  expect_repaired(R"(const %w: i8<axis=0 0.004 4e-8 4e-9>[3,2,2,6] = random
                     const %b: i64[3] = {500, 2147483647, -50000000000}
                     %y: u8<0.5:99> = conv(%x, %w, %b) rounding=float32 multipliers=[0.001, 1e-8, 1e-9])",
                  29, {"coarsen-weights"}, "CONV_2D/u8/pc8", 1);
}

TEST(NnapiRepairs, ConcatenationRescalesEachInputFromLevel29) {
  const std::string text = "input %z: u8<0.3:7>[1,6,8,2]\n%e = dequantize(%z) opens_group=true\n" +
                           between_units("%f = concat(%d, %e) axis=3", "0.2:60");
  expect_repaired(text, 29, {"requantize-as-add"}, "ADD/u8 ADD/u8 CONCATENATION/u8", 1);
  const Offloaded below = offload(graph_of_y("input %x: u8<0.125:125>[1,6,8,6]\n" + text), 28);
  EXPECT_THAT(below.rules, ElementsAre("feature-level", "feature-level"));
  EXPECT_THAT(below.reasons, testing::HasSubstr("a change of scale or zero point needs NNAPI level 29"));
  EXPECT_EQ(below.error, 0);
}

TEST(NnapiRepairs, ResultsWithFixedScalesAreRescaled) {
  const std::vector<std::string> repairs = {"fix-result-scale", "requantize-as-add"};
  expect_repaired(between_units("%f = softmax(%d)", "0.003921569:0"), 29, repairs, "SOFTMAX/u8 ADD/u8", 1);
  expect_repaired(between_units("%f = unary(%d) function=sigmoid", "0.005:20"), 29, repairs,
                  "LOGISTIC/u8 ADD/u8", 1);
  expect_repaired(between_units("%f = unary(%d) function=tanh", "0.01:120"), 29, repairs, "TANH/u8 ADD/u8",
                  1);
}

TEST(NnapiRepairs, TablesOfLinesAndRectifiers) {
  const std::vector<std::string> line = {"line-as-convolution"};
  expect_repaired(between_units("%f = unary(%d) function=hard_sigmoid alpha=0.2 beta=0.5", "0.003921569:0"),
                  27, line, "DEPTHWISE_CONV_2D/u8", 1);
  expect_repaired(between_units("%f = unary(%d) function=hard_sigmoid alpha=-0.2 beta=0.5", "0.006:30"), 29,
                  line, "DEPTHWISE_CONV_2D/u8 MAXIMUM/u8 MINIMUM/u8", 1);
  expect_repaired(between_units("%f = unary(%d) function=leaky_relu alpha=0.1", "0.07:25"), 29,
                  {"table-as-prelu"}, "PRELU/u8", 1);
  expect_repaired(between_units("%f = unary(%d) function=abs", "0.05:0"), 29, {"table-as-prelu"}, "PRELU/u8",
                  1);
}

TEST(NnapiRepairs, AReinterpretationKeepsItsBytes) {
  expect_repaired("%r = clip(%x) min=125\n%s: u8<0.37:3> = reinterpret(%r)\n%y = clip(%s) min=3", 27,
                  {"reinterpret-as-convolution"}, "RELU/u8 DEPTHWISE_CONV_2D/u8 RELU/u8", 0);
}

TEST(NnapiRepairs, AProductReadAsFloatAlsoKeepsItsQuantizedResult) {
  expect_repaired(R"(const %w: i8<axis=0 0.0078125 0.015625>[2,2,2,6] = random
                     const %b: i32<axis=0 0.0009765625 0.001953125>[2] = {500, -900}
                     %v = dequantize(%w) opens_group=true
                     %c = dequantize(%b) opens_group=true
                     )" +
                      between_units("%f = conv(%d, %v, %c)", "0.5:99") + "\noutput %f",
                  29, {"open-product-in-float"}, "DEQUANTIZE/u8 CONV_2D/f32 CONV_2D/u8/pc8", 0);
}

}  // namespace
}  // namespace rq::test
