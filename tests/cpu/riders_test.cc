// Elementwise work that rides on the kernel before it.
#include "cpu/harness.h"
#include "kernels/dispatch.h"
#include "ops/math/binary.h"
#include "ops/math/unary.h"
#include "ops/nn/conv.h"
#include "ops/quant/binary.h"
#include "ops/quant/quantize.h"

namespace rq::test {
namespace {

/// Keeps the image's shape, so that its input can be added to it. It is large enough for several pieces.
struct ResidualLayer {
  explicit ResidualLayer(Sketch& s)
      : channels(s.pick<int64_t>({3, 16, 24, 40})),
        image{s.between(1, 2), s.between(1, 30), s.between(1, 30), channels} {
    const bool is_depthwise = s.one_in(2);
    const int64_t taps = is_depthwise ? s.pick({3, 5}) : s.pick({1, 1, 3});
    conv.groups = is_depthwise ? channels : 1;
    conv.window.before = conv.window.after = {taps / 2, taps / 2};
    filter = {channels, taps, taps, channels / conv.groups};
  }

  int64_t channels;
  Extents image;
  Extents filter;
  ops::Conv conv;
};

TEST(CpuRiders, FloatsMatchTheReference) {
  check_random_graphs(40, {"+", "float chain", "quantize"}, [](Sketch& s) {
    using enum ops::BinaryFunction;
    const ResidualLayer layer(s);
    const ValueId x = s.input({DType::f32}, layer.image);
    const ValueId product = s.add(layer.conv, {x, s.constant(s.noise({DType::f32}, layer.filter))});
    if (s.one_in(4)) s.graph().add_output("product", product);
    const ValueId slopes = s.constant(s.noise({DType::f32}, {layer.channels}));
    switch (s.between(0, 4)) {
      case 0: return s.add(ops::Unary{ops::UnaryFunction::tanh}, {product});
      case 1: return s.add(ops::Quantize{}, {product}, s.byte_encoding());
      case 2: return s.add(ops::Binary{prelu}, {s.add(ops::Binary{add}, {x, product}), slopes});
      case 3: return s.add(ops::Binary{pow}, {product, s.constant(Tensor::scalar(3.0F))});
      default: return s.add(ops::Binary{mul}, {product, s.add(ops::Clip{{0, 6}}, {product})});
    }
  });
}

TEST(CpuRiders, BytesMatchTheReference) {
  check_random_graphs(20, {"+"}, [](Sketch& s) {
    ResidualLayer layer(s);
    layer.conv.rescale = s.rescale(0.002, s.rounding());
    const Type encoding{DType::u8, {}, Quantization::per_tensor(0.5F, 100)};
    const Type weights{DType::i8, {}, Quantization::per_tensor(0.5F, 0)};
    const ValueId x = s.input(encoding, layer.image);
    const ValueId product = s.add(layer.conv, {x, s.constant(s.noise(weights, layer.filter))}, encoding);
    if (s.one_in(3)) return s.add(ops::Dequantize{}, {product});
    const ValueId factor = s.one_in(2) ? x : s.constant(s.noise(encoding, {layer.channels}));
    return s.add(ops::QuantizedMul{.rescale = s.rescale(0.01, s.rounding())}, {factor, product}, encoding);
  });
}

TEST(CpuRiders, AStepInBetweenGoesFirst) {
  EXPECT_THAT(expect_same_as_reference(R"(
    input %x: f32[40,8]
    input %gain: f32[8]
    const %w: f32[8,8] = {0.5}
    %product = matmul(%x, %w) transposed_b=true
    %root = unary(%gain) function=abs
    %y = binary(%product, %root) function=mul
    output %y)"),
              testing::ElementsAre("float abs", "float gemm", "+", "float chain"));
}

// NNCF leaves the result of a convolution in float, and quantizes only after the activation.
TEST(CpuRiders, FloatsBetweenTwoQuantizationsAreOneRider) {
  const bool has_winograd = kernels::has_winograd(4, kernels::select_kernels("").int16_cost);
  check_random_graphs(10, {"+", "float chain", has_winograd ? "winograd" : "gemm"}, [](Sketch& s) {
    using enum ops::BinaryFunction;
    const Extents image{s.between(1, 2), s.between(20, 23), s.between(20, 45), s.between(32, 35)};
    const int64_t channels = s.between(24, 41);
    const ops::Conv conv{.window = {.before = {1, 1}, .after = {1, 1}}};
    const Type bytes{DType::u8, {}, Quantization::per_tensor(0.5F, 100)};
    const Type weights{DType::i8, {}, Quantization::per_tensor(0.5F, 0)};
    const ValueId sums =
        s.add(conv, {s.input(bytes, image), s.constant(s.noise(weights, {channels, 3, 3, image[3]}))});
    const ValueId plain = s.add(ops::Reinterpret{}, {sums}, {DType::i32});
    const ValueId x =
        s.add(ops::Binary{mul}, {s.add(ops::Cast{DType::f32}, {plain}), s.constant(Tensor::scalar(1e-5F))});
    const ValueId gated = s.add(ops::Binary{mul}, {x, s.add(ops::Unary{ops::UnaryFunction::sigmoid}, {x})});
    return s.add(ops::Quantize{}, {gated}, {DType::u8, {}, Quantization::per_tensor(0.02F, 20)});
  });
}

}  // namespace
}  // namespace rq::test
