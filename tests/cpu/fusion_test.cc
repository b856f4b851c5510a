// The composites of ops/fused.h, and convolutions and resizing over one long axis.
#include <cmath>

#include "cpu/harness.h"
#include "ops/math/binary.h"
#include "ops/math/reduce.h"
#include "ops/math/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/resize.h"
#include "ops/quant/dynamic_quantize.h"
#include "ops/quant/quantize.h"

namespace rq::test {
namespace {

ValueId combined(Sketch& s, ops::BinaryFunction function, ValueId a, ValueId b) {
  return s.add(ops::Binary{function}, {a, b});
}

/// An input or a constant that broadcasts to `extents` in any way.
ValueId broadcast_operand(Sketch& s, const Extents& extents) {
  Extents own = extents.slice(s.between(0, extents.size()), extents.size());
  for (int64_t& extent : own) extent = s.one_in(3) ? 1 : extent;
  return s.one_in(2) ? s.input({DType::f32}, own) : s.constant(s.noise({DType::f32}, own));
}

TEST(CpuFusion, ChainsMatchTheReference) {
  check_random_graphs(80, {"float chain"}, [](Sketch& s) {
    using enum ops::BinaryFunction;
    using enum ops::UnaryFunction;
    const Extents extents = {s.between(1, 3), s.between(5, 40), s.pick<int64_t>({16, s.between(14, 50)})};
    std::vector values = {s.one_in(4) ? s.add(ops::Cast{DType::f32}, {s.input({DType::i8}, extents)})
                                      : s.input({DType::f32}, extents)};
    if (s.one_in(4)) values[0] = s.add(ops::Dequantize{}, {s.input(s.byte_encoding(), extents)});
    for (auto left = s.pick<int64_t>({2, 5, 12, 45}); left > 0; --left) {
      const ValueId last = values.back();
      const ValueId other =
          s.one_in(3) ? values[s.between(0, std::ssize(values) - 1)] : broadcast_operand(s, extents);
      const ops::BinaryFunction function = s.pick({add, sub, mul, prelu});
      switch (s.between(0, 5)) {
        case 0: values.push_back(s.add(ops::Unary{s.pick({sin, tanh, leaky_relu}), 0.1F}, {last})); break;
        case 1: values.push_back(s.add(ops::Clip{{-3, 2}}, {last})); break;
        case 2:
          values.push_back(combined(s, pow, last, s.constant(Tensor::scalar(s.pick({2.0F, 3.0F})))));
          break;
        case 3: values.push_back(combined(s, function, other, last)); break;
        default: values.push_back(combined(s, function, last, other));
      }
    }
    if (s.one_in(4)) s.graph().add_output("inner", values[values.size() / 2]);
    if (s.one_in(3)) values.push_back(s.add(ops::Quantize{}, {values.back()}, s.byte_encoding()));
    return values.back();
  });
}

/// Channels first, with one or two spatial axes.
struct ConvSketch {
  ConvSketch(Sketch& s, int64_t longest, int64_t channels) {
    const bool is_line = !s.one_in(4);
    const Extents kernel = is_line ? Extents{s.between(1, 7)} : Extents{s.between(1, 3), s.between(1, 3)};
    image = {s.between(1, 2), s.between(1, 9)};
    filter = {channels, image[1]};
    conv.layout = ops::Layout::channels_first;
    for (const int64_t taps : kernel) {
      conv.window.strides.push_back(s.pick({1, 1, 3}));
      conv.window.dilations.push_back(s.pick({1, 1, 5}));
      conv.window.before.push_back(s.pick({0, 1, 9}));
      conv.window.after.push_back(s.pick({0, 4}));
      image.push_back((taps - 1) * conv.window.dilations.back() + s.between(1, is_line ? longest : 7));
      filter.push_back(taps);
    }
    row = Extents::filled(image.size(), 1);
    row[1] = channels;
  }

  ValueId add_float(Sketch& s) const {
    return s.add(conv, {s.input({DType::f32}, image), s.constant(s.noise({DType::f32}, filter))});
  }

  ops::Conv conv;
  Extents image;
  Extents filter;
  Extents row;
};

TEST(CpuFusion, LinesOfSeveralBandsMatchTheReference) {
  check_random_graphs(16, {"float gemm"}, [](Sketch& s) { return ConvSketch(s, 8000, 2).add_float(s); });
}

TEST(CpuFusion, LinearResizingOfOneAxisMatchesTheReference) {
  check_random_graphs(30, {"float resize"}, [](Sketch& s) {
    const Extents extents = {s.between(1, 3), s.between(2, 20), s.between(2, 20)};
    const Tensor x = Tensor::make({DType::f32, extents}, [&](const View& values) {
      for (float& value : values.as<float>())
        value = s.one_in(15) ? s.pick({INFINITY, -0.0F}) : static_cast<float>(s.real(-4, 4));
    });
    return s.add(ops::Resize{.mode = ops::ResizeMode::linear,
                             .axes = {s.between(1, 2)},
                             .scales = {s.pick({0.5F, 2.0F, 7.5F})}},
                 {s.input(x)});
  });
}

TEST(CpuFusion, DynamicConvolutionsMatchTheReference) {
  check_random_graphs(40, {"gemm"}, [](Sketch& s) {
    using enum ops::BinaryFunction;
    const bool is_long = s.one_in(5);
    const ConvSketch c(s, is_long ? 12000 : 40, s.between(1, is_long ? 3 : 40));
    const std::vector<ValueId> x = Builder(s.graph()).add_multi(
        ops::DynamicQuantize{}, {s.input({DType::f32}, c.image)}, std::vector<Type>(3));
    const Type bytes{s.pick({DType::u8, DType::i8})};
    ValueId y = s.add(c.conv, {x[0], s.constant(s.noise(bytes, c.filter)), ValueId::none, x[2],
                               s.constant(s.noise(bytes, {}))});
    if (s.one_in(2)) y = combined(s, add, y, s.input({DType::i32}, c.row));
    y = combined(s, mul, s.add(ops::Cast{DType::f32}, {y}), x[1]);
    if (s.one_in(2)) y = combined(s, add, y, s.constant(s.noise({DType::f32}, c.row)));
    Graph copy = s.graph();
    copy.add_output("y", y);
    copy.prune_and_sort();
    EXPECT_THAT(op_names(lowered(copy)), testing::Contains("dynamic_conv"));
    return y;
  });
}

TEST(CpuFusion, InstanceNormalizationKeepsTheOrderOfItsSums) {
  check_random_graphs(30, {"channel mean"}, [](Sketch& s) {
    using enum ops::BinaryFunction;
    const ConvSketch c(s, 70, s.pick<int64_t>({1, 16, 300, s.between(2, 40)}));
    const ops::Reduce mean{
        .function = ops::Reduction::mean, .axes = {0, 1}, .all_but = true, .keep_axes = true};
    const ValueId x = c.add_float(s);
    const ValueId offset = combined(s, sub, x, s.add(mean, {x}));
    return combined(s, mul, offset, s.add(mean, {combined(s, mul, offset, offset)}));
  });
}

}  // namespace
}  // namespace rq::test
