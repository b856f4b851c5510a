#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/inputs/convert_values.h"

namespace rq {

struct InputOptions {
  Values values = Values::by_type;

  /// A picture gives the real values (pixel - mean) * scale. Each list has one number, or one for each
  /// channel. With neither, an 8-bit input takes the pixels themselves (less 128 if signed), and any other
  /// pixel / 255.
  std::vector<double> mean;
  std::vector<double> scale;
  bool bgr = false;
  /// A tool chose `mean` and `scale`, so the user need not hear that other data ignores them.
  bool scaling_is_assumed = false;

  /// Is told, in a sentence, about each change made to the data on its way in.
  std::function<void(const std::string&)> note = [](const std::string& /*sentence*/) {};
};

}  // namespace rq
