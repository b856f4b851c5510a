// Counts allocations by standing in for the C library's allocator, which `new` calls too.
#include <gmock/gmock.h>

#include <array>
#include <atomic>
#include <cstdlib>

#include "api/models.h"

namespace {
std::atomic<int64_t> allocations;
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

void* malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* calloc(size_t count, size_t size) noexcept { return ++allocations, __libc_calloc(count, size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return ++allocations, __libc_memalign(alignment, size);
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

}  // namespace
}  // namespace rq::test
