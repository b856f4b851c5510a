// Editing, type inference and the verifier.
#include <random>

#include "ir/builder.h"
#include "ir/type_inference.h"
#include "ir/verifier.h"
#include "ops/math/unary.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/transpose.h"
#include "support/graphs.h"

namespace rq::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view three_nodes = R"(
  input %x: f32[2,3]
  %a = unary(%x) function=neg
  %b = transpose(%a)
  %c = unary(%b) function=exp from "last" Exp
  output %c)";

ValueId result_at(const Graph& g, size_t node) { return g[g.nodes()[node]].result(); }

TEST(Graph, ReplacingAValueRemovesWhatOnlyItNeeded) {
  Graph g = graph(three_nodes);
  const ValueId direct = Builder(g).add(ops::Transpose{}, {g.inputs()[0].value});
  g.replace(result_at(g, 1), direct);
  EXPECT_THAT(op_names(g), ElementsAre("unary", "transpose"));
  EXPECT_EQ(g[direct].name, "b");
  EXPECT_THAT(error_of([&] { verify(g); }), HasSubstr("still holds removed nodes"));
  g.prune_and_sort();
  verify(g);
  EXPECT_THAT(op_names(g), ElementsAre("transpose", "unary"));
}

TEST(Graph, ReplacingFindsEveryUseInAWideNodeAndAmongManyOutputs) {
  Graph g;
  const auto input = [&] { return g.add_input("", {DType::f32, {1}}); };
  const std::array values = {input(), input(), input(), input()};
  std::vector<ValueId> expected;
  for (int i = 0; i < 200; ++i) g.add_output("", expected.emplace_back(values[i % 3]));
  const ValueId joined = Builder(g).add(ops::Concat{}, expected);
  const auto replace = [&](ValueId from, ValueId to) {
    g.replace(from, to);
    std::replace(expected.begin(), expected.end(), from, to);
    EXPECT_EQ(g.producer(joined)->operands, expected);
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_EQ(g.outputs()[i].value, expected[i]);
  };
  replace(values[0], values[1]);
  g.set_operand(g[joined].producer, 1, expected[1] = values[2]);
  g.set_output(1, values[2]);
  replace(values[1], values[3]);
  replace(values[2], values[0]);
}

TEST(Graph, StaysSolvedOnlyThroughEditsThatTellTheSolverNothing) {
  Graph g = graph(three_nodes);
  infer_types(g);
  g.replace(result_at(g, 1), Builder(g).add(ops::Transpose{}, {g.inputs()[0].value}));
  EXPECT_TRUE(g.is_inferred());
  g.replace(g.inputs()[0].value, g.add_input("other", {DType::f32, {3, 3}}));
  EXPECT_FALSE(g.is_inferred());
}

TEST(Graph, ACycleIsAnError) {
  Graph g = graph(three_nodes);
  g.set_operand(g.nodes()[0], 0, result_at(g, 2));
  EXPECT_THAT(error_of([&] { g.prune_and_sort(); }), HasSubstr("depends on its own result"));
}

TEST(Graph, ALongChainNeedsNoDeepStack) {
  Graph g;
  const ValueId input = g.add_input("x", {DType::f32});
  ValueId last = input;
  for (int i = 0; i < 100'000; ++i) last = g[g.add_node({ops::Unary{}, {last}}, {Type{}})].result();
  g.add_output("y", last);
  g.prune_and_sort();
  g.replace(g.outputs()[0].value, input);
  EXPECT_TRUE(g.nodes().empty());
}

TEST(Solver, ReachesTheSameTypesInAnyOrderOfNodes) {
  Graph g;
  const ValueId x = g.add_input("x", {DType::f32, {Dim::named("n"), 3}});
  // Each node is made before the one that it reads.
  NodeId reader = g.add_node({ops::Transpose{}, {x}}, {Type{}});
  const ValueId y = g[reader].result();
  g.add_output("y", y);
  for (int i = 0; i < 4; ++i) {
    const NodeId producer = g.add_node({ops::Transpose{}, {x}}, {Type{}});
    g.set_operand(std::exchange(reader, producer), 0, g[producer].result());
  }
  infer_types(g);
  EXPECT_EQ(to_text(g.type(y)), "f32[3,n]");
}

TEST(Solver, ElementsFlowWhileTheRankIsUnknown) {
  Graph g = graph(R"(
    input %x: u8<0.5:3>[...]
    input %target: i64[2]
    %a = transpose(%x)
    %y = reshape(%a) shape=%target
    output %a, %y)");
  EXPECT_EQ(to_text(g.type(g.outputs()[0].value)), "u8<0.5:3>[...]");
  g.refine(g.inputs()[0].value, {.shape = {2, 6}});
  infer_types(g);
  EXPECT_EQ(to_text(g.type(g.outputs()[0].value)), "u8<0.5:3>[6,2]");
  EXPECT_THAT(error_of([&] { require_static_types(g); }), HasSubstr("its attribute shape is not known"));
  g.replace(g.inputs()[1].value, g.add_constant(tensor("i64[2] = {4, -1}")));
  infer_types(g);
  EXPECT_EQ(to_text(g.type(g.outputs()[1].value)), "u8<0.5:3>[4,3]");
}

TEST(Verifier, NamesTheNodeAndBothTypes) {
  Graph g = graph(three_nodes);
  g.set_type(result_at(g, 2), {DType::f32, {2, 3}});
  EXPECT_EQ(error_of([&] { verify(g); }),
            "node 'last' (Exp): expected the shape [2,3], found [3,2], which differs on axis 0");
  g.set_type(result_at(g, 2), {DType::f32});
  EXPECT_EQ(error_of([&] { verify(g); }),
            "node 'last' (Exp): expected result 0 to be f32[3,2], found f32[...]");
}

TEST(Verifier, FindsANodeOutOfOrder) {
  Graph g = graph(three_nodes);
  g.set_operand(g.nodes()[0], 0, Builder(g).add(ops::Unary{}, {g.inputs()[0].value}));
  EXPECT_THAT(error_of([&] { verify(g); }), HasSubstr("is used before it is defined"));
}

TEST(Readers, BehaveLikeAMultisetOfAnySize) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 50; ++trial) {
    Readers readers;
    std::multiset<NodeId> expected;
    for (int step = 0; step < trial; ++step) {
      const auto id = static_cast<NodeId>(random() % 6);
      if (expected.contains(id) && random() % 2 == 0) {
        readers.erase(id);
        expected.erase(expected.find(id));
      } else {
        readers.insert(id);
        expected.insert(id);
      }
      ASSERT_EQ(readers.size(), expected.size());
      ASSERT_TRUE(std::ranges::equal(Readers(readers), expected));
    }
  }
}

}  // namespace
}  // namespace rq::test
