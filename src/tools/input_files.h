// From the files that a user names to the tensors that a model takes.
#pragma once

#include <functional>
#include <optional>

#include "runtime/model.h"
#include "tools/convert_values.h"

namespace rq {

struct InputOptions {
  Values values = Values::by_type;
  /// Is told, in a sentence, about each change made to the data on its way in.
  std::function<void(const std::string&)> note = [](const std::string& /*sentence*/) {};
};

/// Each argument is `FILE` or `NAME=FILE`. Unnamed ones go, in order, to the inputs that no name took. The
/// result has an entry for each input, which is empty if no argument was for it.
std::vector<std::optional<Tensor>> read_inputs(std::span<const PortInfo> inputs,
                                               std::span<const std::string> arguments,
                                               const InputOptions& options);

}  // namespace rq
