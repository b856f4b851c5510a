#include <random>

#include "ir/builder.h"
#include "ir/interpreter.h"
#include "ir/verifier.h"
#include "ops/math/binary.h"
#include "ops/math/reduce.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"
#include "passes/layout/layout.h"
#include "support/graphs.h"

namespace rq {
namespace {

/// The pass, checked to change no result.
Graph made_channels_first(const Graph& original) {
  Graph graph = original;
  to_channels_first(graph);
  verify(graph);
  const std::vector<Tensor> inputs = test::random_inputs(original, 1);
  EXPECT_EQ(interpret(graph, inputs), interpret(original, inputs));
  return graph;
}

/// A channels-last pool, then operators that a transpose may or may not pass.
class ChainAfterPool {
 public:
  explicit ChainAfterPool(uint64_t seed) : random_(seed) {
    x_ = graph_.add_input("x", {DType::i8, {1 + below(2), 1 + below(4), 1 + below(4), 1 + below(6)}});
    add(ops::MaxPool{.kernel = {1, 1}});
    for (int64_t count = 1 + below(4); count > 0 && rank() > 0; --count) add_any();
    if (rank() > 0 && below(2) == 0) add(ops::MatMul{}, constant({extents().back(), 3}));
    graph_.add_output("y", x_);
  }

  const Graph& graph() const { return graph_; }

 private:
  int64_t below(int64_t bound) { return static_cast<int64_t>(random_() % static_cast<uint64_t>(bound)); }
  Extents extents() const { return graph_.type(x_).extents(); }
  int rank() const { return extents().size(); }
  void add(Op op, ValueId other = ValueId::none) { x_ = Builder(graph_).add(std::move(op), {x_, other}); }
  ValueId constant(const Extents& shape) {
    return graph_.add_constant(test::random_tensor({DType::i8, shape}, random_()));
  }

  Extents any_shape() {
    Extents shape = Extents::filled(1 + below(4), 1);
    int64_t rest = extents().product();
    for (int64_t factor = 2; rest > 1; ++factor) {
      for (; rest % factor == 0; rest /= factor) shape[below(shape.size())] *= factor;
    }
    return shape;
  }

  void add_any() {
    const int64_t axis = below(rank());
    Extents list = Axes::iota(rank());
    switch (below(11)) {
      case 0: std::swap(list[axis], list[below(rank())]); return add(ops::Transpose{list});
      case 1:
        return add(ops::Reduce{.function = ops::Reduction::max, .axes = {axis}, .keep_axes = below(2) == 0});
      case 2: return add(ops::Binary{ops::BinaryFunction::sub}, constant(extents().slice(axis, rank())));
      case 3: return add(ops::Concat{axis - rank()}, constant(extents()));
      case 4: return add(ops::Pad{.pads = {1, 2}, .axes = {axis}});
      case 5: return add(ops::Slice{.starts = {-1}, .ends = {-9}, .axes = {axis}, .steps = {-2}});
      case 6:
        list = Extents::filled(rank(), 1);
        list[axis] = 2;
        return add(ops::Tile{list});
      case 7:
        return add(ops::GatherNd{},
                   graph_.add_constant(Tensor::of(std::vector<int32_t>(axis + 1, -1), {1, axis + 1})));
      case 8: return add(ops::Flatten{axis});
      default: return add(ops::Reshape{any_shape()});
    }
  }

  std::mt19937_64 random_;
  Graph graph_;
  ValueId x_ = ValueId::none;
};

TEST(ChannelsFirst, ChangesNoResultOfARandomChain) {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    made_channels_first(ChainAfterPool(seed).graph());
  }
}

TEST(ChannelsFirst, FoldsTheLayoutIntoWeightsThatAreDequantized) {
  const Graph graph = made_channels_first(test::graph(R"(
    input %x: f32[1,2,1,2]
    const %w: i8<axis=0 0.5:0 0.25:0>[2,1,1,2] = {1, 2, 3, 4}
    const %v: i8<0.5>[1,4] = {0, 1, 0, 0}
    %filters = dequantize(%w)
    %y = conv(%x, %filters)
    %rows = reshape(%y) shape=[1, 4]
    %columns = dequantize(%v)
    %z = matmul(%rows, %columns) transposed_b=true
    output %z)"));
  EXPECT_THAT(test::op_names(graph), ::testing::UnorderedElementsAre("transpose", "dequantize", "conv",
                                                                     "reshape", "dequantize", "matmul"));
}

TEST(ChannelsFirst, NeedsNoTransposeForOneChannelOrOnePixel) {
  const Graph graph = made_channels_first(test::graph(R"(
    input %x: f32[1,2,2,1]
    const %w: f32[2,2,2,1] = {1, 2, 3, 4, 5, 6, 7, 8}
    %y = conv(%x, %w)
    output %y)"));
  EXPECT_THAT(test::op_names(graph), ::testing::ElementsAre("reshape", "conv", "reshape"));
}

}  // namespace
}  // namespace rq
