// Measuring how far a changed model's outputs are from the original's.
#pragma once

#include <optional>
#include <vector>

#include "tools/fitting/samples.h"

namespace rq {

/// How close a model's outputs are to the original's.
struct Fidelity {
  /// Of the real values, for the output that fares worst. Infinite if nothing differs.
  double snr_db = 0;
  /// How often the largest score keeps its place, in the first output that is a list of scores, if one is.
  std::optional<double> top1_agreement{};
  /// The length of that list, and the classes that the original chose for no sample. The agreement says
  /// nothing of those.
  int64_t classes = 0;
  std::vector<int64_t> unseen_classes{};
};

}  // namespace rq

namespace rq::compression {

struct Difference {
  Fidelity fidelity;
  /// Each output's squared errors over its squared values, summed over the outputs.
  double relative_noise = 0;
};

/// The original's outputs on some samples, to compare one changed model after another with.
class ReferenceOutputs {
 public:
  /// Both must outlive it.
  ReferenceOutputs(Probe& original, std::span<const Sample> samples)
      : original_(original), samples_(samples) {}

  /// `samples` start with the same ones, in the form that `changed` takes.
  Difference compare(Probe changed, std::span<const Sample> samples);

 private:
  std::vector<Tensor> outputs_for(size_t sample);

  Probe& original_;
  std::span<const Sample> samples_;
  /// For as many of the first samples as there is room for.
  std::vector<std::vector<Tensor>> outputs_;
  int64_t output_bytes_ = 0;
};

}  // namespace rq::compression
