// The clusters of an optimum are runs of the sorted values, so dynamic programming finds it. The best start
// of the last run never moves back as its end moves on, which lets each layer be filled by bisection, in O(n
// log n) steps.
#include "tools/fitting/clustering.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace rq::compression {
namespace {

constexpr size_t most_distinct_values = 65'536;

/// Merges the neighbours that fall in one cell into their weighted mean.
template <class CellOf>
std::vector<WeightedValue> merged_by_cell(const std::vector<WeightedValue>& sorted, const CellOf& cell_of) {
  std::vector<WeightedValue> merged;
  double cell = 0;
  for (const auto& [value, weight] : sorted) {
    if (merged.empty() || cell_of(value) != cell) merged.push_back({value, 0});
    cell = cell_of(value);
    merged.back().weight += weight;
    merged.back().value += (value - merged.back().value) * weight / merged.back().weight;
  }
  return merged;
}

std::vector<WeightedValue> distinct_sorted(std::vector<WeightedValue> values) {
  std::sort(values.begin(), values.end(), [](const auto& a, const auto& b) {
    return a.value != b.value ? a.value < b.value : a.weight < b.weight;
  });
  values = merged_by_cell(values, [](double value) { return value; });
  if (values.size() <= most_distinct_values) return values;
  const double low = values.front().value;
  const double width = (values.back().value - low) / (most_distinct_values - 1);
  return merged_by_cell(values, [&](double value) { return std::round((value - low) / width); });
}

/// The best centre of any run [first, last) of the values, and its cost, in constant time.
class PrefixSums {
 public:
  PrefixSums(const std::vector<WeightedValue>& sorted, bool integers)
      : origin_(sorted[sorted.size() / 2].value), integers_(integers), before_(1) {
    for (const auto& [value, weight] : sorted) {
      const double x = value - origin_;
      const Sums last = before_.back();
      before_.push_back({last.weight + weight, last.linear + weight * x, last.square + weight * x * x});
    }
  }

  double centre(size_t first, size_t last) const { return origin_ + offset(between(first, last)); }

  double cost(size_t first, size_t last) const {
    const Sums run = between(first, last);
    const double c = offset(run);
    return run.square - c * (2 * run.linear - c * run.weight);
  }

 private:
  struct Sums {
    double weight = 0;
    double linear = 0;
    double square = 0;
  };

  Sums between(size_t first, size_t last) const {
    const Sums& a = before_[first];
    const Sums& b = before_[last];
    return {b.weight - a.weight, b.linear - a.linear, b.square - a.square};
  }

  double offset(const Sums& run) const {
    const double mean = run.weight > 0 ? run.linear / run.weight : 0;
    return integers_ ? std::floor(mean + 0.5) : mean;
  }

  /// Sums are taken from the median, where they cancel least.
  double origin_;
  bool integers_;
  std::vector<Sums> before_;
};

/// From the least cost of each prefix in `clusters - 1` runs, that in `clusters` runs. Returns where the last
/// run of each prefix starts.
std::vector<uint32_t> add_run(const PrefixSums& runs, size_t clusters, std::vector<double>& least) {
  struct Subproblem {
    size_t first_end;
    size_t last_end;
    size_t first_start;
    size_t last_start;
  };
  const size_t size = least.size() - 1;
  std::vector<double> next(least.size(), std::numeric_limits<double>::infinity());
  std::vector<uint32_t> starts(least.size());
  for (std::vector<Subproblem> pending = {{clusters, size, clusters - 1, size - 1}}; !pending.empty();) {
    const Subproblem range = pending.back();
    pending.pop_back();
    const size_t end = (range.first_end + range.last_end) / 2;
    size_t best = range.first_start;
    for (size_t start = best; start <= std::min(range.last_start, end - 1); ++start) {
      const double cost = least[start] + runs.cost(start, end);
      if (cost >= next[end]) continue;
      next[end] = cost;
      best = start;
    }
    starts[end] = static_cast<uint32_t>(best);
    if (end > range.first_end) pending.push_back({range.first_end, end - 1, range.first_start, best});
    if (end < range.last_end) pending.push_back({end + 1, range.last_end, best, range.last_start});
  }
  least = std::move(next);
  return starts;
}

}  // namespace

std::vector<double> cluster(std::vector<WeightedValue> values, int count, bool integers) {
  for (WeightedValue& item : values) item.value = integers ? std::floor(item.value + 0.5) : item.value;
  values = distinct_sorted(std::move(values));
  std::vector<double> centres;
  if (std::ssize(values) <= count) {
    for (const WeightedValue& item : values) centres.push_back(item.value);
    return centres;
  }

  const PrefixSums runs(values, integers);
  std::vector<double> least(values.size() + 1);
  for (size_t end = 1; end < least.size(); ++end) least[end] = runs.cost(0, end);
  std::vector<std::vector<uint32_t>> starts = {std::vector<uint32_t>(least.size())};
  while (std::ssize(starts) < count) starts.push_back(add_run(runs, starts.size() + 1, least));

  for (size_t end = values.size(); !starts.empty(); starts.pop_back()) {
    const size_t start = starts.back()[end];
    centres.push_back(std::clamp(runs.centre(start, end), values[start].value, values[end - 1].value));
    end = start;
  }
  std::reverse(centres.begin(), centres.end());
  return centres;
}

size_t nearest_entry(std::span<const double> table, double value) {
  size_t best = 0;
  double least = std::numeric_limits<double>::infinity();
  for (size_t i = 0; i < table.size(); ++i) {
    const double distance = std::abs(table[i] - value);
    best = distance < least ? i : best;
    least = std::min(distance, least);
  }
  return best;
}

}  // namespace rq::compression
