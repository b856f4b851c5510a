#include "tools/fitting/linear_layer.h"

#include "ir/builder.h"
#include "ir/interpreter.h"
#include "ops/math/binary.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/tensor/transpose.h"
#include "support/graphs.h"

namespace rq::compression {
namespace {

using ops::Layout;

/// The operator's results must be those of its matrix times its patches. With `order`, the weights reach it
/// through a transpose.
void expect_products_of_patches(const Op& op, const Extents& input, const Extents& stored,
                                const Axes& order = {}) {
  const Tensor x = test::random_tensor({DType::f32, input}, 1);
  const Tensor weights = test::random_tensor({DType::f32, stored}, 2);
  Graph graph;
  Builder builder(graph);
  const ValueId fed = graph.add_input("x", x.type());
  const ValueId constant = builder.constant(weights);
  const ValueId operand = order.empty() ? constant : builder.add(ops::Transpose{order}, {constant});
  graph.add_output("y", builder.add(op, {fed, operand}));
  const LinearLayer layer = LinearLayer::of(graph, constant).value_or(LinearLayer());
  ASSERT_EQ(layer.input, fed);

  graph.prune_and_sort();
  const Tensor y = interpret(graph, {&x, 1})[0];
  const Patches patches(layer, x.view());
  ASSERT_EQ(patches.count() * layer.rows, y.view().size());
  const bool channels_first = op.layout() != nullptr && *op.layout() == Layout::channels_first;
  const size_t run = channels_first ? patches.count() / input[0] : 1;
  std::vector<float> patch(layer.groups * layer.depth);
  for (size_t i = 0; std::cmp_less(i, y.view().size()); ++i) {
    const size_t row = i / run % layer.rows;
    patches.read(static_cast<int64_t>(i / run / layer.rows * run + i % run), patch);
    const size_t first = row / (layer.rows / layer.groups) * layer.depth;
    float sum = 0;
    for (size_t k = 0; k < layer.depth; ++k)
      sum += patch[first + k] * weights.view().as<float>()[layer.weight_at(row, k)];
    ASSERT_NEAR(sum, y.view().as<float>()[i], 1e-3) << i;
  }
}

TEST(LinearLayer, MatrixProducts) {
  expect_products_of_patches(ops::MatMul{.transposed_b = true}, {3, 5}, {4, 5});
  expect_products_of_patches(ops::MatMul{}, {2, 3, 5}, {5, 4});
  expect_products_of_patches(ops::MatMul{.transposed_b = true}, {2, 3, 5}, {1, 4, 5});
}

TEST(LinearLayer, Convolutions) {
  const ops::Window same{.strides = {2, 1}, .dilations = {1, 2}, .padding = ops::Padding::same_upper};
  expect_products_of_patches(ops::Conv{.window = same, .groups = 2}, {2, 6, 5, 4}, {6, 3, 2, 2});
  expect_products_of_patches(ops::Conv{.window = {.strides = {2, 1}}}, {1, 7, 5, 3}, {2, 3, 2, 3});
  expect_products_of_patches(ops::Conv{.window = same, .groups = 3}, {2, 6, 5, 3}, {1, 3, 2, 6},
                             {3, 1, 2, 0});
}

TEST(LinearLayer, ConvolutionsWithChannelsFirst) {
  const ops::Window padded{.strides = {2, 1}, .dilations = {1, 2}, .before = {1, 0}, .after = {0, 2}};
  expect_products_of_patches(ops::Conv{Layout::channels_first, padded, 2}, {2, 4, 6, 5}, {6, 2, 3, 2});
  expect_products_of_patches(ops::Conv{Layout::channels_first}, {2, 3, 7}, {4, 3, 2});
  expect_products_of_patches(ops::Conv{Layout::channels_first}, {2, 2, 3, 4, 5}, {3, 2, 2, 3, 2});
}

TEST(LinearLayer, TransposedConvolutions) {
  const ops::Window window{.strides = {2, 3}, .dilations = {2, 1}, .before = {1, 1}, .after = {1, 0}};
  expect_products_of_patches(ops::ConvTranspose{.window = window}, {2, 3, 2, 4}, {2, 4, 5, 4});
  expect_products_of_patches(
      ops::ConvTranspose{
          .layout = Layout::channels_first, .window = window, .output_padding = {1, 0}, .groups = 2},
      {2, 4, 3, 2}, {6, 2, 3, 2});
}

TEST(LinearLayer, SharedConstantsAreNotTheLayers) {
  Graph graph;
  Builder builder(graph);
  const ValueId x = graph.add_input("x", {DType::f32, Extents{1, 4}});
  const ValueId weights = builder.constant(test::random_tensor({DType::f32, Extents{4, 4}}, 1));
  const ValueId bias = builder.constant(test::random_tensor({DType::f32, Extents{4}}, 2));
  const ValueId y = builder.add(ops::MatMul{}, {x, weights, bias});
  EXPECT_EQ(LinearLayer::of(graph, weights).value().bias, bias);
  builder.add(ops::Binary{}, {y, bias});
  EXPECT_EQ(LinearLayer::of(graph, weights).value().bias, ValueId::none);
  builder.add(ops::MatMul{}, {y, weights});
  EXPECT_FALSE(LinearLayer::of(graph, weights));
}

}  // namespace
}  // namespace rq::compression
