// Measuring every layer, a sample at a time.
#pragma once

#include "tools/compare/effects.h"
#include "tools/compare/layers.h"
#include "tools/compare/tallies.h"

namespace rq::comparing {

class Meter {
 public:
  /// `stepper` defines the baseline's layers, and `effects` runs the trials. `work` is about the number of
  /// multiply-adds in a run. Only the layers marked in `measured` get figures.
  Meter(const Graph& candidate, std::vector<Layer> layers, std::vector<bool> measured, Stepper& stepper,
        EffectMeter effects, double work);

  /// `progress` is called with the share of this sample's trials that is done.
  void add(const Tensors& candidate, const Tensors& plain, FunctionRef<void(double)> progress);

  const std::vector<Layer>& layers() const { return layers_; }
  const LayerTally& tally(size_t layer) const { return tallies_[layer]; }
  /// The outputs' noise over their signal, if this layer alone erred. Empty if there was no trial to spare.
  std::optional<double> effect(size_t layer) const;
  /// The largest magnitude in an operand of one of the baseline's concatenations.
  double joined_peak(ValueId operand) const { return joined_peaks_[index_of(operand)]; }

 private:
  struct Trials {
    int count = 0;
    /// Of the layer's own noise in those samples.
    double noise = 0;
    double largest_noise = 0;
    EffectMeter::Harm harm{};
  };
  /// One layer's error on the current sample.
  struct Fault {
    size_t layer;
    Tensor wanted;
    double noise;
  };

  std::vector<Fault> measure_layers(const Tensors& candidate, const Tensors& plain);
  Reals wanted_reals(size_t index, const Tensor& wanted, const Reals& plain) const;
  double tally_layer(size_t index, const Tensor& plain, const Tensor& wanted, const Tensor& found);
  void keep_due(std::vector<Fault>& faults) const;
  void try_fault(const Fault& fault, const Tensors& candidate, const Tensors& plain);

  std::vector<Layer> layers_;
  std::vector<bool> measured_;
  Stepper& stepper_;
  EffectMeter effects_;
  std::vector<LayerTally> tallies_;
  std::vector<Trials> trials_;
  int usual_trials_ = 1;
  static constexpr size_t most_trials = 768;
  size_t trials_left_ = most_trials;
  std::vector<ValueId> joined_;
  std::vector<double> joined_peaks_;
};

}  // namespace rq::comparing
