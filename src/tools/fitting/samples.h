// The samples that compression fits to and measures on.
#pragma once

#include "tools/inputs/input_files.h"
#include "tools/probe.h"

namespace rq::compression {

/// A bound on each of the things that are held for all samples: their inputs, the original's outputs, and the
/// tensors in an `ActivationCache`.
inline constexpr int64_t most_held_bytes = int64_t{128} << 20;

int64_t total_bytes(std::span<const Tensor> tensors);

/// The outputs that the model's callers see, without its state.
inline std::vector<ValueId> output_values(const ModelFile& file) {
  return port_values(std::span(file.graph.outputs()).first(file.graph.outputs().size() - file.states.size()));
}

/// A sample ends in the model's initial state. An error names the sample.
inline std::vector<Tensor> run_sample(Probe& probe, const Sample& sample) {
  return in_context([&] { return escape(sample.name); }, [&] { return probe.run(sample.inputs); });
}

/// The calibration samples, and the ones that the result is measured on.
struct SampleSets {
  std::vector<Sample> fitted{};
  std::vector<Sample> held_out{};
  /// How many the data has, with those that were not kept.
  int64_t seen = 0;
};

/// Keeps a bounded number, drawn evenly from all the data, and holds a quarter of them out. Without `fits`
/// all are held out. The same data always gives the same sets, each in a shuffled order.
SampleSets read_samples(std::span<const PortInfo> inputs, const std::string& path,
                        const InputOptions& options, bool fits, FunctionRef<void(double)> progress);

/// Divides samples that are all held out so far.
void hold_out_a_quarter(SampleSets& sets);

/// Whether there are several samples, and the original model gives the same outputs for all.
bool has_constant_outputs(Probe& original, const SampleSets& samples);

/// Exchanges samples between the two sets, so that the held-out ones show as many of the original's classes
/// as they can. A class keeps one sample to fit to, if it had one.
void hold_out_each_class(Probe& original, SampleSets& samples);

/// The output function of SplitMix64, which maps a counter one to one onto pseudo-random numbers.
uint64_t split_mix(uint64_t number);

}  // namespace rq::compression
