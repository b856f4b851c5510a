#include "ir/text_form.h"

#include <random>

#include "ops/catalogue.h"
#include "support/graphs.h"

namespace rq::test {
namespace {

constexpr std::string_view canonical =
    R"(input %x: u8<0.5:128>[batch,8,8,"2 * c"] as "the \x22image\x22\x0a\xff"
input %target: i64[2]
const %w: i8<axis=0 0.1:0 0.2:-3>[2,1,1,3] = {1, 2, 3, 4, 5, -128}
%"conv/out": u8<0.25:0>[batch,8,8,2] = conv(%x, %w, _) rounding=float32 multipliers=[1717986944p-2] max=200 from "c 1" Conv, "q" QuantizeLinear
%a: u8<0.25:0>[batch,8,8,1], %b: u8<0.25:0>[batch,8,8,1] = split(%"conv/out") axis=-1
%z: u8<0.25:0>[...] = reshape(%b) shape=%target
output %z
const %blocks: u4<axis=1 block=2 1:8 2:8>[1,3] = {0, 15, 7}
output %blocks as "other"
const %reals: f32[4] = {0.1, -inf, 1e-45, -0}
output %reals
const %hashes: u64[2] = {1, 18446744073709551615}
output %hashes
)";

TEST(TextForm, PrintsWhatItParsed) { EXPECT_EQ(print_graph(graph(canonical)), canonical); }

TEST(TextForm, EveryOperatorsAttributesParseBack) {
  for (const Op& op : ops::catalogue()) {
    EXPECT_EQ(op.with(op.attributes()).attributes(), op.attributes()) << op.name();
    EXPECT_TRUE(op.set_attributes().empty()) << op.name();
  }
}

TEST(TextForm, RepeatedAndMissingNamesAreMadeUnique) {
  Graph g = graph("input %x: f32[1]\n %a = unary(%x)\n %b = unary(%a)\n output %b");
  g.set_name(g[g.nodes()[0]].result(), "x");
  g.set_name(g[g.nodes()[1]].result(), "");
  EXPECT_EQ(print_graph(g),
            "input %x: f32[1]\n%x.1: f32[1] = unary(%x)\n%0: f32[1] = unary(%x.1)\noutput %0 as \"b\"\n");
}

TEST(TextForm, AnErrorNamesItsLine) {
  const auto error_in = [](const std::string& line) {
    return error_of([&] { graph("input %x: f32[2] // fine\n" + line); });
  };
  EXPECT_EQ(error_in("%y = frobnicate(%x)"), "line 2: expected an operator, found 'frobnicate'");
  EXPECT_EQ(error_in("%y = unary(%z)"), "line 2: expected a value defined above, found 'z'");
  EXPECT_EQ(error_in("%y = clip(%x) low=0"),
            "line 2: there is no attribute 'low'; expected one of: min, max");
  EXPECT_EQ(error_in("%y = clip(%x) min=x"), "line 2: attribute min: expected a number, found 'x'");
  EXPECT_EQ(error_in("%y = binary(%x)"), "line 2: a binary node: expected at least 2 operands, found 1");
  EXPECT_EQ(error_in("const %c: u8[1] = {256}"), "line 2: expected a value that u8 can hold, found 256");
  EXPECT_EQ(error_in("input %x: f32"), "line 2: 'x' is defined twice");
}

TEST(TextForm, DamagedTextParsesOrFailsCleanly) {
  std::mt19937 random(1);
  int refused = 0;
  for (int i = 0; i < 1000; ++i) {
    std::string text(canonical);
    text[random() % text.size()] = text[random() % text.size()];
    if (i % 4 == 0) text.resize(random() % text.size());
    refused += error_of([&] { graph(text); }).starts_with("line ") ? 1 : 0;
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace rq::test
