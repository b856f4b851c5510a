// From the files that a user names to the tensors that a model takes.
#pragma once

#include <optional>

#include "runtime/model.h"
#include "tools/inputs/input_options.h"

namespace rq {

/// Each argument is `FILE` or `NAME=FILE`. Unnamed ones go, in order, to the inputs that no name took, and an
/// archive of several arrays goes by its keys. The result has an entry for each input, which is empty if no
/// argument was for it.
std::vector<std::optional<Tensor>> read_inputs(std::span<const PortInfo> inputs,
                                               std::span<const std::string> arguments,
                                               const InputOptions& options);

struct Sample {
  /// The file's path, with "[index]" if it holds several samples.
  std::string name;
  std::vector<Tensor> inputs;
  /// The share of the data that has been visited, with this sample.
  double done = 0;
};

/// Visits the samples in a file, or in the data files under a folder in the order of their paths. One file is
/// in memory at a time. A model with several inputs needs archives. Fails if there is no sample.
void for_each_sample(std::span<const PortInfo> inputs, const std::string& path, const InputOptions& options,
                     FunctionRef<void(const Sample&)> visit);

}  // namespace rq
