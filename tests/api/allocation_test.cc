// Counts allocations, and makes them fail, by standing in for the C library's allocator, which `new` calls
// too.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "api/models.h"

namespace {
std::atomic<int64_t> allocations;
std::atomic<int64_t> failing_allocation;

[[maybe_unused]] bool next_allocation_fails() { return ++allocations == failing_allocation; }
}  // namespace

// A sanitizer has an allocator of its own in this place.
#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define REQUANT_SANITIZED
#endif
#endif
#if defined(__GLIBC__) && !defined(REQUANT_SANITIZED) && !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__)
// NOLINTBEGIN(readability-*): the C library's names
#pragma GCC visibility push(default)
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept { return next_allocation_fails() ? nullptr : __libc_malloc(size); }
void* calloc(size_t count, size_t size) noexcept {
  return next_allocation_fails() ? nullptr : __libc_calloc(count, size);
}
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return next_allocation_fails() ? nullptr : __libc_memalign(alignment, size);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-*)
constexpr bool counts_allocations = true;
#else
constexpr bool counts_allocations = false;
#endif

namespace rq::test {
namespace {

void expect_only_the_first_run_to_allocate(const requant::Model& model, const requant::Input& input,
                                           const requant::Output& output) {
  if (!counts_allocations) GTEST_SKIP() << "allocations can be counted only with glibc's own allocator";
  const int64_t at_start = allocations;
  requant::Context context(model);
  context.run({input}, {output});
  const int64_t after_first = allocations;
  for (int run = 0; run < 10; ++run) context.run({input}, {output});
  const int64_t in_later_runs = allocations - after_first;
  EXPECT_GT(after_first, at_start);
  EXPECT_EQ(in_later_runs, 0);
}

TEST(Allocation, NoneInARunWithFixedShapes) {
  const std::vector<int8_t> pixels = picture_of_seven();
  std::array<int8_t, 10> scores{};
  for (const int threads : {1, 3}) {
    expect_only_the_first_run_to_allocate(digits_model({.threads = threads}), requant::input(pixels),
                                          requant::output(scores));
  }
}

TEST(Allocation, NoneInARunWithState) {
  const std::array<int32_t, 1> x = {1};
  std::array<int32_t, 1> sum{};
  expect_only_the_first_run_to_allocate(summing_model(), requant::input(x), requant::output(sum));
}

TEST(Allocation, NoneInARunThatRepeatsItsShapes) {
  const std::array<float, 12> x{};
  const std::array<int64_t, 2> shape = {3, 4};
  std::array<float, 12> y{};
  expect_only_the_first_run_to_allocate(doubling_model(), requant::input(x, shape), requant::output(y));
}

/// Repeats `attempt` with each `step`th of its allocations failing in turn. It returns whether it gave the
/// right result, which it must unless it reports the failure.
void expect_to_survive_failed_allocations(int64_t step, bool (*attempt)()) {
  if (!counts_allocations) GTEST_SKIP() << "allocations can be failed only with glibc's own allocator";
  int reported = 0;
  for (int64_t nth = 1;; nth += step) {
    failing_allocation = allocations + nth;
    try {
      const bool is_right = attempt();
      const bool has_failed = allocations >= failing_allocation.exchange(0);
      ASSERT_TRUE(is_right) << "allocation " << nth;
      if (!has_failed) break;
    } catch (const requant::Error& error) {
      ASSERT_EQ(error.status(), REQUANT_OUT_OF_MEMORY) << "allocation " << nth << ": " << error.what();
      ++reported;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it was one of this test's own
    }
  }
  EXPECT_GT(reported, 10);
}

TEST(Allocation, AFailureInLoadingOrPlanningIsReported) {
  expect_to_survive_failed_allocations(1, [] {
    const std::array<float, 4> x = {1, 2, 3, 4};
    const std::array<int64_t, 2> shape = {1, 4};
    std::array<float, 4> y{};
    requant::Context(doubling_model()).run({requant::input(x, shape)}, {requant::output(y)});
    return y == std::array<float, 4>{2, 4, 6, 8};
  });
}

TEST(Allocation, AFailureInPackingOrRunningIsReported) {
  expect_to_survive_failed_allocations(std::getenv("REQUANT_SLOW_TESTS") != nullptr ? 1 : 37, [] {
    const std::vector<int8_t> pixels = picture_of_seven();
    std::array<int8_t, 10> scores{};
    requant::Context(digits_model({.threads = 3})).run({requant::input(pixels)}, {requant::output(scores)});
    return std::max_element(scores.begin(), scores.end()) == &scores[7];
  });
}

}  // namespace
}  // namespace rq::test
