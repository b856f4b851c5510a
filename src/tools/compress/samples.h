// The samples that compression fits to and measures on.
#pragma once

#include "tools/inputs/input_files.h"

namespace rq::compression {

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
