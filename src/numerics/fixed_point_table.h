// TFLite's way to apply a smooth function to 16-bit values.
#pragma once

#include <array>
#include <cstdint>

#include "base/function_ref.h"

namespace rq::fixed_point {

/// 513 samples of a function, read with linear interpolation.
class InterpolatedTable {
 public:
  struct Encoding {
    float scale = 1;
    int32_t zero_point = 0;
  };

  /// Samples `function` over all that `input` can express. The arithmetic is float32 throughout.
  InterpolatedTable(FunctionRef<float(float)> function, Encoding input, Encoding output);

  int32_t operator()(int16_t x) const;
  const std::array<int16_t, 513>& samples() const { return samples_; }

 private:
  std::array<int16_t, 513> samples_{};
};

/// The tables of the 16-bit softmax: exp on [-10, 0], and 1 / (1 + x) on [0, 1].
const InterpolatedTable& softmax_exp_table();
const InterpolatedTable& softmax_reciprocal_table();

}  // namespace rq::fixed_point
