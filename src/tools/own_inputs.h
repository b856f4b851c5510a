// Keeping a command from writing over the files that it reads.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace rq {

struct OwnInputs {
  /// The path of a model, which stands for its external data too.
  std::string model;
  /// `[NAME=]FILE` arguments, and the path of a file or a folder of samples.
  std::vector<std::string> arguments{};
  std::string data{};
  /// The output is this model with all its values, so it may take the place of the model's own file.
  bool output_equals_model = false;
  /// Whether the command has --replace-input.
  bool can_be_replaced = true;
};

/// Fails if one of `outputs` is one of the inputs, under any spelling or through any kind of link.
void require_inputs_kept(std::span<const std::string> outputs, const OwnInputs& inputs);

}  // namespace rq
