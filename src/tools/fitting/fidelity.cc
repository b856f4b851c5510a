#include "tools/fitting/fidelity.h"

#include <algorithm>
#include <cmath>

#include "tools/compare/statistics.h"

namespace rq::compression {

std::vector<Tensor> ReferenceOutputs::outputs_for(size_t sample) {
  if (sample < outputs_.size()) return outputs_[sample];
  std::vector<Tensor> outputs = run_sample(original_, samples_[sample]);
  if (output_bytes_ < most_held_bytes) {
    output_bytes_ += total_bytes(outputs);
    outputs_.push_back(outputs);
  }
  return outputs;
}

Difference ReferenceOutputs::compare(Probe changed, std::span<const Sample> samples) {
  std::vector<comparing::OutputStats> all_stats(original_.shown().size());
  for (size_t sample = 0; sample < samples_.size(); ++sample) {
    const std::vector<Tensor> expected = outputs_for(sample);
    const std::vector<Tensor> found = run_sample(changed, samples[sample]);
    for (size_t i = 0; i < all_stats.size(); ++i)
      all_stats[i].add(expected[i], found[i], comparing::RelativeLayout::same);
  }
  Difference difference{.fidelity = {.snr_db = INFINITY}};
  for (const comparing::OutputStats& stats : all_stats) {
    // An output of another size is as bad as one can be.
    const double snr = stats.other_sizes > 0 ? comparing::decibels(0, 1) : stats.power.snr();
    difference.fidelity.snr_db = std::min(difference.fidelity.snr_db, snr);
    difference.relative_noise += std::pow(10, -snr / 10);
    if (stats.rows == 0 || difference.fidelity.top1_agreement) continue;
    difference.fidelity.top1_agreement = stats.top1_agreement();
    difference.fidelity.classes = std::ssize(stats.seen_classes);
    for (int64_t each = 0; each < difference.fidelity.classes; ++each) {
      if (!stats.seen_classes[each]) difference.fidelity.unseen_classes.push_back(each);
    }
  }
  return difference;
}

}  // namespace rq::compression
