#include "tools/fitting/samples.h"

#include <map>

#include "base/integers.h"
#include "tools/compare/statistics.h"

namespace rq::compression {
namespace {

constexpr int64_t most_samples = 4096;
/// Large samples may pass the bound on bytes until there are this many.
constexpr int64_t fewest_kept = 8;
constexpr int64_t most_held_out = 256;

/// For each sample, the best class in the first row of the first list of scores. Empty if there is no such
/// list.
std::vector<int64_t> classes_of(Probe& original, std::span<const Sample> samples) {
  std::vector<int64_t> classes;
  for (const Sample& sample : samples) {
    std::vector<int64_t> best;
    for (const Tensor& output : run_sample(original, sample)) {
      if (best.empty()) best = comparing::best_classes(output);
    }
    if (best.empty()) return {};
    classes.push_back(best.front());
  }
  return classes;
}

std::map<int64_t, int64_t> counts_of(const std::vector<int64_t>& classes) {
  std::map<int64_t, int64_t> counts;
  for (const int64_t each : classes) ++counts[each];
  return counts;
}

}  // namespace

int64_t total_bytes(std::span<const Tensor> tensors) {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += std::ssize(tensor.bytes());
  return bytes;
}

uint64_t split_mix(uint64_t number) {
  uint64_t bits = (number + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

SampleSets read_samples(std::span<const PortInfo> inputs, const std::string& path,
                        const InputOptions& options, bool fits, FunctionRef<void(double)> progress) {
  // Reservoir sampling: each sample gets a pseudo-random key, and those with the lowest keys are kept.
  std::map<uint64_t, Sample> kept;
  int64_t seen = 0;
  int64_t bytes = 0;
  for_each_sample(inputs, path, options, [&](const Sample& sample) {
    Sample& copy = kept[split_mix(static_cast<uint64_t>(seen++))] = sample;
    // A slice would keep its whole file in memory.
    for (Tensor& input : copy.inputs) input = Tensor::copy_of(input.view());
    bytes += total_bytes(copy.inputs);
    while (std::ssize(kept) > (bytes > most_held_bytes ? fewest_kept : most_samples)) {
      const auto last = std::prev(kept.end());
      bytes -= total_bytes(last->second.inputs);
      kept.erase(last);
    }
    progress(sample.done);
  });
  require(!fits || seen >= 2,
          "{}: expected at least 2 samples, one to fit to and one to measure on, found {}", escape(path),
          seen);

  SampleSets sets{.seen = seen};
  for (auto& [key, sample] : kept) sets.held_out.push_back(std::move(sample));
  if (fits) hold_out_a_quarter(sets);
  return sets;
}

void hold_out_a_quarter(SampleSets& sets) {
  const auto first = sets.held_out.begin() + std::min(ceil_div(std::ssize(sets.held_out), 4), most_held_out);
  sets.fitted.assign(first, sets.held_out.end());
  sets.held_out.erase(first, sets.held_out.end());
}

bool has_constant_outputs(Probe& original, const SampleSets& samples) {
  const std::vector<Tensor> first = run_sample(original, samples.held_out.front());
  const auto repeats_first = [&](const Sample& sample) { return run_sample(original, sample) == first; };
  // One held-out sample cannot tell by itself.
  const std::span<const Sample> others =
      samples.held_out.size() > 1 ? std::span(samples.held_out).subspan(1) : std::span(samples.fitted);
  return !others.empty() && std::ranges::all_of(others, repeats_first);
}

void hold_out_each_class(Probe& original, SampleSets& samples) {
  const std::vector<int64_t> held = classes_of(original, samples.held_out);
  const std::vector<int64_t> fitted = classes_of(original, samples.fitted);
  std::map<int64_t, int64_t> held_counts = counts_of(held);
  std::map<int64_t, int64_t> fitted_counts = counts_of(fitted);
  size_t spare = 0;
  for (size_t i = 0; i < fitted.size(); ++i) {
    if (held_counts[fitted[i]] > 0 || fitted_counts[fitted[i]] < 2) continue;
    while (spare < held.size() && held_counts[held[spare]] < 2) ++spare;
    if (spare == held.size()) return;
    held_counts[fitted[i]] = 1;
    held_counts[held[spare]] -= 1;
    std::swap(samples.fitted[i], samples.held_out[spare++]);
  }
}

}  // namespace rq::compression
