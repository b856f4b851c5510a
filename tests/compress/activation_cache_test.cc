#include "tools/fitting/activation_cache.h"

#include "ir/builder.h"
#include "ops/math/binary.h"
#include "ops/math/unary.h"
#include "support/graphs.h"

namespace rq::compression {
namespace {

/// Value k is the result of node k - 1, and 4 adds values 1 and 3. Value 0 is the input and 5 the output.
Graph with_a_shortcut(const Type& type) {
  Graph graph;
  Builder builder(graph);
  const auto apply = [&](ops::UnaryFunction function, ValueId x) {
    return builder.add(ops::Unary{function}, {x});
  };
  const ValueId first = apply(ops::UnaryFunction::abs, graph.add_input("x", type));
  const ValueId third = apply(ops::UnaryFunction::cos, apply(ops::UnaryFunction::sin, first));
  graph.add_output("y", apply(ops::UnaryFunction::sqrt, builder.add(ops::Binary{}, {first, third})));
  graph.prune_and_sort();
  return graph;
}

class ActivationCacheTest : public testing::Test {
 protected:
  Sample sample{"sample", {test::random_tensor({DType::f32, Extents{8}}, 1)}};
  Graph graph = with_a_shortcut(sample.inputs[0].type());
  ActivationCache cache{graph, {&sample, 1}, 1};
};

TEST_F(ActivationCacheTest, KeepsWhatTheOutputsNeedAndGivesTheSameResults) {
  const std::vector<Tensor> plain = cache.probe({ValueId{5}}).run(sample.inputs);
  const std::vector<std::pair<int32_t, size_t>> counts_after = {{0, 0}, {1, 1}, {2, 2}, {2, 2},
                                                                {3, 2}, {4, 1}, {5, 1}};
  for (const auto& [value, cached] : counts_after) {
    cache.cache(ValueId{value});
    EXPECT_EQ(cache.samples()[0].inputs.size(), 1 + cached) << value;
    EXPECT_EQ(cache.probe({ValueId{5}}).run(cache.samples()[0].inputs), plain) << value;
  }
}

TEST_F(ActivationCacheTest, DoesNotComputeACachedTensorAgain) {
  cache.cache(ValueId{4});
  EXPECT_EQ(cache.probe({ValueId{5}}).model().graph().nodes().size(), 1);
}

TEST_F(ActivationCacheTest, KeepsAShortcutThatItPassesOnTheWay) {
  cache.cache(ValueId{3});
  EXPECT_EQ(cache.probe({ValueId{5}}).model().graph().nodes().size(), 2);
}

}  // namespace
}  // namespace rq::compression
