// The layers below the graph: text, threads and rounding.
#include <atomic>
#include <cmath>
#include <random>

#include "base/thread_pool.h"
#include "numerics/rescale.h"
#include "support/graphs.h"

namespace rq::test {
namespace {

TEST(Escape, LeavesOnlyPrintableText) {
  EXPECT_EQ(escape("caf\xc3\xa9 \xe2\x82\xac"), "caf\xc3\xa9 \xe2\x82\xac");
  EXPECT_EQ(escape("\x1b[2J\n\\"), R"(\x1b[2J\x0a\\)");
  EXPECT_EQ(escape("\xc0\xaf \xc2\x9b \xed\xa0\x80 \xe2\x82"), R"(\xc0\xaf \xc2\x9b \xed\xa0\x80 \xe2\x82)");
  EXPECT_EQ(escape(std::string{'\xe2', '\x80', '\xae'}), R"(\xe2\x80\xae)");
}

TEST(ThreadPool, RunsEachTaskOnceAndNoThreadTwiceAtATime) {
  ThreadPool pool(5);
  std::vector<std::atomic<int>> busy(5);
  for (int count = 0; count < 300; ++count) {
    std::vector<int> runs(count % 23);
    pool.run(std::ssize(runs), [&](int64_t task, int thread) {
      runs[task] += ++busy[thread];
      --busy[thread];
    });
    ASSERT_THAT(runs, testing::Each(1));
  }
}

TEST(ThreadPool, HandsAFailureToItsCallerAndGoesOn) {
  ThreadPool pool(3);
  for (int64_t failing = 0; failing <= 8; ++failing) {
    const std::string error =
        error_of([&] { pool.run(8, [&](int64_t task, int) { require(task != failing, "task {}", task); }); });
    EXPECT_EQ(error, failing < 8 ? rq::format("task {}", failing) : "no error");
  }
}

TEST(Rescale, EachRuleRoundsItsOwnWay) {
  const auto results = [](double ratio, Rounding rounding, std::vector<int64_t> sums) {
    for (int64_t& sum : sums) sum = rescale(sum, Multiplier::fixed_point(ratio), rounding);
    return sums;
  };
  using testing::ElementsAre;
  EXPECT_THAT(results(0.25, Rounding::two_step, {5, -5, -6}), ElementsAre(2, -1, -2));
  EXPECT_THAT(results(0.25, Rounding::one_step, {5, -5, -6}), ElementsAre(1, -1, -1));
  EXPECT_THAT(results(0.5, Rounding::ties_away, {-3, -1, 1, 3}), ElementsAre(-2, -1, 1, 2));
  EXPECT_THAT(results(0.5, Rounding::float32, {-3, -1, 1, 3, (1 << 25) + 2}),
              ElementsAre(-2, 0, 0, 2, 1 << 24));
  EXPECT_THAT(results(0.5 + 0x1p-17, Rounding::wide, {1 << 20}), ElementsAre(1 << 19));
}

TEST(Rescale, StaysWithinAStepOfTheProductAndNeverWraps) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 20'000; ++i) {
    const int64_t sum = static_cast<int64_t>(random()) >> (random() % 64);
    const Multiplier multiplier{static_cast<int32_t>(random() >> 34 | 1U << 30),
                                static_cast<int32_t>(random() % 200) - 100};
    const double exact = std::clamp(static_cast<double>(sum) * multiplier.value(), -0x1p62, 0x1p62);
    for (const Rounding rounding : {Rounding::two_step, Rounding::one_step, Rounding::ties_away}) {
      ASSERT_NEAR(static_cast<double>(rescale(sum, multiplier, rounding)), exact,
                  0.75 + std::abs(exact) * 1e-15);
    }
  }
}

}  // namespace
}  // namespace rq::test
