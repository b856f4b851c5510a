#include "tools/compare/mask.h"

#include <algorithm>

namespace rq::comparing {

AttentionMask::AttentionMask(const RealValues& values) {
  constexpr double highest_mask = -1000;
  constexpr double least_gap = 16;
  double lowest = 0;
  double lowest_finite = 0;
  for (const double value : values) {
    lowest = std::min(lowest, value);
    if (is_measurable(value)) lowest_finite = std::min(lowest_finite, value);
  }
  if (lowest > highest_mask) return;

  // Where several masks are added, some values are a few times as low as others.
  const double threshold = lowest_finite / 4;
  // Low values alone may be ordinary ones, such as log-likelihoods, unless they are absurdly low.
  constexpr double highest_whole_mask = -1e8;
  const bool has_rest = std::ranges::any_of(values, [&](double value) { return value > threshold; });
  const bool stands_apart = lowest_finite <= (has_rest ? highest_mask : highest_whole_mask) &&
                            std::ranges::none_of(values, [&](double value) {
                              return value > threshold && std::abs(value) * least_gap > -lowest_finite;
                            });
  if (!stands_apart && std::isfinite(lowest)) return;
  lowest_ = lowest;
  if (stands_apart) threshold_ = threshold;
  for (const double value : values) {
    if (!hides(value)) hidden_below_ = std::min(hidden_below_, value);
  }
  hidden_below_ -= hiding_distance;
}

double AttentionMask::remove(RealValues& expected, RealValues& found) const {
  double noise = 0;
  for (size_t i = 0; *this && i < expected.size(); ++i) {
    if (!hides(expected[i])) continue;
    expected[i] = 0;
    // NaN stays NaN.
    found[i] = std::max(found[i] - hidden_below_, 0.0);
    if (is_measurable(found[i])) noise += found[i] * found[i];
  }
  return noise;
}

}  // namespace rq::comparing
