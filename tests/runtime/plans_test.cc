#include <random>

#include "ir/interpreter.h"
#include "plan/arena.h"
#include "runtime/context.h"
#include "support/graphs.h"

namespace rq::test {
namespace {

using testing::ElementsAre;

std::shared_ptr<const Model> model_of(std::string_view text, const Options& options = {}) {
  return std::make_shared<const Model>(ModelFile{graph(text), "text"}, options);
}

std::vector<Tensor> run_on(Context& context, const std::vector<std::string>& inputs) {
  std::vector<Tensor> tensors(inputs.size());
  std::transform(inputs.begin(), inputs.end(), tensors.begin(), tensor);
  return context.run(tensors);
}

TEST(Arena, NoTwoLiveBlocksOverlap) {
  std::mt19937 random(1);
  for (const size_t count : {0, 1, 10, 100, 700}) {
    std::vector<Block> blocks(count);
    for (Block& block : blocks) {
      block.first = random() % 40;
      block = {static_cast<int64_t>(random() % 1000), block.first,
               block.first + static_cast<int64_t>(random() % 40)};
    }
    const auto [offsets, bytes] = plan_arena(blocks, 16);
    for (size_t a = 0; a < count; ++a) {
      ASSERT_TRUE(offsets[a] % 16 == 0 && offsets[a] + blocks[a].bytes <= bytes);
      for (size_t b = 0; b < a; ++b) {
        const bool together = blocks[a].first <= blocks[b].last && blocks[b].first <= blocks[a].last;
        const bool apart =
            offsets[a] + blocks[a].bytes <= offsets[b] || offsets[b] + blocks[b].bytes <= offsets[a];
        ASSERT_TRUE(!together || apart || blocks[a].bytes == 0 || blocks[b].bytes == 0);
      }
    }
  }
}

TEST(Arena, AChainNeedsOnlyItsLargestPair) {
  const std::vector<Block> chain = {{100, 0, 1}, {10, 1, 2}, {300, 2, 3}, {50, 3, 4}};
  EXPECT_EQ(plan_arena(chain, 1).bytes, 350);
}

TEST(Arena, LargeBlocksShareSpaceBesideVeryManySmallOnes) {
  std::vector<Block> blocks(1000, {1, 0, 100});
  for (int64_t step = 1; step < 100; ++step) blocks.push_back({10000, step, step + 1});
  EXPECT_LE(plan_arena(blocks, 1).bytes, 21000);
}

constexpr std::string_view open_batch = R"(
  input %x: i8<1:0>[batch,2,?,3]
  const %w: i8[40,2,2,2] = {3}
  %y: i8<1:0> = conv(%x, %w) layout=channels_first multipliers=[0.05]
  %shape = shape_of(%y) end=1
  const %rest: i64[1] = {-1}
  %target = concat(%shape, %rest)
  %flat = reshape(%y) shape=%target
  output %flat)";

TEST(Plans, ShapesMayChangeFromRunToRun) {
  for (const std::string backend : {"cpu", "reference"}) {
    Context context(model_of(open_batch, {.backend = backend}));
    // More shapes than the cache holds, and then the first ones again.
    for (int64_t i = 0; i < 80; ++i) {
      const std::vector inputs = {random_tensor(Type{DType::i8, {1 + i % 2, 2, 2 + i % 70, 3}}, i)};
      ASSERT_EQ(context.run(inputs), interpret(graph(open_batch), inputs));
    }
  }
}

TEST(Plans, ShapeArithmeticLeavesNoStep) {
  Context context(model_of(open_batch));
  for (const StepTime& time : context.profile(std::vector{tensor("i8[2,2,4,3] = {1}")}))
    EXPECT_NE(time.step.kernel, "reference");
}

TEST(Plans, AnInputsValueMayDecideAShape) {
  Context context(model_of("input %x: u8[6]\n input %to: i64[2]\n %y = reshape(%x) shape=%to\n output %y"));
  EXPECT_EQ(run_on(context, {"u8[6] = {7}", "i64[2] = {2, 3}"})[0], tensor("u8[2,3] = {7}"));
  EXPECT_EQ(run_on(context, {"u8[6] = {8}", "i64[2] = {6, 1}"})[0], tensor("u8[6,1] = {8}"));
  EXPECT_THAT(error_of([&] { run_on(context, {"u8[6] = {8}", "i64[2] = {4, 4}"}); }),
              testing::HasSubstr("reshape"));
  EXPECT_EQ(run_on(context, {"u8[6] = {9}", "i64[2] = {2, 3}"})[0], tensor("u8[2,3] = {9}"));
}

TEST(Plans, TheRestIsPlannedAfterAComputedSize) {
  Context context(model_of(R"(
    input %x: i32[4]
    %peak = arg_extreme(%x) keep_axis=true
    %head = slice(%x) starts=[0] ends=%peak
    %low = arg_extreme(%head) smallest=true keep_axis=true
    %y = slice(%x) starts=%low ends=%peak
    output %y, %peak)"));
  EXPECT_THAT(run_on(context, {"i32[4] = {2, 1, 5, 9}"}),
              ElementsAre(tensor("i32[2] = {1, 5}"), tensor("i64[1] = {3}")));
  EXPECT_THAT(run_on(context, {"i32[4] = {2, 7, 5, 0}"}),
              ElementsAre(tensor("i32[1] = {2}"), tensor("i64[1] = {1}")));
}

TEST(Inputs, AWrongOneIsNamed) {
  Context context(model_of("input %a: f32[n,2]\n input %b: f32[n,2]\n %y = binary(%a, %b)\n output %y"));
  const auto error_for = [&](const std::vector<std::string>& inputs) {
    return error_of([&] { run_on(context, inputs); });
  };
  EXPECT_EQ(error_for({"f32[1,2] = {0}"}), "expected 2 inputs ('a', 'b'), found 1");
  EXPECT_EQ(error_for({"f32[1,2] = {0}", "u8[1,2] = {0}"}), "input 'b': expected f32[n,2], found u8[1,2]");
  EXPECT_EQ(error_for({"f32[2] = {0}", "f32[1,2] = {0}"}), "input 'a': expected f32[n,2], found f32[2]");
  EXPECT_EQ(error_for({"f32[3,2] = {0}", "f32[1,2] = {0}"}),
            "input 'b': expected the dimension 'n' to be 3, as in input 'a', found 1");
}

TEST(Options, AnUnknownChoiceListsTheKnownOnes) {
  EXPECT_EQ(error_of([] { model_of(open_batch, {.backend = "gpu"}); }),
            "expected the back end cpu, reference, openvino[:DEVICE] or nnapi[:DEVICE], found 'gpu'");
  EXPECT_THAT(error_of([] { model_of(open_batch, {.isa = "mmx"}); }),
              testing::HasSubstr("scalar), found 'mmx'"));
  EXPECT_EQ(error_of([] { model_of(open_batch, {.shapes = {{"z", {1}}}}); }),
            "a shape is given for 'z', but the model's inputs are 'x', and its dimensions 'batch'");
}

TEST(Options, AShapeMayNameADimensionOfAllInputs) {
  const auto load = [](NamedShapes shapes) {
    return model_of("input %x: f32[N,M]\n input %y: f32[M]\n %z = binary(%x, %y)\n output %z",
                    {.shapes = std::move(shapes)});
  };
  const auto model = load({{"M", {3}}});
  EXPECT_EQ(to_text(model->inputs()[0].type.shape), "[N,3]");
  EXPECT_EQ(to_text(model->inputs()[1].type.shape), "[3]");
  EXPECT_EQ(to_text(load({{"x", {2, 3}}, {"M", {3}}})->outputs()[0].type.shape), "[2,3]");
  EXPECT_THAT(error_of([&] { load({{"x", {2, 4}}, {"M", {3}}}); }), testing::HasSubstr("input 'x'"));
  EXPECT_EQ(error_of([&] { load({{"M", {3, 1}}}); }), "expected one size for the dimension 'M', found [3,1]");
  EXPECT_EQ(error_of([&] { load({{"K", {3}}}); }),
            "a shape is given for 'K', but the model's inputs are 'x', 'y', and its dimensions 'M', 'N'");
}

}  // namespace
}  // namespace rq::test
