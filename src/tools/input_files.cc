#include "tools/input_files.h"

#include "base/files.h"
#include "data/npy.h"

namespace rq {

std::vector<std::optional<Tensor>> read_inputs(std::span<const PortInfo> inputs,
                                               std::span<const std::string> arguments,
                                               const InputOptions& options) {
  std::vector<std::optional<Tensor>> tensors(inputs.size());
  const auto read = [&](size_t index, const std::string& path) {
    const Bytes bytes = read_file(path);
    in_context(
        [&] { return rq::format("{} for input {}", quote(path), quote(inputs[index].name)); },
        [&] { tensors[index] = convert_values(read_npy(bytes), inputs[index].type, options.values).tensor; });
  };
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    size_t index = 0;
    while (index < inputs.size() && !argument.starts_with(inputs[index].name + "=")) ++index;
    if (index == inputs.size()) {
      unnamed.push_back(argument);
    } else {
      read(index, argument.substr(inputs[index].name.size() + 1));
    }
  }
  size_t next = 0;
  for (const std::string& path : unnamed) {
    while (next < inputs.size() && tensors[next]) ++next;
    require(next < inputs.size(), "the model has {}, and {} is one too many", counted(inputs.size(), "input"),
            quote(path));
    read(next, path);
  }
  return tensors;
}

}  // namespace rq
