#include "runtime/context.h"
#include "support/graphs.h"

namespace rq::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Adds 100 / x to a total that starts at 5, and gives the total before. A run fails if x is 0.
std::shared_ptr<const Model> accumulator(const std::string& backend) {
  ModelFile file{graph(R"(
    input %x: i32[1]
    input %calls: i32[1]
    input %total: i32[1]
    const %one: i32[1] = {1}
    const %hundred: i32[1] = {100}
    %more_calls = binary(%calls, %one) function=add
    %share = binary(%hundred, %x) function=div
    %new_total = binary(%total, %share) function=add
    output %total as "before"
    output %calls as "count"
    output %more_calls
    output %new_total)"),
                 "text"};
  file.states = {tensor("i32[1] = {0}"), tensor("i32[1] = {5}")};
  return std::make_shared<const Model>(std::move(file), Options{.backend = backend, .threads = 1});
}

/// The total and the count of calls before this run.
std::vector<double> feed(Context& context, int32_t x) {
  const std::vector<Tensor> outputs = context.run(std::vector{Tensor::list(std::vector{x})});
  return {numbers(outputs.at(0))[0], numbers(outputs.at(1))[0]};
}

TEST(State, IsNoInputOrOutputOfTheModel) {
  const auto model = accumulator("cpu");
  EXPECT_EQ(model->inputs().size(), 1);
  EXPECT_EQ(model->outputs().size(), 2);
  ASSERT_EQ(model->states().size(), 2);
  EXPECT_EQ(model->states()[1].name, "total");
  EXPECT_EQ(model->lowered(std::vector{Extents{1}}).inputs().size(), 3);
  EXPECT_THAT(error_of([&] { Context(model).run(std::vector<Tensor>()); }),
              HasSubstr("expected 1 input ('x'), found 0"));
}

TEST(State, BelongsToEachContextUntilItsReset) {
  for (const char* backend : {"cpu", "reference"}) {
    const auto model = accumulator(backend);
    Context first(model);
    Context second(model);
    EXPECT_THAT(feed(first, 10), ElementsAre(5, 0));
    EXPECT_THAT(feed(first, 1), ElementsAre(15, 1));
    EXPECT_THAT(feed(second, 1), ElementsAre(5, 0));
    EXPECT_THAT(feed(first, 1), ElementsAre(115, 2));
    first.reset();
    EXPECT_THAT(feed(first, 1), ElementsAre(5, 0));
  }
}

TEST(State, IsUnchangedByAFailedRun) {
  for (const char* backend : {"cpu", "reference"}) {
    Context context(accumulator(backend));
    feed(context, 10);
    EXPECT_THAT(error_of([&] { feed(context, 0); }), HasSubstr("zero"));
    EXPECT_THAT(feed(context, 10), ElementsAre(15, 1));
  }
}

TEST(State, AdvancesOnceForEachBinding) {
  Context context(accumulator("cpu"));
  const int32_t x = 50;
  int32_t total = 0;
  int32_t calls = 0;
  const std::vector<void*> outputs{&total, &calls};
  for (const int32_t expected : {5, 7, 9, 11}) {
    context.bind(std::vector{Input{DType::i32, {1}, &x}});
    context.run(outputs);
    EXPECT_THAT(error_of([&] { context.run(outputs); }), HasSubstr("no inputs are bound"));
    EXPECT_EQ(total, expected);
  }
}

}  // namespace
}  // namespace rq::test
