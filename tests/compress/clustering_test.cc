#include "tools/fitting/clustering.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "tools/compress/budget.h"

namespace rq::compression {
namespace {

using ::testing::ElementsAre;

double error_with(const std::vector<WeightedValue>& values, const std::vector<double>& centres) {
  double error = 0;
  for (const auto& [value, weight] : values)
    error += weight * std::pow(value - centres[nearest_entry(centres, value)], 2);
  return error;
}

TEST(Clustering, FindsTheBestOfAllIntegerTables) {
  constexpr int span = 11;
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    std::vector<WeightedValue> values(1 + random() % 20);
    for (WeightedValue& item : values)
      item = {static_cast<double>(random() % span) - 5, static_cast<double>(1 + random() % 9)};
    const int count = 1 + round % 5;

    double least = INFINITY;
    for (unsigned chosen = 1; chosen < 1U << span; ++chosen) {
      std::vector<double> table;
      for (int bit = 0; bit < span; ++bit) {
        if ((chosen >> bit & 1U) != 0) table.push_back(bit - 5);
      }
      if (std::ssize(table) == count) least = std::min(least, error_with(values, table));
    }
    const std::vector<double> centres = cluster(values, count, true);
    EXPECT_LE(std::ssize(centres), count);
    EXPECT_EQ(error_with(values, centres), least) << round;
  }
}

TEST(Clustering, GivesRealValuesTheirMeans) {
  EXPECT_THAT(cluster({{0.5}, {100}, {1}, {-7, 3}, {-3}}, 3, false), ElementsAre(-7, -0.5, 100));
  EXPECT_THAT(cluster({{2.5}, {2.5}, {-1}}, 4, false), ElementsAre(-1, 2.5));
}

TEST(Clustering, MergesNeighboursAmongVeryManyValues) {
  std::vector<WeightedValue> values(100'000);
  for (size_t i = 0; i < values.size(); ++i) values[i].value = static_cast<double>(i) / 100'000;
  const std::vector<double> centres = cluster(values, 2, false);
  ASSERT_EQ(centres.size(), 2);
  EXPECT_NEAR(centres[0], 0.25, 1e-4);
  EXPECT_NEAR(centres[1], 0.75, 1e-4);
}

WidthChoice total_of(const std::vector<std::vector<WidthChoice>>& tensors, const std::vector<size_t>& picks) {
  WidthChoice total;
  for (size_t i = 0; i < tensors.size(); ++i) {
    total.bytes += tensors[i][picks[i]].bytes - tensors[i][0].bytes;
    total.loss += tensors[i][picks[i]].loss;
  }
  return total;
}

TEST(Budget, FindsTheLeastHarmThatFits) {
  std::mt19937 random(2);
  for (int round = 0; round < 50; ++round) {
    std::vector<std::vector<WidthChoice>> tensors(4, std::vector<WidthChoice>(3));
    for (std::vector<WidthChoice>& alternatives : tensors) {
      int64_t bytes = 0;
      for (WidthChoice& one : alternatives)
        one = {bytes += static_cast<int64_t>(1 + random() % 100), static_cast<double>(random() % 1000)};
    }
    const auto spare = static_cast<int64_t>(random() % 400);

    double least = INFINITY;
    for (size_t code = 0; code < 81; ++code) {
      const WidthChoice total = total_of(tensors, {code % 3, code / 3 % 3, code / 9 % 3, code / 27});
      if (total.bytes <= spare) least = std::min(least, total.loss);
    }
    const WidthChoice found = total_of(tensors, choose_within_budget(tensors, spare));
    EXPECT_LE(found.bytes, spare);
    EXPECT_EQ(found.loss, least) << round;
  }
}

}  // namespace
}  // namespace rq::compression
