// Running totals over the samples. None grows with their number.
#pragma once

#include <cmath>

#include "tools/compare/real_values.h"
#include "tools/graph_queries.h"

namespace rq::comparing {

inline std::optional<double> share_of(int64_t part, int64_t whole) {
  return whole > 0 ? std::optional(static_cast<double>(part) / static_cast<double>(whole)) : std::nullopt;
}

/// `expected` is what the baseline's layer gives on the candidate's operands, and `found` what the
/// candidate's gave.
struct LayerStats {
  /// Of the candidate's tensor, if it has one scale.
  std::optional<TensorRange> range{};

  int64_t samples = 0;
  int64_t elements = 0;
  /// `found` against the baseline's plain run.
  SignalAndNoise total{};
  /// `found` against `expected`.
  SignalAndNoise own{};
  /// The parts of `own.noise` that quantizing `expected` would cause by itself, even with exact arithmetic.
  double clipping_noise = 0;
  double rounding_noise = 0;
  /// The sum of `expected * (found - expected)`. Over `own.signal`, it is the error of the layer's gain.
  double correlation = 0;

  int64_t differing = 0;
  int64_t clipped = 0;
  int64_t not_finite = 0;
  /// Values of `expected` that are neither masked nor 0, and those of them that `found` has as 0.
  int64_t nonzero = 0;
  int64_t zeroed = 0;
  /// The lowest value of a mask in `expected`, or 0. No other figure counts the masked values' size.
  double mask = 0;
  double largest_error = 0;
  /// Of `expected`.
  double lowest = INFINITY;
  double highest = -INFINITY;
  std::vector<double> channel_peaks{};

  /// Returns this sample's part of `own.noise`.
  double add(RealValues plain, RealValues expected, RealValues found);
  void add_channels(const RealValues& expected, const Extents& extents, int axis);

  double own_snr() const { return decibels(total.signal, own.noise); }
  double peak() const { return std::max(std::abs(lowest), std::abs(highest)); }
  std::optional<double> clipped_share() const { return range ? share_of(clipped, elements) : std::nullopt; }
  std::optional<double> range_used() const;

 private:
  void add_storing(const RealValues& expected);
};

/// The best class in each row of a tensor that is a list of scores. Empty for any other.
std::vector<int64_t> best_classes(const Tensor& scores);

struct OutputStats {
  SignalAndNoise power{};
  int64_t rows = 0;
  int64_t agreeing_rows = 0;
  int64_t other_sizes = 0;
  /// For each class, whether it was the baseline's best in some row.
  std::vector<bool> seen_classes{};

  void add(const Tensor& baseline, const Tensor& candidate, RelativeLayout layout);
  std::optional<double> top1_agreement() const { return share_of(agreeing_rows, rows); }
};

}  // namespace rq::comparing
