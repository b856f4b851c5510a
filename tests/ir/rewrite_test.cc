#include "ir/rewrite.h"

#include "ops/math/binary.h"
#include "ops/math/unary.h"
#include "support/graphs.h"

namespace rq::test {
namespace {

using testing::ElementsAre;

bool output_matches(const std::string& nodes, const Pattern& pattern) {
  const Graph g = graph("input %x: ?\n input %z: ?\n const %c: f32[] = {1}\n" + nodes);
  return match(g, g.outputs()[0].value, pattern, [](const Match&) { return true; }).has_value();
}

TEST(Pattern, APatternUsedTwiceMeansOneValue) {
  const Pattern x = any_value();
  EXPECT_TRUE(output_matches("%y = binary(%x, %x)\n output %y", op<ops::Binary>(x, x)));
  EXPECT_FALSE(output_matches("%y = binary(%x, %z)\n output %y", op<ops::Binary>(x, x)));
}

TEST(Pattern, OnlyACommutativeOneSwapsOperands) {
  const Pattern sum = op<ops::Binary>(any_value(), constant_value());
  EXPECT_FALSE(output_matches("%y = binary(%c, %x)\n output %y", sum));
  EXPECT_TRUE(output_matches("%y = binary(%c, %x)\n output %y", sum.commutative()));
}

TEST(Pattern, BacktracksIntoAnEarlierChoice) {
  const Pattern x = any_value();
  const Pattern pattern = op<ops::Binary>(either({x, op<ops::Unary>(x)}), x);
  EXPECT_TRUE(output_matches("%a = unary(%x)\n %y = binary(%a, %x)\n output %y", pattern));
}

TEST(Pattern, AnInnerValueMayEscapeOnlyIfShared) {
  const std::string nodes = "%a = unary(%x)\n %y = clip(%a)\n output %y, %a";
  EXPECT_FALSE(output_matches(nodes, op<ops::Clip>(op<ops::Unary>())));
  EXPECT_TRUE(output_matches(nodes, op<ops::Clip>(op<ops::Unary>().shared())));
}

TEST(Rewrite, CollapsesAChainAndKeepsItsOrigins) {
  Graph g = graph(R"(
    input %x: f32[3]
    %a = clip(%x) min=0 from "a" Relu
    %b = clip(%a) max=6 from "b" Clip
    %c = clip(%b) min=1 from "c" Clip
    output %c)");
  const Pattern x = any_value();
  const Pattern inner = op<ops::Clip>(x);
  const Pattern outer = op<ops::Clip>(inner);
  const Rule merge{
      "merge-clips", outer, {}, [=](const Match& m, Builder& b) {
        return b.add(ops::Clip{m.get<ops::Clip>(inner).clamp.then(m.get<ops::Clip>(outer).clamp)}, {m[x]});
      }};
  EXPECT_EQ(apply_rules(g, {&merge, 1}), 2);
  ASSERT_THAT(op_names(g), ElementsAre("clip"));
  EXPECT_EQ(g[g.nodes()[0]].op.as<ops::Clip>()->clamp, (ops::Clamp{1, 6}));
  EXPECT_THAT(g[g.nodes()[0]].origins,
              ElementsAre(Origin{"c", "Clip"}, Origin{"b", "Clip"}, Origin{"a", "Relu"}));
}

TEST(Rewrite, ARuleThatNeverSettlesIsNamed) {
  Graph g = graph("input %x: f32[3]\n %y = unary(%x)\n output %y");
  const Pattern x = any_value();
  const Rule again{"again", op<ops::Unary>(x), {}, [=](const Match& m, Builder& b) {
                     return b.add(ops::Unary{}, {m[x]});
                   }};
  EXPECT_EQ(error_of([&] { apply_rules(g, {&again, 1}); }), "the rewrite rule again never settles");
}

}  // namespace
}  // namespace rq::test
