// The range of each activation, from a histogram of its values.
#pragma once

#include "tools/quantize/calibration_data.h"
#include "tools/quantize/placement.h"

namespace rq::quantizing {

/// Its bins double in width when a value needs that, which is exact. So it takes the same memory for any
/// number of samples, and does not depend on their order.
class Histogram {
 public:
  void add(std::span<const float> values);
  /// It holds 0.
  Interval extremes() const { return extremes_; }
  /// The range of 256 levels with the least squared error, where that of clipping counts `caution` times.
  Interval best_range(double caution) const;

 private:
  static constexpr int64_t half = 4096;
  double clipping_error(double bound) const;

  /// Bin i starts at (i - half) * width_. Zeros are left out, since every range holds them exactly.
  std::vector<int64_t> counts_ = std::vector<int64_t>(2 * half);
  float width_ = 0x1p-100F;
  Interval extremes_{0, 0};
};

using Histograms = std::map<ValueId, Histogram>;

/// A value on which its readers saturate is counted at the edge of the range in which they do not.
Histograms observe_values(const Graph& graph, const Placer& placer, const CalibrationData& data,
                          ThreadPool& pool, Progress progress);

/// The concatenations whose parts are so unlike that one scale would leave some of them few levels.
std::set<NodeId> mixed_range_concats(const Graph& graph, const Histograms& histograms);

class Ranges {
 public:
  /// An infinite `caution` clips nothing that the samples show.
  Ranges(const Graph& graph, const Histograms& histograms, const Scheme& scheme, double caution);

  /// A copy in which the values of each group have the range that holds them all.
  Ranges shared_by(std::span<const std::vector<ValueId>> groups) const;
  Type encoding(ValueId value, int bits) const;

 private:
  struct Both {
    Interval clipped;
    Interval whole;
    bool operator==(const Both&) const = default;
  };
  Both of(ValueId value) const;

  const Graph* graph_;
  bool for_tflite_;
  std::map<ValueId, Both> ranges_;
};

}  // namespace rq::quantizing
