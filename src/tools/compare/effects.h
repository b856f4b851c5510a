// What one layer's error does to the outputs. A trial adds that error alone to a plain run of the baseline,
// and runs the rest of the baseline again.
#pragma once

#include "tools/compare/reals.h"
#include "tools/compare/stepper.h"

namespace rq::comparing {

class EffectMeter {
 public:
  /// For each part of the outputs.
  using Harm = std::vector<Energies>;

  /// `outputs` are values of the baseline, which `stepper` runs.
  EffectMeter(Stepper& stepper, const std::vector<ValueId>& outputs);

  /// Adds one trial to `harm`: the run `plain`, but with `value` as `changed`.
  void try_change(const Tensors& plain, ValueId value, Tensor changed, Harm& harm);

  /// Noise over signal, with every part counting alike.
  static double relative_noise(const Harm& harm);

 private:
  /// An output, or one of the tensors that were joined into it: the error of small values would vanish beside
  /// large ones. The scores before a final softmax are a part too, since a confident softmax hides their
  /// error.
  struct Watched {
    ValueId value;
    /// The node that made it by joining, or null.
    const Node* concat = nullptr;
  };

  Harm harm_to(const Watched& watched, const Tensors& plain, const Tensor* changed) const;

  Stepper& stepper_;
  const Graph& graph_;
  std::vector<Watched> watched_;
};

}  // namespace rq::comparing
