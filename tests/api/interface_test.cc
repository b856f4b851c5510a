#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <functional>
#include <thread>

#include "api/models.h"

namespace rq::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string failure_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const requant::Error& error) {
    return error.what();
  }
  return "no error";
}

std::vector<int64_t> shape_of(const requant::TensorInfo& info) {
  return {info.shape, info.shape + info.rank};
}

std::array<int8_t, 10> scores_for(requant::Context& context, const std::vector<int8_t>& pixels) {
  std::array<int8_t, 10> scores{};
  context.run({requant::input(pixels)}, {requant::output(scores)});
  return scores;
}

TEST(Interface, DescribesInputsAndOutputs) {
  const requant::Model model = digits_model();
  ASSERT_EQ(model.input_count(), 1U);
  const requant::TensorInfo& input = model.input(0);
  EXPECT_STREQ(input.name, "picture");
  EXPECT_EQ(input.type, REQUANT_INT8);
  EXPECT_THAT(shape_of(input), ElementsAre(1, 31, 31, 1));
  EXPECT_EQ(input.bytes, 961);
  ASSERT_EQ(input.scale_count, 1U);
  EXPECT_FLOAT_EQ(input.scales[0], 1.0F / 255);
  EXPECT_EQ(input.zero_points[0], -128);
  EXPECT_EQ(input.block_size, 0);
  EXPECT_THROW(model.output(1), std::out_of_range);

  const requant::Model open = doubling_model();
  EXPECT_THAT(shape_of(open.output(0)), ElementsAre(-1, 4));
  EXPECT_EQ(open.output(0).bytes, -1);
  EXPECT_EQ(open.output(0).scale_count, 0U);
}

TEST(Interface, AContextOutlivesItsModelAndItsReset) {
  requant::Context context(digits_model());
  const auto scores = scores_for(context, picture_of_seven());
  EXPECT_EQ(std::max_element(scores.begin(), scores.end()) - scores.begin(), 7);
  context.reset();
  EXPECT_EQ(scores_for(context, picture_of_seven()), scores);
}

TEST(Interface, SaysHowMuchRoomAnOpenOutputNeeds) {
  requant::Context context(doubling_model());
  const std::vector<float> x = {1, 2, 3, 4, 5, 6, 7, 8};
  const std::array<int64_t, 2> shape = {2, 4};
  const requant::Input input = requant::input(x, shape);
  std::vector<float> y(4);
  const requant::Output too_small = requant::output(y);
  EXPECT_EQ(requant_context_run(context.get(), &input, 1, &too_small, 1), REQUANT_OUTPUT_TOO_SMALL);
  EXPECT_THAT(y, testing::Each(0));
  EXPECT_THAT(shape_of(context.output(0)), ElementsAre(2, 4));

  y.resize(context.output(0).bytes / sizeof(float));
  context.run({input}, {requant::output(y)});
  EXPECT_THAT(y, ElementsAre(2, 4, 6, 8, 10, 12, 14, 16));
}

TEST(Interface, RefusesBadBuffers) {
  requant::Context context(doubling_model());
  std::array<float, 4> x{};
  std::array<float, 5> y{};
  const std::array<int64_t, 2> row = {1, 4};
  const auto run = [&](const requant::Input& input, const requant::Output& output) {
    return failure_of([&] { context.run({input}, {output}); });
  };
  const auto run_shaped = [&](std::array<int64_t, 2> shape) {
    return run(requant::input(x, shape), requant::output(y));
  };
  EXPECT_THAT(run(requant::input(x), requant::output(y)), HasSubstr("input 'x': it needs a shape"));
  EXPECT_THAT(run(requant::input(y, row), requant::output(x)), HasSubstr("takes 16 bytes, found 20"));
  EXPECT_THAT(run(requant::input(std::array<int32_t, 4>{}, row), requant::output(y)),
              HasSubstr("expected f32 data, found i32"));
  EXPECT_THAT(run(requant::input(x, row), requant::output(x)), HasSubstr("overlaps an input"));
  EXPECT_THAT(run(requant::input(x, row), {nullptr, 16}), HasSubstr("NULL"));
  EXPECT_THAT(run(requant::input(x, row), {reinterpret_cast<char*>(y.data()) + 1, 16}), HasSubstr("aligned"));
  EXPECT_THAT(run_shaped({2, 2}), HasSubstr("'x'"));
  EXPECT_THAT(run_shaped({-1, -4}), HasSubstr("-1"));
  EXPECT_THAT(run_shaped({INT64_MAX, 4}), HasSubstr("overflows"));
  EXPECT_THAT(failure_of([&] { context.run({}, {requant::output(y)}); }),
              HasSubstr("expected 1 input, found 0"));
  EXPECT_EQ(run_shaped(row), "no error");
}

TEST(Interface, RefusesAByteThatIsNoBoolean) {
  requant::Context context(negating_model());
  const std::array<uint8_t, 2> flags = {0, 2};
  std::array<uint8_t, 2> result{};
  requant::Input input = requant::input(flags);
  input.type = REQUANT_BOOL;
  EXPECT_THAT(failure_of([&] { context.run({input}, {requant::output(result)}); }),
              HasSubstr("expected bool values from 0 to 1, found 2"));
}

TEST(Interface, AFailedLoadLeavesNullAndAMessage) {
  auto* model = reinterpret_cast<requant_model*>(this);
  EXPECT_EQ(requant_model_load_file("no such model", nullptr, &model), REQUANT_FAILED);
  EXPECT_EQ(model, nullptr);
  EXPECT_THAT(requant_last_error(), HasSubstr("'no such model'"));
  std::thread([] { EXPECT_STREQ(requant_last_error(), ""); }).join();

  EXPECT_THAT(failure_of([] { requant::Model::load_memory({}); }), HasSubstr("empty"));
  EXPECT_THAT(failure_of([] { digits_model({.backend = "abacus"}); }), HasSubstr("'abacus'"));
  EXPECT_THAT(failure_of([] { digits_model({.backend_options = {"cache=here"}}); }), HasSubstr("'cache'"));
  const requant_options uninitialized{};
  EXPECT_EQ(requant_model_load_memory("", 0, &uninitialized, &model), REQUANT_FAILED);
  EXPECT_THAT(requant_last_error(), HasSubstr("REQUANT_OPTIONS_INIT"));
}

TEST(Interface, NullIsAnErrorAndNeverACrash) {
  requant_model* model = nullptr;
  requant_context* context = nullptr;
  EXPECT_EQ(requant_model_load_file(nullptr, nullptr, &model), REQUANT_FAILED);
  EXPECT_EQ(requant_model_load_file("model", nullptr, nullptr), REQUANT_FAILED);
  EXPECT_EQ(requant_model_load_memory(nullptr, 8, nullptr, &model), REQUANT_FAILED);
  EXPECT_EQ(requant_context_create(nullptr, &context), REQUANT_FAILED);
  EXPECT_EQ(requant_context_run(nullptr, nullptr, 0, nullptr, 0), REQUANT_FAILED);
  EXPECT_EQ(requant_context_reset(nullptr), REQUANT_FAILED);
  EXPECT_EQ(requant_model_input(nullptr, 0), nullptr);
  EXPECT_EQ(requant_model_warning(nullptr, 0), nullptr);
  EXPECT_EQ(requant_context_output(nullptr, 0), nullptr);
  requant_context_free(nullptr);
  requant_model_free(nullptr);
}

void on_eight_threads(const std::function<void(int)>& work) {
  std::array<std::thread, 8> threads;
  for (int index = 0; index < std::ssize(threads); ++index) threads[index] = std::thread(work, index);
  for (std::thread& thread : threads) thread.join();
}

TEST(Threads, EightShareAModel) {
  const requant::Model model = digits_model({.threads = 2});
  const requant::Model reference = digits_model({.backend = "reference"});
  on_eight_threads([&](int index) {
    std::vector<int8_t> pixels = picture_of_seven();
    std::rotate(pixels.begin(), pixels.begin() + 97 * index, pixels.end());
    requant::Context plain(reference);
    const auto expected = scores_for(plain, pixels);
    requant::Context context(model);
    for (int run = 0; run < 20; ++run) EXPECT_EQ(scores_for(context, pixels), expected);
  });
}

TEST(Threads, EightPlanForNewShapesAtOnce) {
  const requant::Model model = doubling_model();
  on_eight_threads([&](int index) {
    requant::Context context(model);
    for (int64_t run = 0; run < 50; ++run) {
      const std::array<int64_t, 2> shape = {1 + (run * 7 + index) % 40, 4};
      const std::vector<float> x(shape[0] * 4, static_cast<float>(index));
      std::vector<float> y(x.size());
      context.run({requant::input(x, shape)}, {requant::output(y)});
      EXPECT_EQ(y, std::vector<float>(x.size(), static_cast<float>(2 * index)));
    }
  });
}

TEST(Interface, CarriesStateUntilAReset) {
  requant::Context context(summing_model());
  const auto add = [&](int32_t value) {
    const std::array x = {value};
    std::array<int32_t, 1> sum{};
    context.run({requant::input(x)}, {requant::output(sum)});
    return sum[0];
  };
  EXPECT_EQ(add(3), 3);
  EXPECT_EQ(add(4), 7);
  context.reset();
  EXPECT_EQ(add(4), 4);
}

}  // namespace
}  // namespace rq::test
