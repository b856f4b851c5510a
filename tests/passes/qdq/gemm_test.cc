#include "ir/text_form.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "passes/qdq/normalized.h"
#include "text/parser.h"

namespace rq::test::units {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::UnorderedElementsAre;

const std::string conv = R"(
  input %x: u8[1,2,5,5]
  const %w: i8[3,2,3,3] = random
  const %b: i32[3] = {4000, -9000, 150}
  %xf = dq(%x, u8<0.5:120>)
  %wf = dq(%w, i8<axis=0 0.002:0 0.004:3 0.001:-2>)
  %bf = dq(%b, i32<axis=0 0.001 0.002 0.0005>)
  %c = conv(%xf, %wf, %bf) layout=channels_first before=[1, 1] after=[1, 1]
  %y = q(%c, u8<0.7:128>)
  output %y
)";

const std::string gemm = R"(
  input %x: i8[4,6]
  const %w: i8[3,6] = random
  const %b: i32[3] = {4000, -9000, 150}
  %xf = dq(%x, i8<0.5:-8>)
  %wf = dq(%w, i8<axis=0 0.002:0 0.004:3 0.001:-2>)
  %bf = dq(%b, i32<axis=0 0.001 0.002 0.0005>)
  %c = matmul(%xf, %wf, %bf) transposed_b=true
  %y = q(%c, u8<0.7:128>)
  output %y
)";

std::vector<double> bias_of(const Graph& graph) {
  return numbers(*graph.constant(graph[graph.nodes()[0]].operand(2)));
}

std::string with_clip(const std::string& bounds, const std::string& result) {
  return changed(conv, "%y = q(%c, u8<0.7:128>)", "%r = clip(%c) " + bounds + "\n%y = q(%r, " + result + ")");
}

TEST(ProductUnits, FiveNodesBecomeOneOnIntegers) {
  const Graph result = normalized(conv, 1);
  ASSERT_THAT(op_names(result), ElementsAre("conv"));
  const Node& node = node_named(result, "conv");
  EXPECT_EQ(join(node.origins, " ", [](const Origin& origin) { return origin.name; }), "c xf wf bf y");
  EXPECT_EQ(result.type(result.inputs()[0].value), parse_type("u8<0.5:120>[1,2,5,5]"));
  EXPECT_EQ(result.type(result.outputs()[0].value), parse_type("u8<0.7:128>[1,3,5,5]"));
  EXPECT_EQ(result[node.result()].name, "y");
  EXPECT_THAT(bias_of(result), ElementsAre(4000, -9000, 150));
  const ops::Rescale rescale = first<ops::Conv>(result).rescale;
  EXPECT_EQ(rescale.rounding, Rounding::float32);
  EXPECT_EQ(rescale.at(1).value(), 0.5F * 0.004F / 0.7F);
}

TEST(ProductUnits, FormWhileShapesAndRanksAreUnknown) {
  for (const char* shape : {"u8[n,2,?,?]", "u8"}) {
    const Graph result = normalized(changed(conv, "u8[1,2,5,5]", shape), 1, {"u8[2,2,3,4]"});
    EXPECT_THAT(op_names(result), ElementsAre("conv"));
  }
  EXPECT_THAT(op_names(normalized(changed(gemm, "i8[4,6]", "i8"), 1, {"i8[2,2,6]"})), ElementsAre("matmul"));
  const std::string open_result = changed(changed(conv, "u8[1,2,5,5]", "u8"), "output %y", "output %c");
  EXPECT_THAT(op_names(normalized(open_result, 1e-4, {"u8[2,2,3,4]"})), ElementsAre("conv", "dequantize"));
}

TEST(ProductUnits, TakeEveryPairingOfTypes) {
  for (const char* x : {"u8", "i8", "u16", "i16"}) {
    for (const char* w : {"u8", "i8", "i4", "i16"}) {
      const Graph result = normalized(rq::format(R"(
        input %x: {0}[1,4,9]
        const %w: {1}[4,1,3] = random
        %xf = dq(%x, {0}<0.01:7>)
        %wf = dq(%w, {1}<axis=0 0.002:1 0.004:3 0.001:0 0.003:2>)
        %c = conv(%xf, %wf) layout=channels_first groups=4 before=[2]
        %y = q(%c, {0}<0.09:9>)
        output %y)",
                                                 x, w),
                                      1);
      EXPECT_THAT(op_names(result), ElementsAre("conv")) << x << " " << w;
    }
  }
}

TEST(ProductUnits, ReluIsRedundantOnlyAtTheLowestZeroPoint) {
  EXPECT_TRUE(first<ops::Conv>(normalized(with_clip("min=0", "u8<0.7:0>"), 1)).clamp.is_open());
  EXPECT_TRUE(first<ops::Conv>(normalized(with_clip("min=0", "i8<0.7:-128>"), 1)).clamp.is_open());
  const Graph result = normalized(with_clip("min=0", "u8<0.7:128>"), 1);
  EXPECT_THAT(op_names(result), ElementsAre("conv"));
  EXPECT_EQ(first<ops::Conv>(result).clamp, ops::Clamp{.min = 128});
}

TEST(ProductUnits, ClipBecomesAClamp) {
  const auto clamp = [](const std::string& bounds, const std::string& type) {
    return first<ops::Conv>(normalized(with_clip(bounds, type), 1)).clamp;
  };
  EXPECT_TRUE(clamp("min=0 max=6", "u8<0.023529412:0>").is_open());
  EXPECT_EQ(clamp("min=0 max=6", "u8<0.05:0>"), ops::Clamp{.max = 120});
  EXPECT_EQ(clamp("max=6", "i8<0.5:1>"), ops::Clamp{.max = 13});
  EXPECT_EQ(clamp("min=-3.4e38 max=6", "i8<0.5:1>"), ops::Clamp{.max = 13});
  EXPECT_EQ(clamp("min=0 max=6", "i8<-0.5:1>"), (ops::Clamp{-11, 1}));
  EXPECT_EQ(clamp("min=6 max=2", "i8<0.5:1>"), (ops::Clamp{5, 5}));
}

TEST(ProductUnits, ARunTimeBoundIsNotAbsorbed) {
  const Graph result = normalized("input %top: f32[]\n" + with_clip("max=%top", "u8<0.7:128>"), 1);
  // The first binary and the choice turn a bound that is NaN into none, and the last binary applies it.
  EXPECT_THAT(op_names(result), ElementsAre("binary", "conv", "quantize", "where", "binary"));
  EXPECT_TRUE(first<ops::Conv>(result).clamp.is_open());
}

TEST(ProductUnits, AReluBetweenEqualQuantizationsJoinsItsProducer) {
  const std::string text = changed(conv, "output %y", R"(
    %yf = dq(%y, u8<0.7:128>)
    %r = clip(%yf) min=0
    %z = q(%r, u8<0.7:128>)
    output %z)");
  const Graph result = normalized(text, 1);
  EXPECT_THAT(op_names(result), ElementsAre("conv"));
  EXPECT_EQ(first<ops::Conv>(result).clamp, ops::Clamp{.min = 128});
  EXPECT_THAT(op_names(normalized(text + "output %y", 1)), ElementsAre("conv", "clip"));
  EXPECT_THAT(op_names(normalized(text + "output %yf", 0.71)), ElementsAre("conv", "dequantize", "clip"));
}

TEST(ProductUnits, ABiasOfAnotherScaleOrZeroPointIsRequantized) {
  for (const std::string& text : {conv, gemm}) {
    EXPECT_THAT(bias_of(normalized(changed(text, "0.001 0.002 0.0005", "0.001 0.004 0.0005"), 1)),
                ElementsAre(4000, -18000, 150));
    EXPECT_THAT(bias_of(normalized(changed(text, "0.001 0.002 0.0005", "0.001:100 0.002 0.0005"), 1)),
                ElementsAre(3900, -9000, 150));
    const std::string tiny = changed(changed(text, "<0.5:", "<0.000005:"), "<0.7:", "<0.000007:");
    EXPECT_THAT(bias_of(normalized(changed(tiny, "0.001 0.002 0.0005", "1e-8 4e-8 5e-9"), 1)),
                ElementsAre(4000, -18000, 150));
  }
}

std::string with_float_bias(const std::string& text, const std::string& values) {
  return changed(changed(text, "%bf = dq(%b, i32<axis=0 0.001 0.002 0.0005>)", ""),
                 "%b: i32[3] = {4000, -9000, 150}", "%bf: f32[3] = {" + values + "}");
}

TEST(ProductUnits, ABiasPastThirtyTwoBitsIsWidened) {
  const Graph result = normalized(changed(with_float_bias(conv, "4, -18, 30"), "0.001:-2", "1e-9:-2"), 1);
  EXPECT_THAT(op_names(result), ElementsAre("conv"));
  EXPECT_EQ(result.type(node_named(result, "conv").operand(2)).dtype, DType::i64);
  EXPECT_THAT(bias_of(result), ElementsAre(4000, -9000, testing::DoubleNear(6e10, 1e4)));
}

TEST(ProductUnits, ABiasThatTheSumCannotHoldIsAddedAfterIt) {
  const std::string dead_channel = changed(with_float_bias(conv, "4, -18, 30"), "0.001:-2", "0:-2");
  const std::string coarse_sum =
      changed(with_float_bias(gemm, "0.0004, 0.0007, 0"), "u8<0.7:128>", "i16<0.0001:0>");
  EXPECT_THAT(op_names(normalized(dead_channel, 1)), ElementsAre("conv", "dequantize", "binary", "quantize"));
  EXPECT_THAT(op_names(normalized(coarse_sum, 1)), ElementsAre("matmul", "dequantize", "binary", "quantize"));
}

TEST(ProductUnits, ABiasThatIsAnInputJoinsAtTheRightScale) {
  const std::string text = changed(conv, "const %b: i32[3] = {4000, -9000, 150}", "input %b: i32[3]");
  EXPECT_THAT(op_names(normalized(text, 1)), ElementsAre("conv"));
  EXPECT_THAT(op_names(normalized(changed(text, "0.0005>", "0.0006>"), 1)), Contains("binary"));
}

TEST(ProductUnits, AFollowingAddIsTheBias) {
  const std::string text = changed(changed(conv, ", %bf)", ")"), "%y = q(%c,", R"(
    const %offsets: f32[3,1,1] = {4, -18, 0.075}
    %s = binary(%offsets, %c) function=add
    %r = clip(%s) min=0
    %y = q(%r,)");
  const Graph result = normalized(text, 1);
  EXPECT_THAT(op_names(result), ElementsAre("conv"));
  EXPECT_THAT(bias_of(result), ElementsAre(4000, -9000, 150));
  EXPECT_EQ(first<ops::Conv>(result).clamp, ops::Clamp{.min = 128});

  const std::string along_rows = changed(changed(text, "f32[3,1,1]", "f32[3,1]"), "[1,2,5,5]", "[1,2,3,3]");
  EXPECT_THAT(op_names(normalized(along_rows, 1)), ElementsAre("conv", "dequantize", "binary", "quantize"));
  const std::string dense =
      changed(changed(gemm, ", %bf)", ")"), "%y = q(%c,", "%s = binary(%c, %bf)\n%y = q(%s,");
  EXPECT_THAT(op_names(normalized(dense, 1)), ElementsAre("matmul"));
}

TEST(ProductUnits, AFloatResultComesFromTheIntegerSum) {
  const Graph result = normalized(changed(conv, "output %y", "output %c"), 1e-4);
  EXPECT_THAT(op_names(result), ElementsAre("conv", "dequantize"));
  EXPECT_EQ(result.type(node_named(result, "conv").result()),
            parse_type("i32<axis=1 0.001 0.002 0.0005>[1,3,5,5]"));

  EXPECT_THAT(op_names(normalized(conv + "output %c", 1)),
              UnorderedElementsAre("conv", "dequantize", "requantize"));
  EXPECT_THAT(op_names(normalized(conv + "%z = q(%c, i8<0.3:0>)\noutput %z", 1)),
              ElementsAre("conv", "requantize", "requantize"));
  EXPECT_THAT(op_names(normalized(conv + "%n = unary(%c) function=neg\noutput %n", 1)),
              UnorderedElementsAre("conv", "dequantize", "requantize", "unary"));
}

TEST(ProductUnits, ASecondReaderChangesNoByte) {
  const std::vector<std::string> input = {"u8[1,2,5,5] = {201}"};
  EXPECT_EQ(output_for(normalized(conv + "output %c", 1), input), output_for(normalized(conv, 1), input));
}

TEST(ProductUnits, SixteenBitSumsDoNotWrap) {
  const Graph result = normalized(R"(
    input %a: u16[1,4]
    input %b: u16[4,1]
    %af = dq(%a, u16<0.0000152587890625:0>)
    %bf = dq(%b, u16<0.0000152587890625:0>)
    %y = matmul(%af, %bf)
    output %y)",
                                  1e-6);
  EXPECT_THAT(op_names(result), ElementsAre("matmul", "dequantize"));
  EXPECT_THAT(output_for(result, {"u16[1,4] = {49152}", "u16[4,1] = {49152}"}), ElementsAre(2.25));
}

TEST(ProductUnits, ScalesAlongTheDepthStayInFloat) {
  const Graph result =
      normalized(changed(conv, "axis=0 0.002:0 0.004:3 0.001:-2", "axis=1 0.002:0 0.004:3"), 0);
  EXPECT_THAT(op_names(result), ElementsAre("dequantize", "conv", "quantize"));
}

TEST(ProductUnits, ExtremeRatiosSaturateOrVanish) {
  for (const char* scale : {"<1e-6:", "<1e30:", "<1e-44:"}) {
    EXPECT_THAT(op_names(normalized(changed(conv, "<0.7:", scale), 1)), Contains("conv"));
  }
}

TEST(ProductUnits, ScalesFollowTheWeightsOfAGroupedTransposedConvolution) {
  const Graph result = normalized(R"(
    input %x: i8[1,4,3]
    const %w: i8[4,3,2] = random
    %xf = dq(%x, i8<0.5:5>)
    %wf = dq(%w, i8<axis=1 0.002:0 0.004:3 0.001:-2>)
    %g = reshape(%wf) shape=[2, 2, 3, 2]
    %t = transpose(%g) order=[0, 2, 1, 3]
    %k = reshape(%t) shape=[6, 2, 2]
    %c = conv_transpose(%xf, %k) layout=channels_first groups=2 strides=[2]
    %y = q(%c, i8<0.4:0>)
    output %y)",
                                  1);
  ASSERT_THAT(op_names(result), ElementsAre("conv_transpose"));
  EXPECT_THAT(result.type(node_named(result, "conv_transpose").operand(1)).quantization.zero_points(),
              ElementsAre(0, 3, -2, 0, 3, -2));
}

TEST(ProductUnits, AQuantizeBehindAPoolAndAReshapeStillClosesThem) {
  const Graph result = normalized(changed(conv, "%y = q(%c,", R"(
    %r = clip(%c) min=0
    %p = max_pool(%r) layout=channels_first kernel=[2, 2]
    %f = flatten(%p)
    %y = q(%f,)"),
                                  1);
  EXPECT_THAT(op_names(result), ElementsAre("conv", "max_pool", "flatten"));
}

TEST(ProductUnits, ShapeQueriesBlockNoUnit) {
  const std::string text = changed(with_clip("min=0", "u8<0.7:128>"), "u8[1,2,5,5]", "u8[n,2,5,5]") +
                           "%s = shape_of(%c)\n%t = shape_of(%xf)\noutput %s, %t";
  EXPECT_THAT(op_names(normalized(text, 1, {"u8[2,2,5,5]"})),
              UnorderedElementsAre("conv", "shape_of", "shape_of"));
}

TEST(ProductUnits, OneOperandNodesAreNeverGivenOnnxArithmetic) {
  const std::string text = R"(
    input %x: i8<0.5:1>[2,3]
    const %w: i8<0.01:0>[3,2] = random
    %xf = dequantize(%x)
    %wf = dequantize(%w)
    %p = matmul(%xf, %wf)
    %y: i8<0.9:0> = quantize(%p) ties=away
    %z: i8<0.3:0> = quantize(%xf) ties=away
    output %y, %z)";
  EXPECT_THAT(op_names(normalized(text, 0)), ElementsAre("dequantize", "matmul", "quantize", "quantize"));
}

}  // namespace
}  // namespace rq::test::units
