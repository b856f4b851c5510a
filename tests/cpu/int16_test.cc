// int16 activations, and the other cases that the 8-bit kernels do not support.
#include <cmath>

#include "cpu/harness.h"
#include "ops/math/reduce.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/nn/quantized_prelu.h"
#include "ops/nn/resize.h"
#include "ops/quant/binary.h"
#include "ops/quant/lookup.h"
#include "ops/quant/quantize.h"
#include "ops/quant/table_softmax.h"

namespace rq::test {
namespace {

Type encoding_of(Sketch& s, DType dtype) {
  const auto [low, high] = range_of(dtype);
  const auto zero_point = s.pick({low, high, (low + high + 1) / 2, s.between(low, high)});
  return {
      dtype,
      {},
      Quantization::per_tensor(static_cast<float>(s.real(0.001, 0.01)), static_cast<int32_t>(zero_point))};
}

Type half_encoding(Sketch& s) { return encoding_of(s, s.pick({DType::i16, DType::u16})); }
Type mostly_half_encoding(Sketch& s) { return s.one_in(4) ? s.byte_encoding() : half_encoding(s); }
double span_of(const Type& type) { return std::ldexp(1.0, bits_of(type.dtype)); }

Rounding any_rounding(Sketch& s) {
  return s.pick({Rounding::two_step, Rounding::one_step, Rounding::ties_away, Rounding::wide,
                 Rounding::float32, Rounding::float32});
}

/// Spreads typical accumulators over the result's range. Sometimes it is too extreme for the vector loops.
ops::Rescale spreading(Sketch& s, double typical, const Type& result, int64_t count = 1) {
  const double error = s.one_in(12) ? s.pick({1e-9, 1e9}) : 1;
  return s.rescale(error * span_of(result) / 4 / typical, any_rounding(s), count);
}

ops::Clamp any_clamp(Sketch& s, const Type& result) {
  const auto [low, high] = range_of(result.dtype);
  const int64_t middle = (low + high) / 2;
  return s.pick<ops::Clamp>(
      {{}, {}, {static_cast<double>(s.between(low, middle)), static_cast<double>(s.between(middle, high))}});
}

/// The filters' channels are on axis 0.
template <class Product>
ValueId add_int16_gemm(Sketch& s, Product op, ValueId x, const Extents& filter) {
  const DType dtype = s.pick({DType::i8, DType::i8, DType::u8, DType::i4, DType::i16, DType::u16});
  std::vector<int32_t> zero_points(s.one_in(2) ? filter[0] : 1);
  for (int32_t& zero : zero_points) zero = s.one_in(2) ? 0 : encoding_of(s, dtype).quantization.zero_point();
  const Type weights{dtype, {}, Quantization::per_axis({1}, zero_points, 0)};
  const auto depth = static_cast<double>(filter.slice(1, filter.size()).product());
  const double typical = span_of(s.graph().type(x)) * span_of(weights) * std::pow(depth, 0.75) / 4;
  std::vector<int64_t> biases(filter[0]);
  for (int64_t& bias : biases) bias = static_cast<int64_t>(s.real(-typical, typical));
  const std::vector operands = {x, s.constant(s.noise(weights, filter)),
                                s.one_in(5) ? ValueId::none : s.constant(Tensor::list(biases))};
  if (s.one_in(6)) return s.add(op, operands, {s.pick({DType::i32, DType::i64})});
  const Type result = mostly_half_encoding(s);
  op.rescale = spreading(s, typical, result, s.one_in(3) ? 1 : filter[0]);
  op.clamp = any_clamp(s, result);
  return s.add(op, operands, result);
}

TEST(CpuInt16, GroupsWithOneResultAndSeveralInputsAreNotDepthwise) {
  EXPECT_THAT(expect_same_as_reference(R"(
    input %x: i16<0.1:0>[1,4,5,6]
    const %w: i8[2,1,2,3] = {1, -2, 3, 4, -5, 6, 7, 8, -9, 10, 11, -12}
    %y: i16<0.2:0> = conv(%x, %w) groups=2 multipliers=[0.02]
    output %y)"),
              testing::ElementsAre("wide gemm"));
}

TEST(CpuInt16, ConvolutionsMatchTheReference) {
  check_random_graphs(150, {"wide gemm", "wide depthwise"}, [](Sketch& s) {
    const bool is_depthwise = s.one_in(3);
    const int64_t groups = is_depthwise ? s.between(2, 40) : s.pick({1, 1, 1, 2, 3});
    const int64_t depth = is_depthwise ? 1 : s.pick<int64_t>({3, 8, s.between(1, 40)});
    Extents image = {s.between(1, 2)};
    Extents filter = {is_depthwise ? groups : groups * s.between(1, 12)};
    const bool is_pointwise = s.one_in(5);
    const int axes = s.pick({1, 2, 2, 3});
    for (int i = 0; i < axes; ++i) {
      image.push_back(s.between(1, 12 / axes));
      filter.push_back(is_pointwise ? 1 : s.between(1, 3));
    }
    const ops::Conv conv{.window = s.window(image, filter.slice(1, filter.size())), .groups = groups};
    image.push_back(groups * depth);
    filter.push_back(depth);
    return add_int16_gemm(s, conv, s.input(axes == 3 ? s.byte_encoding() : half_encoding(s), image), filter);
  });
}

TEST(CpuInt16, FullyConnectedLayersMatchTheReference) {
  check_random_graphs(40, {"wide gemm"}, [](Sketch& s) {
    const bool is_broad = s.one_in(8);
    const int64_t depth = s.between(1, is_broad ? 9 : 700);
    return add_int16_gemm(s, ops::MatMul{.transposed_b = true},
                          s.input(half_encoding(s), {s.between(1, 12), depth}),
                          {is_broad ? 600 : s.between(1, 20), depth});
  });
}

TEST(CpuInt16, NoPartialSumWrapsOnTheLargestOperands) {
  for (const std::string_view weights :
       {"u8<1:255>[3,512] = {0}", "i8<1:-128>[3,512] = {127}", "u16<1:65535>[3,512] = {0}"}) {
    const Graph product = graph(rq::format(R"(
      input %x: i16[2,512]
      const %w: {}
      %y: i64 = matmul(%x, %w) transposed_b=true
      output %y)",
                                           weights));
    EXPECT_THAT(expect_same_as_reference(product, {tensor("i16[2,512] = {-32768}")}),
                testing::ElementsAre("wide gemm"));
  }
}

TEST(CpuInt16, ProductsOfTwoActivationsMatchTheReference) {
  check_random_graphs(40, {"wide gemm"}, [](Sketch& s) {
    const auto depth = s.pick<int64_t>({s.between(1, 40), s.between(1, 40), 300});
    const int64_t columns = s.between(1, 20);
    const Type right = mostly_half_encoding(s);
    const Type result = mostly_half_encoding(s);
    const ops::MatMul op{s.one_in(2),
                         spreading(s, 0x1p14 * span_of(right) * static_cast<double>(depth), result),
                         any_clamp(s, result)};
    const ValueId a = s.input(
        half_encoding(s), {s.pick({1, 2}), s.pick({1, 2}), s.pick<int64_t>({s.between(1, 9), 70}), depth});
    const ValueId b = s.input(
        right, {s.pick({1, 2}), op.transposed_b ? columns : depth, op.transposed_b ? depth : columns});
    return s.add(op, {a, b}, result);
  });
}

TEST(CpuInt16, ZeroPointsComputedAtRunTimeMatchTheReference) {
  check_random_graphs(30, {"wide gemm", "wide depthwise"}, [](Sketch& s) {
    const Type left{s.pick({DType::i8, DType::u8})};
    const Type right{s.pick({DType::i8, DType::u8})};
    const Extents image = {s.between(1, 2), s.between(1, 7), s.between(1, 7), s.between(2, 40)};
    const ValueId x = s.input(left, image);
    if (s.one_in(2))
      return s.add(ops::MatMul{}, {x, s.input(right, {image.back(), 9}), ValueId::none, s.input(left, {}),
                                   s.input(right, {})});
    return s.add(ops::Conv{.window = s.window(image, {3, 3}), .groups = image.back()},
                 {x, s.constant(s.noise(right, {image.back(), 3, 3, 1})), ValueId::none, s.input(left, {}),
                  s.constant(s.noise(right, {image.back()}))});
  });
}

std::vector<ValueId> half_pair(Sketch& s) {
  const Extents full = {s.between(1, 3), s.between(1, 20), s.between(1, 40)};
  const auto operand = [&] {
    Extents extents = full;
    for (int64_t& extent : extents) extent = s.one_in(4) ? 1 : extent;
    return s.input(half_encoding(s), extents);
  };
  return {operand(), operand()};
}

TEST(CpuInt16, SumsMatchTheReference) {
  check_random_graphs(80, {"wide add"}, [](Sketch& s) {
    const Type result = mostly_half_encoding(s);
    const int32_t headroom = s.pick({0, 15, 20});
    const double gain = headroom == 0 ? 0x1p29 : 0.5;
    const ops::QuantizedAdd add{s.one_in(2),
                                headroom,
                                s.rescale(gain, any_rounding(s)),
                                s.rescale(gain, any_rounding(s)),
                                spreading(s, std::ldexp(gain, 16 + headroom), result),
                                any_clamp(s, result)};
    return s.add(add, half_pair(s), result);
  });
}

TEST(CpuInt16, SumsAsTfliteHasThemStayIn32Bits) {
  check_random_graphs(60, {"int16 add"}, [](Sketch& s) {
    const Rounding rounding = s.pick({Rounding::two_step, Rounding::one_step});
    std::array terms{ops::Rescale{rounding, {Multiplier::fixed_point(0.5)}}, s.rescale(0.2, rounding)};
    if (s.one_in(2)) std::swap(terms[0], terms[1]);
    const Type result = half_encoding(s);
    const Extents extents{s.between(1, 700)};
    const auto operand = [&] {
      const bool is_signed = s.one_in(2);
      return s.input(
          {is_signed ? DType::i16 : DType::u16, {}, Quantization::per_tensor(0.5F, is_signed ? 0 : 32768)},
          extents);
    };
    return s.add(ops::QuantizedAdd{s.one_in(2), 15, terms[0], terms[1], s.rescale(0x1p-14, rounding),
                                   any_clamp(s, result)},
                 {operand(), operand()}, result);
  });
}

TEST(CpuInt16, ProductsAndRectifiersMatchTheReference) {
  check_random_graphs(80, {"wide mul", "wide prelu"}, [](Sketch& s) {
    const Type result = mostly_half_encoding(s);
    if (s.one_in(2))
      return s.add(ops::QuantizedMul{spreading(s, 0x1p30, result), any_clamp(s, result)}, half_pair(s),
                   result);
    return s.add(ops::QuantizedPrelu{spreading(s, 0x1p15, result), spreading(s, 0x1p30, result)},
                 half_pair(s), result);
  });
}

TEST(CpuInt16, SumsAndProductsAsOnnxHasThemStayInRegisters) {
  check_random_graphs(60, {"int16 add", "int16 mul"}, [](Sketch& s) {
    const Type result = half_encoding(s);
    const auto to_result = [&](double typical) { return s.rescale(0x1p14 / typical, Rounding::float32); };
    if (s.one_in(2))
      return s.add(ops::QuantizedMul{to_result(0x1p30), any_clamp(s, result)}, half_pair(s), result);
    const auto times = [](int64_t weight) {
      return ops::Rescale{Rounding::one_step, {Multiplier::fixed_point(static_cast<double>(weight))}};
    };
    return s.add(ops::QuantizedAdd{s.one_in(2), 0, times(1 << 30), times(s.between(0, 1 << 30)),
                                   to_result(0x1p45), any_clamp(s, result)},
                 half_pair(s), result);
  });
}

TEST(CpuInt16, OnlyExtremeRectifiersOfBytesLeave32Bits) {
  check_random_graphs(160, {"prelu", "prelu lines", "wide prelu"}, [](Sketch& s) {
    const int64_t channels = s.between(2, 40);
    const Type result = s.byte_encoding();
    const Rounding rounding = s.rounding();
    const ops::QuantizedPrelu usual{s.rescale(s.pick({0.3, 1.0, 3.0}), rounding), s.rescale(0.01, rounding)};
    const ops::QuantizedPrelu any{spreading(s, 0x1p7, result), spreading(s, 0x1p14, result)};
    const Tensor slopes = s.noise(s.byte_encoding(), {s.one_in(5) ? 1 : channels});
    return s.add(s.one_in(3) ? any : usual,
                 {s.input(s.byte_encoding(), {s.pick({7, 300}), channels}),
                  s.one_in(4) ? s.input(slopes) : s.constant(slopes)},
                 result);
  });
}

TEST(CpuInt16, ConversionsMatchTheReference) {
  check_random_graphs(100, {"requantize", "wide quantize", "wide dequantize", "wide lookup"}, [](Sketch& s) {
    const Extents extents = {s.between(1, 700)};
    const Type result = mostly_half_encoding(s);
    switch (s.between(0, 3)) {
      case 0: return s.add(ops::Dequantize{}, {s.input(half_encoding(s), extents)});
      case 1: {
        const Type from = s.one_in(3) ? encoding_of(s, DType::i32) : mostly_half_encoding(s);
        return s.add(
            ops::Requantize{.rescale = spreading(s, span_of(from), result), .clamp = any_clamp(s, result)},
            {s.input(from, extents)}, result);
      }
      case 2: {
        const Type from = mostly_half_encoding(s);
        return s.add(ops::Lookup{},
                     {s.input(from, extents), s.constant(s.noise(result, {1 << bits_of(from.dtype)}))});
      }
      default: break;
    }
    // With a scale of 1/4, every other value is a tie.
    std::vector<float> values(extents[0]);
    for (float& value : values)
      value = s.one_in(20) ? s.pick({NAN, INFINITY, -3e38F})
                           : static_cast<float>(s.between(-200'000, 200'000)) / 8;
    return s.add(
        ops::Quantize{.ties = s.pick({ops::Ties::even, ops::Ties::away}), .clamp = any_clamp(s, result)},
        {s.input(Tensor::list(values))},
        {result.dtype,
         {},
         Quantization::per_tensor(s.pick({0.25F, 0.3F}), result.quantization.zero_point())});
  });
}

TEST(CpuInt16, PoolsAndMeansMatchTheReference) {
  check_random_graphs(90, {"wide max pool", "average pool", "wide sum"}, [](Sketch& s) {
    const Extents image = {s.between(1, 2), s.between(1, 8), s.between(1, 8), s.between(1, 40)};
    const Extents kernel = {s.between(1, 3), s.between(1, 3)};
    const Type in = half_encoding(s);
    const ValueId x = s.input(in, image);
    if (s.one_in(3))
      return s.add(
          ops::MaxPool{.kernel = kernel, .window = s.window(image, kernel), .clamp = any_clamp(s, in)}, {x});
    ops::AveragePool pool{.kernel = kernel, .window = s.window(image, kernel), .counts_padding = s.one_in(2)};
    if (s.one_in(4)) return s.add(pool, {x});
    const Type result = mostly_half_encoding(s);
    pool.rescale = spreading(s, 0x1p15, result);
    if (s.one_in(2)) return s.add(pool, {x}, result);
    return s.add(ops::Reduce{.function = s.pick({ops::Reduction::mean, ops::Reduction::sum}),
                             .axes = s.pick<Axes>({{1, 2}, {-1}}),
                             .rescale = pool.rescale,
                             .clamp = any_clamp(s, result)},
                 {x}, result);
  });
}

TEST(CpuInt16, LinearResizingMatchesTheReference) {
  check_random_graphs(40, {"wide resize"}, [](Sketch& s) {
    ops::Resize resize{
        .mode = ops::ResizeMode::linear_fixed, .axes = {1, 2}, .sizes = {s.between(1, 12), s.between(1, 12)}};
    resize.coordinates =
        static_cast<ops::Coordinates>(s.between(0, std::ssize(names_of(resize.coordinates)) - 1));
    resize.fraction_bits = s.pick({10, 17, ops::Resize::most_fraction_bits});
    const Type in = half_encoding(s);
    const Type result = s.one_in(2) ? mostly_half_encoding(s) : in;
    if (result != in) resize.rescale = spreading(s, std::ldexp(0x1p15, 2 * resize.fraction_bits), result);
    resize.clamp = any_clamp(s, result);
    return s.add(resize, {s.input(in, {s.between(1, 2), s.between(1, 6), s.between(1, 6), s.between(1, 12)})},
                 result);
  });
}

TEST(CpuInt16, SoftmaxMatchesTheReference) {
  std::vector<int32_t> exponentials(1 << 16);
  for (size_t i = 0; i < exponentials.size(); ++i)
    exponentials[i] = static_cast<int32_t>(0x1p30 * std::exp(-1e-4 * static_cast<double>(i)));
  const Tensor table = Tensor::list(exponentials);
  check_random_graphs(20, {"wide table softmax"}, [&](Sketch& s) {
    const Type result = mostly_half_encoding(s);
    return s.add(
        ops::TableSoftmax{
            .axis = s.pick({0, -1}), .multiplier = s.pick({255.0F, 65535.0F}), .clamp = any_clamp(s, result)},
        {s.input(half_encoding(s), {s.between(1, 20), s.between(1, 70)}), s.constant(table)}, result);
  });
}

}  // namespace
}  // namespace rq::test
