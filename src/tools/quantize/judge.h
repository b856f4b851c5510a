// Measuring a quantized graph against the float model.
#pragma once

#include "tools/fitting/fidelity.h"

namespace rq::quantizing {

class Judge {
 public:
  /// Both must outlive it.
  Judge(Probe& original, std::span<const Sample> samples, int threads)
      : reference_(original, samples), samples_(samples), threads_(threads) {}

  /// An input that the graph takes as integers is rounded to them.
  compression::Difference operator()(const Graph& graph);

 private:
  compression::ReferenceOutputs reference_;
  std::span<const Sample> samples_;
  int threads_;
};

/// The sample as the inputs of `model` take it.
Sample sample_for(const Model& model, Sample sample);

}  // namespace rq::quantizing
