#include "tools/compare/tallies.h"

namespace rq::comparing {
namespace {

/// The number of scores in a row, if the tensor has one long axis beside its batch. Otherwise 0.
int64_t class_count(const Extents& extents) {
  const Extents sample = extents.size() > 1 ? extents.slice(1, extents.size()) : extents;
  const int64_t count = sample.product();
  // [batch, n, 1] has one score for each of n things.
  if (sample.size() == 2 && sample[1] == 1) return 0;
  return count > 1 && sample.contains(count) ? count : 0;
}

}  // namespace

double LayerTally::add(const Reals& plain, const Reals& wanted, const Reals& found) {
  samples += 1;
  elements += std::ssize(wanted);
  total.add(plain, found);
  double noise = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!is_measurable(wanted[i])) continue;
    const double error = error_of(wanted[i], found[i]);
    own.signal += wanted[i] * wanted[i];
    noise += error * error;
    correlation += wanted[i] * error;
    differing += error != 0 ? 1 : 0;
    not_finite += is_measurable(found[i]) ? 0 : 1;
    largest_error = std::max(largest_error, std::abs(error));
    lowest = std::min(lowest, wanted[i]);
    highest = std::max(highest, wanted[i]);
  }
  own.noise += noise;
  if (range) add_storing(wanted);
  return noise;
}

void LayerTally::add_storing(const Reals& wanted) {
  const auto [low, high, step] = *range;
  for (const double value : wanted) {
    if (!is_measurable(value)) continue;
    const double excess = std::max(low - value, value - high);
    if (excess > step / 2) {
      clipped += 1;
      clipping_noise += excess * excess;
    } else {
      const double remainder = value - step * std::rint(value / step);
      rounding_noise += remainder * remainder;
    }
  }
}

void LayerTally::add_channels(const Reals& wanted, const Extents& extents, int axis) {
  if (axis < 0) axis += extents.size();
  if (axis < 0 || axis >= extents.size() || wanted.empty()) return;
  if (channel_peaks.empty()) channel_peaks.resize(extents[axis]);
  if (std::ssize(channel_peaks) != extents[axis]) return;
  const int64_t run = extents.slice(axis + 1, extents.size()).product();
  for (const double* value = wanted.data(); value != wanted.data() + wanted.size();) {
    for (double& channel_peak : channel_peaks) {
      for (int64_t i = 0; i < run; ++i) channel_peak = std::max(channel_peak, std::abs(*value++));
    }
  }
}

std::optional<double> LayerTally::clipped_share() const {
  if (!range || elements == 0) return std::nullopt;
  return static_cast<double>(clipped) / static_cast<double>(elements);
}

std::optional<double> LayerTally::range_used() const {
  if (!range || lowest > highest || range->high <= range->low) return std::nullopt;
  // Zero is in every range, whether or not the values come near it.
  const double used =
      std::min(std::max(highest, 0.0), range->high) - std::max(std::min(lowest, 0.0), range->low);
  return std::max(used, 0.0) / (range->high - range->low);
}

void OutputTally::add(const Tensor& baseline, const Tensor& candidate, Layout layout) {
  const Extents extents = baseline.type().extents();
  if (extents.product() != candidate.type().element_count()) {
    other_sizes += 1;
    return;
  }
  const Reals wanted = RealView(baseline).all();
  const Reals found = RealView(candidate, layout, extents).all();
  energies.add(wanted, found);
  const int64_t classes = holds_reals(baseline.type()) ? class_count(extents) : 0;
  for (int64_t start = 0; classes > 0 && start < std::ssize(wanted); start += classes) {
    const auto best = [&](const Reals& scores) {
      return std::max_element(scores.begin() + start, scores.begin() + start + classes) - scores.begin();
    };
    rows += 1;
    agreeing_rows += best(wanted) == best(found) ? 1 : 0;
  }
}

}  // namespace rq::comparing
