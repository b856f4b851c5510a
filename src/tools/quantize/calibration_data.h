// The samples of a quantization. A quarter, up to a bound, is set aside to choose and to measure on.
#pragma once

#include <set>

#include "base/thread_pool.h"
#include "tools/fitting/samples.h"

namespace rq::quantizing {

using Progress = FunctionRef<void(double)>;

/// The progress of a step that runs from `from` to `to` of `whole`.
inline auto part_of(Progress whole, double from, double to) {
  return [=](double done) { whole(from + (to - from) * done); };
}

class CalibrationData {
 public:
  /// Fails if there are too few samples, if one is not finite or gives outputs that are not, or if all give
  /// the same outputs.
  CalibrationData(Probe& original, std::string path, InputOptions reading, Progress progress);

  int64_t calibration_count() const { return sets_.seen - std::ssize(sets_.held_out); }
  /// As many of the calibration samples as there was room for, in a shuffled order.
  std::span<const Sample> kept() const { return sets_.fitted; }
  std::span<const Sample> held_out() const { return sets_.held_out; }
  /// The inputs that hold an attention mask in some sample.
  const std::set<ValueId>& masked_inputs() const { return masked_inputs_; }

  /// Runs a probe of a whole graph on every calibration sample, whether it was kept or must be read again.
  /// `observe` gets the place of each shown value and its tensor, on several threads. Fails if one is not
  /// finite.
  void stream(const Graph& graph, Probe& probe, ThreadPool& pool,
              FunctionRef<void(size_t, const ConstView&)> observe, Progress progress) const;

 private:
  void check_inputs(const Probe& original, const Sample& sample);

  std::string path_;
  InputOptions reading_;
  std::vector<PortInfo> inputs_;
  compression::SampleSets sets_;
  std::set<ValueId> masked_inputs_;
};

}  // namespace rq::quantizing
