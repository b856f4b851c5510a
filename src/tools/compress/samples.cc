#include "tools/compress/samples.h"

#include <map>

#include "base/integers.h"
#include "tools/text/table.h"

namespace rq::compression {
namespace {

constexpr int64_t most_samples = 4096;
/// Large samples may pass the bound on bytes until there are this many.
constexpr int64_t fewest_kept = 8;
constexpr int64_t most_held_out = 256;

}  // namespace

int64_t total_bytes(std::span<const Tensor> tensors) {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += std::ssize(tensor.bytes());
  return bytes;
}

uint64_t scrambled(uint64_t number) {
  uint64_t bits = (number + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

SampleSets read_samples(std::span<const PortInfo> inputs, const std::string& path,
                        const InputOptions& options, bool fits, FunctionRef<void(double)> progress) {
  // Each sample draws a lot, and those with the lowest stay.
  std::map<uint64_t, Sample> kept;
  int64_t seen = 0;
  int64_t bytes = 0;
  for_each_sample(inputs, path, options, [&](const Sample& sample) {
    Sample& copy = kept[scrambled(static_cast<uint64_t>(seen++))] = sample;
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
  if (seen > std::ssize(kept))
    options.note(rq::format("using {} of the {} samples", grouped(std::ssize(kept)), grouped(seen)));

  const int64_t held_out = fits ? std::min(ceil_div(std::ssize(kept), 4), most_held_out) : most_samples;
  SampleSets sets;
  for (auto& [lot, sample] : kept)
    (std::ssize(sets.held_out) < held_out ? sets.held_out : sets.fitted).push_back(std::move(sample));
  return sets;
}

}  // namespace rq::compression
