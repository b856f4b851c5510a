// Float kernels give exactly the reference kernels' bytes.
#include <cmath>

#include "base/integers.h"
#include "cpu/harness.h"
#include "ops/math/binary.h"
#include "ops/math/elementary.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/math/unary.h"
#include "ops/nn/fixed_point_softmax.h"
#include "ops/nn/matmul.h"
#include "ops/quant/quantize.h"
#include "ops/quant/table_softmax.h"
#include "passes/normalize.h"

namespace rq::test {
namespace {

using testing::Contains;
using testing::ElementsAre;

ValueId awkward_floats(Sketch& s, const Extents& extents) {
  std::vector<float> values(extents.product());
  for (float& value : values) {
    value = s.one_in(8) ? s.pick({0.0F, -0.0F, NAN, INFINITY, -INFINITY, 1e-40F, 2.5F, 3e38F})
                        : static_cast<float>(s.real(-1, 1) * std::exp2(s.real(-8, 8)));
  }
  return s.input(Tensor::of(values, extents));
}

TEST(CpuFloats, EveryUnaryFunctionMatchesTheReference) {
  for (uint8_t function = 0; function < static_cast<uint8_t>(ops::UnaryFunction::logical_not); ++function) {
    Sketch s(function);
    s.graph().add_output("y", s.add(ops::Unary{static_cast<ops::UnaryFunction>(function), 0.2F, 0.5F},
                                    {awkward_floats(s, {1003})}));
    s.graph().add_output("clipped", s.add(ops::Clip{{-1, 6}}, {s.graph().inputs()[0].value}));
    EXPECT_THAT(expect_same_as_reference(s.graph(), s.inputs()), Contains("float clip"));
  }
}

TEST(CpuFloats, InverseAndHyperbolicFunctionsMatchTheReference) {
  for (uint8_t function = 0; function <= static_cast<uint8_t>(ops::ElementaryFunction::atanh); ++function) {
    Sketch s(function);
    s.graph().add_output("y", s.add(ops::Elementary{static_cast<ops::ElementaryFunction>(function)},
                                    {awkward_floats(s, {1003})}));
    EXPECT_THAT(expect_same_as_reference(s.graph(), s.inputs()), ElementsAre("float elementary"));
  }
}

TEST(CpuFloats, ProductsKeepTheReferenceOrder) {
  check_random_graphs(30, {"float product"}, [](Sketch& s) {
    return s.add(ops::Reduce{.function = ops::Reduction::product, .axes = {s.between(0, 2)}},
                 {s.input({DType::f32}, {s.between(2, 40), s.between(2, 40), s.between(2, 40)})});
  });
}

TEST(CpuFloats, ArgExtremesOfLongRowsTreatNaNsAndZerosAsTheReferenceDoes) {
  check_random_graphs(60, {"arg max"}, [](Sketch& s) {
    const Extents extents = {s.between(1, 30), s.between(1, 150)};
    std::vector<float> values(extents.product());
    for (float& value : values) value = s.pick({0.0F, -0.0F, NAN, -1.0F, -INFINITY});
    return s.add(ops::ArgExtreme{.axis = 1, .smallest = s.one_in(2)},
                 {s.one_in(2) ? s.input(Tensor::of(values, extents)) : awkward_floats(s, extents)});
  });
}

TEST(CpuFloats, ConstantPowersMatchTheReference) {
  check_random_graphs(30, {"float power"}, [](Sketch& s) {
    const float exponent = s.pick({2.0F, 3.0F, 0.75F, -0.5F, 5.0F, 0.0F, -80.0F});
    return s.add(ops::Binary{ops::BinaryFunction::pow},
                 {awkward_floats(s, {203}), s.constant(Tensor::scalar(exponent))});
  });
}

TEST(CpuFloats, ComputedPowersMatchTheReference) {
  check_random_graphs(20, {"float power"}, [](Sketch& s) {
    const ValueId exponents = awkward_floats(s, {s.pick({1, 203})});
    return s.add(ops::Binary{ops::BinaryFunction::pow},
                 {awkward_floats(s, {3, 203}),
                  s.one_in(2) ? exponents : s.add(ops::Unary{ops::UnaryFunction::round}, {exponents})});
  });
}

TEST(CpuFloats, HalvesAndIntegersAreCastThroughFloat) {
  check_random_graphs(30, {"cast", "widen halves", "round to halves"}, [](Sketch& s) {
    const DType half = s.pick({DType::f16, DType::bf16});
    if (s.one_in(2))
      return s.add(ops::Cast{half}, {s.input({s.pick({DType::boolean, DType::i8, DType::u16})}, {203})});
    return s.add(ops::Cast{s.pick({DType::u8, DType::i32, DType::i64})}, {s.input({half}, {203})});
  });
}

TEST(CpuFloats, BinaryFunctionsBroadcastLikeTheReference) {
  using enum ops::BinaryFunction;
  check_random_graphs(150, {"float add", "float div", "float min", "float prelu"}, [](Sketch& s) {
    const Extents full = s.one_in(6) ? Extents{2, s.between(130, 300), s.between(2, 24)}
                                     : Extents{s.between(1, 3), s.between(1, 9), s.between(1, 40)};
    const auto operand = [&] {
      Extents extents = full;
      for (int64_t& extent : extents) extent = s.one_in(4) ? 1 : extent;
      return awkward_floats(s, extents);
    };
    return s.add(ops::Binary{s.pick({add, sub, mul, div, min, max, prelu})}, {operand(), operand()});
  });
}

TEST(CpuFloats, SumsKeepTheReferenceOrder) {
  check_random_graphs(80, {"float sum"}, [](Sketch& s) {
    const ops::Reduce reduce{.function = s.pick({ops::Reduction::sum, ops::Reduction::mean}),
                             .axes = s.pick<Axes>({{-1}, {1}, {1, 2}, {0, 1}})};
    return s.add(
        reduce,
        {s.input({DType::f32}, {s.between(1, 4), s.between(1, 20), s.pick<int64_t>({1, s.between(1, 70)})})});
  });
}

TEST(CpuFloats, ExtremesKeepNaNsAndTheSignOfZero) {
  check_random_graphs(120, {"float extreme", "arg max"}, [](Sketch& s) {
    const Extents extents = {s.between(1, 4), s.between(1, 6), s.pick<int64_t>({1, 3, s.between(1, 40)})};
    std::vector<float> values(extents.product());
    const float other = s.pick({-1.0F, 1.0F});
    for (float& value : values) value = s.pick({0.0F, -0.0F, other});
    const ValueId x = s.one_in(3)   ? s.input(Tensor::of(values, extents))
                      : s.one_in(2) ? awkward_floats(s, extents)
                                    : s.input({DType::f32}, extents);
    if (s.one_in(3)) return s.add(ops::ArgExtreme{.axis = s.between(0, 2), .smallest = s.one_in(2)}, {x});
    return s.add(ops::Reduce{.function = s.pick({ops::Reduction::max, ops::Reduction::min}),
                             .axes = s.pick<Axes>({{-1}, {1}, {1, 2}, {0, 1}})},
                 {x});
  });
}

TEST(CpuFloats, ComparisonsMatchTheReference) {
  using enum ops::BinaryFunction;
  check_random_graphs(40, {"float compare"}, [](Sketch& s) {
    const int64_t columns = s.between(1, 200);
    const ValueId a = awkward_floats(s, {s.between(1, 9), columns});
    return s.add(ops::Binary{s.pick({equal, not_equal, less, less_equal, greater, greater_equal})},
                 {a, s.one_in(4) ? a : awkward_floats(s, {s.pick<int64_t>({1, columns})})});
  });
}

Extents softmax_extents(Sketch& s) {
  return {s.between(1, 30), s.pick<int64_t>({2, s.between(1, 20), s.between(1, 400)})};
}

TEST(CpuSoftmax, FloatMatchesTheReference) {
  check_random_graphs(60, {"float softmax", "log softmax"}, [](Sketch& s) {
    ops::Softmax softmax{.axis = s.pick({-1, -1, 0}), .beta = s.pick({1.0F, 0.3F})};
    softmax.logarithm = s.one_in(2);
    return s.add(softmax, {s.one_in(4) ? awkward_floats(s, softmax_extents(s))
                                       : s.input({DType::f32}, softmax_extents(s))});
  });
}

TEST(CpuSoftmax, TableMatchesTheReference) {
  check_random_graphs(40, {"table softmax"}, [](Sketch& s) {
    std::vector<int32_t> table(256);
    const double scale = s.real(0.001, 0.2);
    for (size_t i = 0; i < table.size(); ++i)
      table[i] = static_cast<int32_t>(0x1p30 * std::exp(-scale * static_cast<double>(i)));
    const Type result = s.byte_encoding();
    return s.add(ops::TableSoftmax{.axis = s.pick({-1, -1, 0}),
                                   .multiplier = s.pick({255.0F, 4000.0F, 1e30F}),
                                   .clamp = s.clamp(result)},
                 {s.input(s.byte_encoding(), softmax_extents(s)), s.constant(Tensor::list(table))}, result);
  });
}

TEST(CpuSoftmax, FixedPointMatchesTheReference) {
  check_random_graphs(40, {"fixed-point softmax"}, [](Sketch& s) {
    return s.add(ops::FixedPointSoftmax{Multiplier::fixed_point(s.real(0.01, 0.4) * 0x1p26)},
                 {s.input(s.byte_encoding(), softmax_extents(s))},
                 s.one_in(3) ? Type{DType::i16, {}, Quantization::per_tensor(0x1p-16F, INT16_MIN)}
                             : s.byte_encoding());
  });
}

TEST(CpuComposites, LayerNormMatchesItsBody) {
  for (const int columns : {1, 13, 16, 75}) {
    EXPECT_THAT(expect_same_as_reference(rq::format(R"(
      input %x: f32[2,5,{0}]
      const %epsilon: f32[] = {{1e-5}}
      const %scale: f32[{0}] = {{1.7}}
      %mean = reduce(%x) function=mean axes=[-1] keep_axes=true
      %d = binary(%x, %mean) function=sub
      %square = binary(%d, %d) function=mul
      %variance = reduce(%square) function=mean axes=[-1] keep_axes=true
      %raised = binary(%variance, %epsilon) function=add
      %deviation = unary(%raised) function=sqrt
      %normal = binary(%d, %deviation) function=div
      %y = binary(%normal, %scale) function=mul
      output %y)",
                                                    columns)),
                ElementsAre("layer norm"));
  }
}

TEST(CpuComposites, ActivationsMatchTheirBodies) {
  EXPECT_THAT(expect_same_as_reference(R"(
    input %x: f32[301]
    const %three: f32[] = {3}
    const %six: f32[] = {6}
    %raised = binary(%x, %three) function=add
    %gate = clip(%raised) min=0 max=6
    %gated = binary(%x, %gate) function=mul
    %y = binary(%gated, %six) function=div
    output %y)"),
              ElementsAre("float chain"));
  EXPECT_THAT(expect_same_as_reference(R"(
    input %x: f32[301]
    const %cubic: f32[] = {0.044715}
    const %slope: f32[] = {0.7978846}
    const %one: f32[] = {1}
    const %half: f32[] = {0.5}
    %square = binary(%x, %x) function=mul
    %cube = binary(%x, %square) function=mul
    %term = binary(%cube, %cubic) function=mul
    %sum = binary(%x, %term) function=add
    %scaled = binary(%sum, %slope) function=mul
    %tanh = unary(%scaled) function=tanh
    %gate = binary(%tanh, %one) function=add
    %halved = binary(%x, %half) function=mul
    %y = binary(%halved, %gate) function=mul
    output %y)"),
              ElementsAre("tanh gelu"));
}

TEST(CpuComposites, DynamicMatMulMatchesItsBody) {
  EXPECT_THAT(expect_same_as_reference(R"(
    input %x: f32[2,7,3]
    const %w: i8[3,10] = {127, 127, -128, 5, 0, 9, -77, 1, 2, 3, 127, 100, -128, 4, 0, 8, 66, 1, 2, 3, 9, 8, 7, 6, 0, 4, 3, 2, 1, 0}
    const %w_zero: i8[] = {-3}
    const %w_scale: f32[10] = {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.1}
    const %bias: f32[10] = {1, -2, 3, -4, 5, -6, 7, -8, 9, 0}
    %q, %scale, %zero = dynamic_quantize(%x)
    %sums = matmul(%q, %w, _, %zero, %w_zero)
    %real = cast(%sums) to=f32
    %scales = binary(%scale, %w_scale) function=mul
    %scaled = binary(%real, %scales) function=mul
    %y = binary(%scaled, %bias) function=add
    output %y)"),
              ElementsAre("dynamic quantize", "gemm"));
}

TEST(CpuComposites, WeightOnlyMatMulMatchesTheDequantizedProduct) {
  check_random_graphs(80, {"weight-only gemm"}, [](Sketch& s) {
    const bool transposed = s.one_in(2);
    const auto depth = s.pick<int64_t>({2 * s.between(1, 40), s.between(1, 40), 700});
    const int64_t columns = s.between(2, depth > 100 ? 140 : 70);
    const auto block = s.pick<int64_t>({0, 0, 16, 32, s.between(1, 9)});
    const DType dtype = s.pick({DType::u4, DType::i4, DType::u8, DType::i8});
    std::vector<float> scales(block != 0 ? columns * ceil_div(depth, block) : s.pick<int64_t>({1, columns}));
    std::vector<int32_t> zero_points(scales.size());
    for (float& scale : scales) scale = static_cast<float>(s.real(-1, 1));
    for (int32_t& zero : zero_points)
      zero = static_cast<int32_t>(s.between(range_of(dtype).min, range_of(dtype).max));
    const Quantization pairs = block != 0
                                   ? Quantization::blocked(scales, zero_points, transposed ? 1 : 0, block)
                                   : Quantization::per_axis(scales, zero_points, transposed ? 0 : 1);
    const Type type{dtype, transposed ? Extents{columns, depth} : Extents{depth, columns}, pairs};
    const ValueId weights =
        s.graph().add_constant(bits_of(dtype) == 4 && s.one_in(2)
                                   ? Constant(type, Constant::Storage::nibbles,
                                              s.noise({DType::u8}, {ceil_div(columns * depth, 2)}).bytes())
                                   : s.noise(type, type.extents()));
    const ValueId x = s.input(
        {DType::f32},
        s.pick<Extents>({{depth}, {1, depth}, {2, s.between(1, 4), depth}, {s.between(3, 30), depth}}));
    const ValueId bias = s.one_in(2) ? s.constant(s.noise({DType::f32}, {columns})) : ValueId::none;
    s.graph().add_output("product",
                         s.add(ops::MatMul{transposed}, {x, s.add(ops::Dequantize{}, {weights}), bias}));
    normalize(s.graph(), FloatWeights::kept_in_matmuls);
    return s.graph().outputs()[0].value;
  });
}

TEST(CpuComposites, AttentionBroadcastsLikeItsProducts) {
  for (const std::string_view mask : {"2,1,1,19", "31,19", "19", "2,3,31,1"}) {
    const Graph attention = graph(rq::format(R"(
      input %query: f32[2,3,31,5]
      input %key: f32[2,1,5,19]
      input %value: f32[3,19,18]
      input %mask: f32[{}]
      const %root: f32[] = {{5.5}}
      %scores = matmul(%query, %key)
      %scaled = binary(%scores, %root) function=div
      %masked = binary(%scaled, %mask) function=add
      %weights = softmax(%masked)
      %y = matmul(%weights, %value)
      output %y)",
                                             mask));
    EXPECT_THAT(expect_same_as_reference(attention, random_inputs(attention, 1)),
                ElementsAre("copy", "attention"));
  }
}

}  // namespace
}  // namespace rq::test
