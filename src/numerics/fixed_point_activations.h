// TFLite's integer activation functions. Each takes a stored value less its zero point, and gives one to
// which the result's zero point is still to be added, and which is still to be clamped.
#pragma once

#include <cstdint>

#include "numerics/rescale.h"

namespace rq::fixed_point {

/// In steps of 1/256, for an 8-bit input of that scale.
int32_t logistic_8(int32_t x, float scale);
/// In steps of 1/128.
int32_t tanh_8(int32_t x, float scale);

/// A 16-bit input in the unit that the next two take, 1/12288.
int64_t to_sigmoid_units(int32_t x, float scale);
/// Both in steps of 2^-15.
int32_t logistic_16(int64_t x);
int32_t tanh_16(int64_t x);

/// x * relu6(x + 3) / 6 on 8-bit values, worked in 16 bits.
class HardSwish {
 public:
  /// Fails if the input's scale is 128 times the output's, or more.
  HardSwish(float input_scale, float output_scale);

  int32_t operator()(int32_t x) const;

 private:
  Multiplier to_output_;
  Multiplier to_gate_;
};

}  // namespace rq::fixed_point
