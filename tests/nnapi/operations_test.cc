// Each operation, in int8 at level 30 and in uint8 from its first level. Below level 30 a repair makes the
// uint8 form from the int8 one.
#include "nnapi/harness.h"

namespace rq::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;

struct OperationCase {
  const char* name;
  int level;
  /// As the mock logs them, with Q for the 8-bit type.
  std::string operations;
  /// It may read the input %x: i8<0.125:-3>[1,6,5,4].
  std::string text;
  double error = 1;
};

std::string with_type(std::string operations, const char* type) {
  for (size_t at = 0; (at = operations.find("/Q", at)) != std::string::npos;)
    operations.replace(++at, 1, type);
  return operations;
}

void expect_from_level(const OperationCase& each, const std::string& input = "i8<0.125:-3>[1,6,5,4]") {
  SCOPED_TRACE(each.name);
  const Graph graph = graph_of_y(rq::format("input %x: {}\n{}", input, each.text));
  for (const int level : std::set{each.level, std::max(each.level, 30)}) {
    const Offloaded taken = offload(graph, level);
    EXPECT_EQ(taken.reasons, "") << level;
    EXPECT_THAT(taken.models, ElementsAre(with_type(each.operations, level < 30 ? "u8" : "s8")));
    EXPECT_LE(taken.error, each.error) << level;
  }
  if (each.level == 27) return;
  const Offloaded below = offload(graph, std::min(each.level - 1, 31));
  EXPECT_THAT(below.rules, Contains("feature-level"));
  EXPECT_THAT(below.reasons, testing::HasSubstr(rq::format("needs NNAPI level {}", each.level)));
  EXPECT_LE(below.error, each.error);
}

std::string conv_case(const std::string& weights, const std::string& attributes, const char* op = "conv") {
  return rq::format(
      "const %w: {} = random\nconst %b: i32[4] = {{900, -700, 0, 55}}\n"
      "%y: i8<0.5:7> = {}(%x, %w, %b) {}",
      weights, op, attributes);
}

TEST(NnapiOperations, Convolutions) {
  const std::string per_channel = "i8<axis=0 0.004 0.008 0.012 0.002>";
  const std::string each = "multipliers=[0.001, 0.002, 0.003, 0.0005] ";
  const std::string one = "multipliers=[0.001] ";
  const OperationCase cases[] = {
      {"dense", 27, "CONV_2D/Q",
       conv_case("i8<0.004>[4,3,2,4]", one + "strides=[2,1] before=[1,0] after=[2,1]")},
      {"unsigned weights", 27, "CONV_2D/Q", conv_case("u8<0.004:120>[4,3,3,4]", one + "padding=same_lower")},
      {"4-bit weights", 27, "CONV_2D/Q", conv_case("i4<0.04:1>[4,1,1,4]", "multipliers=[0.01]")},
      {"ReLU6", 27, "CONV_2D/Q", conv_case("i8<0.004>[4,1,1,4]", one + "min=7 max=19")},
      {"any clamp", 29, "CONV_2D/Q MAXIMUM/Q MINIMUM/Q",
       conv_case("i8<0.004>[4,1,1,4]", one + "min=2 max=19")},
      {"dilated", 29, "CONV_2D/Q", conv_case("i8<0.004>[4,2,2,4]", one + "dilations=[3,2]")},
      {"fine result", 29, "CONV_2D/Q", conv_case("i4<4>[4,1,1,4]", "multipliers=[1]")},
      {"per channel", 29, "CONV_2D/Q/pc8", conv_case(per_channel + "[4,3,3,4]", each)},
      {"per channel, unsigned", 29, "CONV_2D/Q/pc8",
       conv_case("u8<axis=0 0.004:128 0.008:128 0.012:128 0.002:128>[4,3,3,4]", each)},
      {"depthwise", 27, "DEPTHWISE_CONV_2D/Q", conv_case("i8<0.004:5>[4,3,2,1]", one + "groups=4")},
      {"depthwise per channel", 29, "DEPTHWISE_CONV_2D/Q/pc8",
       conv_case(per_channel + "[4,3,2,1]", each + "groups=4")},
      {"depth multiplier", 27, "DEPTHWISE_CONV_2D/Q",
       "const %w: i8<0.004>[8,2,2,1] = random\n%y: i8<0.5:7> = conv(%x, %w) groups=4 " + one},
      {"grouped", 29, "GROUPED_CONV_2D/Q/pc8", conv_case(per_channel + "[4,3,2,2]", each + "groups=2")},
      {"transposed", 29, "TRANSPOSE_CONV_2D/Q/pc8",
       conv_case(per_channel + "[4,3,2,4]",
                 each + "strides=[2,3] before=[1,0] after=[1,0] output_padding=[1,0]", "conv_transpose")},
      {"channels first", 27, "CONV_2D/Q", conv_case("i8<0.004>[4,6,3,2]", one + "layout=channels_first")},
  };
  for (const OperationCase& each_case : cases) expect_from_level(each_case);
  expect_from_level(
      {"one axis", 27, "RESHAPE/Q CONV_2D/Q", conv_case("i8<0.004>[4,3,4]", one + "strides=[2]")},
      "i8<0.125:-3>[2,9,4]");
}

TEST(NnapiOperations, MatrixProducts) {
  const OperationCase cases[] = {
      {"rows", 27, "FULLY_CONNECTED/Q",
       conv_case("i8<0.004:2>[4,4]", "multipliers=[0.001] transposed_b=true", "matmul")},
      {"columns", 27, "FULLY_CONNECTED/Q",
       "const %w: i8<0.004>[4,7] = random\n%y: i8<0.5:7> = matmul(%x, %w) multipliers=[0.001] min=7"},
      {"computed", 1000006, "BATCH_MATMUL/Q",
       "input %z: i8<0.125:9>[1,6,3,4]\n%y: i8<2:0> = matmul(%x, %z) transposed_b=true "
       "multipliers=[0.0078125]"},
  };
  for (const OperationCase& each : cases) expect_from_level(each);
}

TEST(NnapiOperations, PoolsAndReductions) {
  const OperationCase cases[] = {
      {"max", 27, "MAX_POOL_2D/Q", "%y = max_pool(%x) kernel=[3,2] strides=[2,2] ceil=true min=-3", 0},
      {"average", 27, "AVERAGE_POOL_2D/Q", "%y = average_pool(%x) kernel=[2,3] padding=same_upper"},
      {"mean", 29, "MEAN/Q", "%y: i8<0.125:-3> = reduce(%x) function=mean axes=[1,-1] multipliers=[1]"},
      {"softmax", 27, "SOFTMAX/Q", "%y: i8<0.00390625:-128> = fixed_point_softmax(%x) multiplier=2097152"},
      {"inner softmax", 29, "SOFTMAX/Q",
       "%d = dequantize(%x) opens_group=true\n%s = softmax(%d) axis=1\n%y: i8<0.00390625:-128> = "
       "quantize(%s)"},
      {"softmax of several axes", 27, "RESHAPE/Q SOFTMAX/Q",
       "%d = dequantize(%x) opens_group=true\n%s = softmax(%d) axis=2 through_last=true beta=0.3\n"
       "%y: i8<0.00390625:-128> = quantize(%s)"},
  };
  for (const OperationCase& each : cases) expect_from_level(each);
}

std::string unit_of(const std::string& float_node, const char* result) {
  return rq::format("%d = dequantize(%x) opens_group=true\n%f = {}\n%y: i8<{}> = quantize(%f)", float_node,
                    result);
}

std::string binary_unit(const char* function, const char* result = "0.25:4") {
  return "input %z: i8<0.05:11>[5,1]\n%e = dequantize(%z) opens_group=true\n" +
         unit_of(rq::format("binary(%d, %e) function={}", function), result);
}

TEST(NnapiOperations, Elementwise) {
  const OperationCase cases[] = {
      {"add", 27, "ADD/Q", binary_unit("add")},
      {"sub", 29, "SUB/Q", binary_unit("sub")},
      {"mul", 27, "MUL/Q", binary_unit("mul")},
      {"prelu", 29, "PRELU/Q", binary_unit("prelu")},
      {"max", 29, "MAXIMUM/Q", "const %c: i8<0.125:-3>[4] = random\n%y = binary(%x, %c) function=max", 0},
      {"min", 29, "MINIMUM/Q", "const %c: i8<0.125:-3>[] = {9}\n%y = binary(%c, %x) function=min", 0},
      {"relu", 27, "RELU/Q", "%y = clip(%x) min=-3", 0},
      {"relu1", 27, "RELU1/Q", "%y = clip(%x) min=-11 max=5", 0},
      {"relu6", 27, "RELU6/Q", "%y = clip(%x) min=-3 max=45", 0},
      {"logistic", 27, "LOGISTIC/Q", unit_of("unary(%d) function=sigmoid", "0.00390625:-128")},
      {"tanh", 29, "TANH/Q", unit_of("unary(%d) function=tanh", "0.0078125:0")},
      {"hard swish", 30, "HARD_SWISH/Q", unit_of("unary(%d) function=hard_swish", "0.05:-120")},
      {"dequantize", 27, "DEQUANTIZE/Q", "%y = dequantize(%x)", 0},
  };
  for (const OperationCase& each : cases) expect_from_level(each);
}

TEST(NnapiOperations, Movement) {
  // A ReLU on each side keeps data movement away from the edges.
  const auto inside = [](const std::string& moves) {
    return "%r = clip(%x) min=-3\n" + moves + "\n%y = clip(%m) min=-3 max=45";
  };
  const OperationCase cases[] = {
      {"transpose", 28, "RELU/Q TRANSPOSE/Q RELU6/Q", inside("%m = transpose(%r) order=[2,0,3,1]"), 0},
      {"transpose of a unit axis", 27, "RELU/Q RELU6/Q", inside("%m = transpose(%r) order=[1,2,0,3]"), 0},
      {"channel shuffle", 28, "RELU/Q RESHAPE/Q TRANSPOSE/Q RELU6/Q",
       inside("%s = reshape(%r) shape=[1,3,2,5,4]\n%m = transpose(%s) order=[0,2,1,3,4]"), 0},
      {"depth to space", 27, "RELU/Q DEPTH_TO_SPACE/Q RELU6/Q",
       inside("%s = reshape(%r) shape=[1,6,5,2,2,1]\n%m = transpose(%s) order=[0,1,3,2,4,5]"), 0},
      {"space to depth", 27, "RELU/Q RESHAPE/Q SPACE_TO_DEPTH/Q RELU6/Q",
       inside("%s = reshape(%r) shape=[1,1,2,3,2,10]\n%m = transpose(%s) order=[0,1,3,2,4,5]"), 0},
      {"concat", 27, "CONCATENATION/Q",
       "const %c: i8<0.125:-3>[1,6,2,4] = random\n%y = concat(%x, %c, %x) axis=-2", 0},
      {"pad", 29, "PAD/Q", "%y = pad(%x) pads=[1,2,0,3] axes=[1,3]", 0},
      {"pad with a value", 29, "PAD_V2/Q", "const %v: i8[] = {-77}\n%y = pad(%x, %v) pads=[1,2] axes=[2]", 0},
      {"backward slice", 28, "STRIDED_SLICE/Q",
       "%y = slice(%x) starts=[4,1] ends=[-99,5] steps=[-2,3] axes=[1,2]", 0},
      {"gather", 28, "STRIDED_SLICE/Q", "const %i: i64[3] = {1, 3, -1}\n%y = gather(%x, %i) axis=1", 0},
  };
  for (const OperationCase& each : cases) expect_from_level(each);
  expect_from_level({"pad with 0", 29, "PAD/Q", "%y = pad(%x) pads=[1,2] axes=[0]", 0}, "i8<0.5:-128>[3]");
  for (const char* cells_last : {"false", "true"}) {
    const std::string attributes = rq::format("(%x) size=2 cells_last={}", cells_last);
    const std::string reshaped = *cells_last == 't' ? "RESHAPE/Q " : "";
    expect_from_level({"blocks", 29, reshaped + "DEPTH_TO_SPACE/Q", "%y = depth_to_space" + attributes, 0},
                      "i8<0.5:1>[2,12,2,4]");
    expect_from_level({"blocks", 29, reshaped + "SPACE_TO_DEPTH/Q", "%y = space_to_depth" + attributes, 0},
                      "i8<0.5:1>[2,12,2,4]");
  }
}

TEST(NnapiOperations, SlicesUseTheSimplestOperationOfTheLevel) {
  const Graph graph = graph_with_weights(R"(
      input %x: u8<0.5:3>[2,6,3]
      %a, %b = split(%x) axis=1
      %c, %d = split(%x) axis=2 sizes=[1,2]
      output %b
      output %c
      output %d)");
  const Offloaded later = offload(graph, 29);
  EXPECT_THAT(later.models, ElementsAre("SPLIT/u8 SLICE/u8 SLICE/u8"));
  const Offloaded earlier = offload(graph, 28);
  EXPECT_THAT(earlier.models,
              ElementsAre("STRIDED_SLICE/u8 STRIDED_SLICE/u8 STRIDED_SLICE/u8 STRIDED_SLICE/u8"));
  EXPECT_EQ(later.error + earlier.error, 0);
}

TEST(NnapiOperations, Floats) {
  const OperationCase cases[] = {
      {"conv", 27, "CONV_2D/f32", "const %w: f32[3,2,2,4] = random\n%y = conv(%x, %w) min=0"},
      {"matmul", 27, "FULLY_CONNECTED/f32",
       "const %w: f32[4,3] = random\nconst %b: f32[3] = random\n%y = matmul(%x, %w, %b)"},
      {"sub", 28, "SUB/f32", "const %c: f32[4] = random\n%y = binary(%c, %x) function=sub"},
      {"tanh", 27, "TANH/f32", "%y = unary(%x) function=tanh"},
      {"clip", 29, "MAXIMUM/f32 MINIMUM/f32", "%y = clip(%x) min=-0.5 max=2"},
      {"mean", 28, "MEAN/f32", "%y = reduce(%x) function=mean"},
      {"softmax", 27, "SOFTMAX/f32", "%y = softmax(%x) beta=0.5"},
      {"pad", 29, "PAD_V2/f32", "const %v: f32[] = {1.5}\n%y = pad(%x, %v) pads=[1,2] axes=[2]"},
      {"quantize", 29, "QUANTIZE/f32", "%y: u8<0.02:100> = quantize(%x)"},
  };
  for (const OperationCase& each : cases) expect_from_level(each, "f32[1,6,5,4]");
}

TEST(NnapiOperations, AxesMergeToFitInFour) {
  const OperationCase cases[] = {
      {"add", 27, "RESHAPE/f32 ADD/f32", "const %c: f32[3,1,1] = random\n%y = binary(%x, %c)"},
      {"concat", 27, "RESHAPE/f32 RESHAPE/f32 CONCATENATION/f32", "%y = concat(%x, %x) axis=2"},
      {"mean", 28, "RESHAPE/f32 MEAN/f32", "%y = reduce(%x) function=mean axes=[1,2,4]"},
      {"pad", 28, "RESHAPE/f32 PAD/f32", "%y = pad(%x) pads=[1,2] axes=[2]"},
      {"slice", 28, "RESHAPE/f32 STRIDED_SLICE/f32", "%y = slice(%x) starts=[0] ends=[3] steps=[2] axes=[2]"},
      {"softmax", 29, "RESHAPE/f32 SOFTMAX/f32", "%y = softmax(%x) axis=2"},
  };
  for (const OperationCase& each : cases) expect_from_level(each, "f32[2,2,3,2,3]");
  expect_from_level({"scalar", 27, "MUL/f32", "%y = binary(%x, %x) function=mul"}, "f32[]");
}

TEST(NnapiOperations, WhatNnapiWouldComputeOtherwiseIsRefused) {
  const std::pair<const char*, std::string> cases[] = {
      {"derived-arithmetic", conv_case("i8<0.004>[4,1,1,4]", "multipliers=[0.00101]")},
      {"derived-arithmetic", "%y: i8<0.5:0> = quantized_mul(%x, %x) multipliers=[0.03]"},
      {"derived-arithmetic",
       "%y: i8<0.5:0> = quantized_add(%x, %x) lhs.multipliers=[1] rhs.multipliers=[2] multipliers=[0.25]"},
      {"derived-arithmetic", "%y: i8<0.5:0> = requantize(%x) multipliers=[0.5]"},
      {"padding", conv_case("i8<0.004>[4,1,1,4]", "multipliers=[0.001] before=[1,0]")},
      {"dilation", "%y = max_pool(%x) kernel=[2,2] dilations=[2,1]"},
      {"dilation", conv_case("i8<0.004>[4,2,2,2]", "multipliers=[0.001] groups=2 dilations=[2,2]")},
      {"transposed-convolution",
       conv_case("i8<0.004>[4,2,2,4]", "multipliers=[0.001] strides=[2,2] output_padding=[1,1]",
                 "conv_transpose")},
      {"symmetric-weights",
       conv_case("i8<axis=0 0.004:90 0.004:-90 0.004 0.004>[4,3,3,4]", "multipliers=[0.001]")},
      {"sum-range",
       "const %w: i8<0.004>[1,1,1,4] = {100}\nconst %b: i32[1] = {2147483000}\n"
       "%y: i8<0.5:7> = conv(%x, %w, %b) multipliers=[0.001]"},
      {"constant-operand", "input %w: i8<0.004>[1,1,1,4]\n%y: i8<0.5:7> = conv(%x, %w) multipliers=[0.001]"},
      {"constant-operand", "input %v: i8[]\n%y = pad(%x, %v) pads=[1,2] axes=[2]"},
      {"quantized-result", "const %w: i8<0.004>[4,3] = random\n%y = matmul(%x, %w)"},
      {"mul-scale", "%y: i8<0.015625:0> = quantized_mul(%x, %x) multipliers=[1]"},
      {"activation", unit_of("unary(%d) function=sin", "0.01:0")},
      {"element-type", "%y: i16<0.125:0> = requantize(%x) multipliers=[1]"},
      {"positive-scale", "%y: i8<-0.125:0> = requantize(%x) multipliers=[-1]"},
      {"tensor-size", "%y = slice(%x) starts=[0] ends=[0]"},
      {"pad-form", "%y = pad(%x) pads=[1,2] axes=[2] mode=reflect"},
      {"operator", "%y = arg_extreme(%x) axis=1"},
      {"operator", "const %i: i64[3] = {1, 3, 4}\n%y = gather(%x, %i) axis=1"},
  };
  for (const auto& [rule, text] : cases) {
    SCOPED_TRACE(text);
    const Offloaded refused = offload(graph_of_y("input %x: i8<0.125:-3>[1,6,5,4]\n" + text), 31);
    EXPECT_THAT(refused.rules, ElementsAre(rule));
    EXPECT_THAT(refused.models, IsEmpty());
    EXPECT_EQ(refused.error, 0);
  }
}

}  // namespace
}  // namespace rq::test
