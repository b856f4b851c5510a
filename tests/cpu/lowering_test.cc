// Checks each rewrite twice: for the list of kernels that it leads to, and for its results.
#include "cpu/harness.h"
#include "ops/math/binary.h"
#include "ops/math/unary.h"
#include "ops/tensor/gather.h"

namespace rq::test {
namespace {

using testing::Contains;
using testing::ElementsAre;

constexpr std::string_view first_layer = R"(
  input %x: i8<0.1:-5>[1,6,8,8]
  const %w: i8[6,6,1,1] = {1, -2, 3, 0, 9, 1, 4, 4, -8, 2, 0, 1, 7, 1, 1, -9, 3, 2, 0, 0, 5, 5, -6, 1, 2, 8, -3, 1, 1, 1, -7, 2, 6, 0, 3, 4}
  %a: i8<0.2:3> = conv(%x, %w) layout=channels_first multipliers=[0.06]
)";

KernelNames after_first_layer(std::string_view rest) {
  return expect_same_as_reference(std::string(first_layer).append(rest));
}

TEST(Lowering, LayoutAndSignChangeOnlyAtTheEnds) {
  EXPECT_THAT(after_first_layer(R"(
    const %gain: i8<0.1:0>[6,1,1] = {1, 20, 30, 40, 50, 60}
    %squeezed: i8<0.1:0> = reduce(%a) function=mean axes=[0, 1] all_but=true keep_axes=true multipliers=[4]
    %excited: i8<0.2:3> = quantized_mul(%a, %squeezed) multipliers=[0.02]
    %scaled: i8<0.2:3> = quantized_mul(%excited, %gain) multipliers=[0.02]
    %pooled = max_pool(%scaled) layout=channels_first kernel=[2, 2] strides=[2, 2]
    %grown = resize(%pooled) scales=[1, 1, 2, 2]
    %joined = concat(%grown, %a) axis=1
    %half = slice(%joined) starts=[3] ends=[9] axes=[1]
    %y: i8<0.2:3> = conv(%half, %w) layout=channels_first multipliers=[0.06]
    output %y)"),
              ElementsAre("flip and clamp", "copy", "gemm", "byte sum", "mul", "mul", "max pool",
                          "nearest resize", "concat", "copy", "gemm", "copy", "flip and clamp"));
}

TEST(Lowering, UnfoldedWeightsThatDifferOnlyInScaleArePackedApart) {
  EXPECT_THAT(expect_same_as_reference(R"(
    input %x: f32[3,2]
    const %fine: i8<0.1:0>[2,2] = {1, 2, 3, 4}
    const %coarse: i8<0.7:0>[2,2] = {1, 2, 3, 4}
    %first = dequantize(%fine)
    %second = dequantize(%coarse)
    %hidden = matmul(%x, %first) transposed_b=true
    %y = matmul(%hidden, %second) transposed_b=true
    output %y)"),
              ElementsAre("float gemm", "float gemm"));
}

TEST(Lowering, HybridProductsMultiplyBytes) {
  const auto kernels_for = [](std::string_view x, std::string_view zero_points, std::string_view product) {
    return expect_same_as_reference(rq::format(R"(
      input %x: i8<1:0>{}
      input %z: i8<1:0>{}
      const %filters: i8<0.5:0>[2,2,1,3] = {{1, -2, 127, 0, 9, 1, 4, -128, -8, 2, 0, 1}}
      const %matrix: i8<0.5:3>[4,3] = {{1, -2, 127, 0, 9, 1, 4, -120, -8, 2, 0, 1}}
      %wide_x = cast(%x) to=i16
      %wide_z = cast(%z) to=i16
      %centred = binary(%wide_x, %wide_z) function=sub
      %y: i32 = {}
      output %y)",
                                               x, zero_points, product));
  };
  constexpr std::string_view matmul = "matmul(%centred, %matrix) transposed_b=true";
  constexpr std::string_view conv = "conv(%centred, %filters) before=[1, 0] after=[1, 0]";
  EXPECT_THAT(kernels_for("[1,3]", "[1,1]", matmul), Contains("gemm"));
  EXPECT_THAT(kernels_for("[2,5,3]", "[2,5,1]", matmul), Contains("gemm"));
  EXPECT_THAT(kernels_for("[1,4,5,3]", "[1,1,1,1]", conv), Contains("gemm"));
  // The padding of each item would be another value.
  EXPECT_THAT(kernels_for("[2,4,5,3]", "[2,1,1,1]", conv), Contains("wide gemm"));
}

TEST(Lowering, AResizeBeforeAConvolutionTakesItsLayout) {
  const Graph rewritten = lowered(graph(R"(
    input %x: f32[1,6,4,4]
    const %w: f32[2,6,1,1] = {1}
    %grown = resize(%x) mode=linear scales=[1, 1, 4, 4]
    %y = conv(%grown, %w) layout=channels_first
    output %y)"));
  const Node& resize = rewritten[rewritten.nodes()[1]];
  EXPECT_EQ(resize.op.name(), "resize");
  EXPECT_EQ(rewritten.type(resize.result()).extents(), (Extents{1, 16, 16, 6}));
}

TEST(Lowering, AResizeThatChangesNothingCopies) {
  EXPECT_THAT(expect_same_as_reference(R"(
    input %x: f32[1,6,4,4]
    %y = resize(%x) mode=linear sizes=[1, 6, 4, 4]
    output %y)"),
              ElementsAre("nearest resize"));
}

TEST(Lowering, AChannelShuffleIsOneCopy) {
  const Graph rewritten = lowered(graph(std::string(first_layer) + R"(
    const %odd: i64[] = {1}
    %pairs = reshape(%a) shape=[3, 2, 64]
    %swapped = transpose(%pairs) order=[1, 0, 2]
    %halves = reshape(%swapped) shape=[2, 1, 3, 8, 8]
    %half = gather(%halves, %odd)
    %y = max_pool(%half) layout=channels_first kernel=[2, 2]
    output %y)"));
  const Node& pool = rewritten[*(rewritten.nodes().end() - 3)];
  ASSERT_EQ(pool.op.name(), "max_pool");
  const Node& shuffle = *rewritten.producer(pool.operands[0]);
  EXPECT_THAT(shuffle.op.set_attributes(),
              testing::IsSupersetOf({Attribute{"offset", {"1"}}, Attribute{"strides", {"2"}, true}}));
  EXPECT_EQ(rewritten.producer(shuffle.operands[0])->op.name(), "conv");
}

TEST(Lowering, AChannelShuffleBeforeATableIsStillOneCopy) {
  EXPECT_THAT(
      after_first_layer(R"(
    const %odd: i64[] = {1}
    %pairs = reshape(%a) shape=[3, 2, 64]
    %swapped = transpose(%pairs) order=[1, 0, 2]
    %halves = reshape(%swapped) shape=[2, 1, 3, 8, 8]
    %half = gather(%halves, %odd)
    %rescaled: i8<0.3:1> = requantize(%half) multipliers=[0.66]
    %y = max_pool(%rescaled) layout=channels_first kernel=[2, 2]
    output %y)"),
      ElementsAre("flip and clamp", "copy", "gemm", "copy", "lookup", "max pool", "copy", "flip and clamp"));
}

TEST(Lowering, AnOriginBesideAMultiplierSurvivesAChangeOfSign) {
  constexpr std::array<std::array<const char*, 3>, 3> cases = {
      {{"i4", "i8", "0"}, {"u8", "i8", "200"}, {"i8", "u8", "-100"}}};
  for (const auto& [from, to, origin] : cases) {
    for (const char* node : {"resize(%x) mode=linear_fixed axes=[1, 2] sizes=[5, 7] multipliers=[1e-6]",
                             "average_pool(%x) kernel=[2, 2] multipliers=[1.5]"}) {
      expect_same_as_reference(rq::format(
          "input %x: {}<0.5:1>[1,4,4,3]\n%y: {}<0.4:2> = {} origin={}\noutput %y", from, to, node, origin));
    }
  }
}

TEST(Lowering, AFloatSumKeepsItsOrder) {
  after_first_layer(R"(
    %real = dequantize(%a)
    %y = reduce(%real) function=mean axes=[2, 3] keep_axes=true
    output %y)");
}

TEST(Lowering, ExtremesOverChannelsKeepTheLayout) {
  EXPECT_THAT(after_first_layer(R"(
    %real = dequantize(%a)
    %largest = reduce(%real) function=max axes=[1]
    %class = arg_extreme(%a) axis=1
    output %largest, %class)"),
              testing::UnorderedElementsAre("flip and clamp", "copy", "gemm", "+", "dequantize",
                                            "float extreme", "arg max"));
}

TEST(Lowering, ATransposeOfThreeAxesMovesOnlyTowardAConvolution) {
  const auto ending_with = [](std::string_view last) {
    return expect_same_as_reference(rq::format(R"(
      input %x: f32[1,4,9]
      const %w: f32[2,9,1] = {{0.5}}
      %t = transpose(%x) order=[0, 2, 1]
      %a = unary(%t) function=tanh
      %y = {}
      output %y)",
                                               last));
  };
  EXPECT_THAT(ending_with("softmax(%a)"), ElementsAre("copy", "float tanh", "float softmax"));
  EXPECT_THAT(ending_with("conv(%a, %w) layout=channels_first"),
              ElementsAre("float tanh", "float gemm", "copy"));
}

TEST(Lowering, DynamicParametersHaveNoLayout) {
  EXPECT_THAT(after_first_layer(R"(
    %real = dequantize(%a)
    %q, %scale, %zero = dynamic_quantize(%real)
    output %q, %scale, %zero)"),
              testing::Contains("dynamic quantize"));
}

TEST(Lowering, APadFoldsIntoItsConvolutionOnlyWithTheZeroPoint) {
  const auto with_fill = [](int fill) {
    return expect_same_as_reference(rq::format(R"(
      input %x: u8<1:7>[1,5,5,2]
      const %fill: u8<1:7>[] = {{{}}}
      const %w: i8[3,3,3,2] = {{2}}
      %padded = pad(%x, %fill) pads=[0, 1, 2, 0, 0, 0, 1, 0]
      %y: u8<1:0> = conv(%padded, %w) padding=same_upper strides=[2, 2] multipliers=[0.02]
      output %y)",
                                               fill));
  };
  EXPECT_THAT(with_fill(7), ElementsAre("gemm"));
  EXPECT_THAT(with_fill(0), ElementsAre("pad", "gemm"));
}

TEST(Lowering, AChangeOfSignInTheModelCancels) {
  EXPECT_THAT(expect_same_as_reference(R"(
    input %x: u8<0.5:128>[1,4,4,3]
    %signed: i8<0.5:0> = requantize(%x) multipliers=[1]
    %pooled = average_pool(%signed) kernel=[2, 1]
    %y: u8<0.5:128> = requantize(%pooled) multipliers=[1]
    output %y)"),
              ElementsAre("average pool"));
}

TEST(Lowering, AChainOfByteFunctionsIsOneTable) {
  EXPECT_THAT(expect_same_as_reference(R"(
    input %x: u8<0.5:100>[300]
    const %factor: u8<0.1:0>[1] = {37}
    %scaled: i8<0.5:0> = quantized_mul(%x, %factor) multipliers=[0.03]
    %clipped = clip(%scaled) min=-20
    %y: u8<0.1:9> = requantize(%clipped) multipliers=[1.7]
    output %y)"),
              ElementsAre("lookup"));
}

TEST(Lowering, AFunctionOfTwoTablesOfOneTensorIsOneTable) {
  const auto gated_by = [](std::string_view source) {
    return expect_same_as_reference(rq::format(R"(
      input %x: i8<0.5:10>[300]
      input %other: i8<0.5:10>[300]
      const %three: i8<0.1:0>[] = {{30}}
      %raised: i8<0.5:-20> = quantized_mul(%{}, %three) multipliers=[0.04]
      %gate = clip(%raised) min=-20 max=40
      %y: i8<0.5:0> = quantized_mul(%x, %gate) multipliers=[0.02]
      output %y)",
                                               source));
  };
  EXPECT_THAT(gated_by("x"), ElementsAre("lookup"));
  EXPECT_THAT(gated_by("other"), testing::Contains("mul"));
}

TEST(Lowering, AChangeOfScaleDoesNotHideATablesArgument) {
  EXPECT_THAT(expect_same_as_reference(R"(
    input %x: i8<0.5:10>[300]
    %sixth: i8<0.083:10> = reinterpret(%x)
    %gate = clip(%sixth) min=-20 max=40
    %y: i8<0.5:0> = quantized_mul(%x, %gate) multipliers=[0.02]
    output %y)"),
              ElementsAre("lookup"));
}

TEST(Lowering, AGatherAtRaisedBytesIsATable) {
  const auto gathered = [](DType dtype, int32_t origin) {
    Sketch s(1);
    const ValueId wide = s.add(ops::Cast{DType::i32}, {s.input({dtype}, {3, 200})});
    const ValueId indices =
        origin == 0 ? wide : s.add(ops::Binary{}, {wide, s.constant(Tensor::scalar(origin))});
    s.graph().add_output("y", s.add(ops::Gather{}, {s.constant(s.noise(s.byte_encoding(), {256})), indices}));
    s.graph().prune_and_sort();
    return expect_same_as_reference(s.graph(), s.inputs());
  };
  EXPECT_THAT(gathered(DType::i8, 128), ElementsAre("lookup"));
  EXPECT_THAT(gathered(DType::u8, 0), ElementsAre("lookup"));
  // Negative indices count from the end, so these are other functions.
  EXPECT_THAT(gathered(DType::i8, 0), testing::Contains("gather"));
  EXPECT_THAT(gathered(DType::i8, 127), testing::Contains("gather"));
}

TEST(Lowering, SumsWithAScaleForEachChannelAreDequantizedByAProduct) {
  EXPECT_THAT(expect_same_as_reference(R"(
    input %x: i32<axis=1 0.1:0 0.02:0 3:0>[2,3,17]
    %y = dequantize(%x)
    output %y)"),
              ElementsAre("float chain"));
}

}  // namespace
}  // namespace rq::test
