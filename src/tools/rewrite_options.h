#pragma once

#include <functional>
#include <string>

#include "runtime/options.h"
#include "tools/inputs/input_options.h"

namespace rq {

/// What `convert`, `compress` and `quantize` share: each reads a model, writes another, and tries it on
/// samples.
struct RewriteOptions {
  NamedShapes shapes{};
  /// Of a TFLite file. Empty for its first subgraph.
  std::string signature{};
  /// The output may be a file that is read.
  bool replace_input = false;

  /// The path of samples.
  std::string data{};
  InputOptions reading{};
  /// 0 is one for each core. The file does not depend on it.
  int threads = 0;
  /// Is told the share of the work that is done. It may throw to give up.
  std::function<void(double)> progress = [](double /*done*/) {};
  /// Is told what the model asks for that its user may not expect, and what the samples cannot show.
  std::function<void(const std::string&)> warn = [](const std::string& /*sentence*/) {};
};

}  // namespace rq
