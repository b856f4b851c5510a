// The samples that compression fits to and measures on.
#pragma once

#include "tools/inputs/input_files.h"

namespace rq::compression {

/// A bound on each of the things that are held for all samples: their inputs, the original's outputs, and the
/// tensors that a `Replay` starts from.
inline constexpr int64_t most_held_bytes = int64_t{128} << 20;

int64_t total_bytes(std::span<const Tensor> tensors);

struct SampleSets {
  std::vector<Sample> fitted;
  std::vector<Sample> held_out;
};

/// Keeps a bounded number, drawn evenly from all the data, and holds a quarter of them out. Without `fits`
/// all are held out. The same data always gives the same sets, each in a shuffled order.
SampleSets read_samples(std::span<const PortInfo> inputs, const std::string& path,
                        const InputOptions& options, bool fits, FunctionRef<void(double)> progress);

/// Random-looking and one to one: the output function of SplitMix64.
uint64_t scrambled(uint64_t number);

}  // namespace rq::compression
