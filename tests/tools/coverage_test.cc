#include "tools/inspect/coverage.h"

#include "passes/normalize.h"
#include "support/graphs.h"

namespace rq::test::covering {
namespace {

using testing::AllOf;
using testing::HasSubstr;

Coverage covered(const std::string& text) {
  Graph parsed = graph(text);
  normalize(parsed);
  return coverage_of(parsed);
}

/// The node reads %f, which is dequantized from `input`. Its result %r is quantized to %y.
std::string group(const std::string& node, const std::string& input = "u8<0.5:3>[2,2]",
                  const std::string& outputs = "%y") {
  return "input %x: " + input + R"(
    input %plain: f32[2,2]
    input %scale: f32[]
    const %c: f32[2,2] = {1, 2, 3, 4}
    const %s: f32[] = {0.5}
    %f = dequantize(%x) opens_group=true
    %other = dequantize(%x, %s)
    %computed = dequantize(%x, %scale)
    %literal = dequantize(%x)
    %r = )" +
         node + " from \"layer\" Op\n%y: u8<0.25:0> = quantize(%r)\noutput " + outputs;
}

std::string reason(const std::string& text) {
  const Coverage coverage = covered(text);
  if (coverage.float_operators.size() != 1) return counted(coverage.float_operators.size(), "operator");
  EXPECT_EQ(coverage.float_operators[0].origin, (Origin{"layer", "Op"}));
  return coverage.float_operators[0].why.reason;
}

TEST(Coverage, ARecurrenceIsInIntegersIfItsWeightsAre) {
  const auto in_float = [](const std::string& weights) {
    return covered("input %x: f32[2,1,4]\nconst %w: " + weights +
                   "[4,1] = {1, 2, 3, 4}\n%y, %h, %c = recurrence(%x, %w)\noutput %y")
        .float_operators.size();
  };
  EXPECT_EQ(in_float("f32"), 1U);
  EXPECT_EQ(in_float("i8<0.5:0>"), 0U);
}

TEST(Coverage, NamesWhatKeepsEachOperatorInFloat) {
  EXPECT_EQ(reason(group("binary(%f, %other)")), "0 operators");
  EXPECT_THAT(reason(group("binary(%f, %plain)")), HasSubstr("an input is not quantized"));
  EXPECT_THAT(reason(group("binary(%f, %computed)")), HasSubstr("not a finite constant"));
  EXPECT_THAT(reason(group("softmax(%literal)")), HasSubstr("in order to compute in float"));
  EXPECT_THAT(reason(group("binary(%f, %other)", "u8<0.5:3>[2,2]", "%y, %r")),
              HasSubstr("also read as float"));
  EXPECT_THAT(reason(group("binary(%f, %c)")), HasSubstr("a constant operand is float"));
  EXPECT_THAT(reason(group("matmul(%f, %c)")), HasSubstr("the weights are float"));
  EXPECT_THAT(reason(group("softmax(%f)", "u8<axis=0 1 2>[2,2]")), HasSubstr("several scales"));
  EXPECT_THAT(reason(group("reduce(%f) function=max", "u8<-1:0>[2,2]")), HasSubstr("not positive"));
  EXPECT_THAT(reason(R"(
    input %a: u8<1:0>[2]
    input %b: u8<2:0>[2]
    %f = dequantize(%a) opens_group=true
    %g = dequantize(%b) opens_group=true
    %y = binary(%f, %g) function=less from "layer" Op
    output %y)"),
              HasSubstr("scales or zero points differ"));
  EXPECT_THAT(reason(group("binary(%f, %other) function=pow")), HasSubstr("no integer form"));
  EXPECT_THAT(reason(group("softmax(%plain)", "u8<1:0>[2,2]", "%r")), HasSubstr("none of its activations"));
  EXPECT_THAT(reason(R"(
    input %x: f32[2]
    %r = softmax(%x) from "layer" Op
    %y, %s, %z = dynamic_quantize(%r)
    output %y)"),
              HasSubstr("dynamic quantization"));
}

TEST(Coverage, WeighsOperatorsByTheirWork) {
  const std::string text = R"(
    %f = dequantize(%x) opens_group=true
    %p = matmul(%f, %f) from "product" MatMul
    %a = unary(%p) function=exp from "act" Mish
    %b = unary(%a) function=tanh from "act" Mish
    %y = flatten(%b) from "flat" Flatten
    output %y)";
  const Coverage coverage = covered("input %x: u8<0.5:3>[6,6]" + text);
  EXPECT_EQ(coverage.integer_share, 216.0 / (216 + 36 + 36));
  ASSERT_EQ(coverage.float_operators.size(), 1);
  EXPECT_EQ(coverage.float_operators[0].work, 72);
  EXPECT_THAT(
      to_text(coverage.float_operators, {}),
      AllOf(HasSubstr("1 operator in float"), HasSubstr("Mish 'act'"), HasSubstr("Remedy: quantize")));

  const Coverage open = covered("input %x: u8<0.5:3>[n,n]" + text);
  EXPECT_EQ(open.integer_share, std::nullopt);
  EXPECT_EQ(open.float_operators.size(), 1);
}

TEST(Coverage, StrictnessMakesAFloatOperatorAnError) {
  EXPECT_THAT(error_of([] { require_integers(covered(group("binary(%f, %other) function=pow"))); }),
              HasSubstr("node 'layer' (Op): no integer form"));
  EXPECT_EQ(error_of([] { require_integers(covered(group("binary(%f, %other)"))); }), "no error");
}

}  // namespace
}  // namespace rq::test::covering
