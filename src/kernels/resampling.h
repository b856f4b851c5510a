// Linear resizing in two passes, which is exact in integers: along each input row, then between two rows.
#pragma once

#include <cstdint>

#include "kernels/epilogue.h"

namespace rq::kernels {

struct BlendTap {
  int32_t low = 0;  ///< Offsets in elements.
  int32_t high = 0;
  int32_t weight = 0;  ///< The weight of `high`, out of 2^fraction_bits.
  float fraction = 0;  ///< The same, for `BlendFloats`.
};

struct BlendColumns {
  const uint8_t* in = nullptr;  ///< May be read a vector past its end.
  const BlendTap* taps = nullptr;
  int64_t width = 0;
  int64_t channels = 0;
  int32_t fraction_bits = 0;
  int32_t origin = 0;      ///< Subtracted from each input.
  int32_t* out = nullptr;  ///< May be written, and later read, four vectors past its end.
};

struct BlendRows {
  const int32_t* low = nullptr;
  const int32_t* high = nullptr;
  int32_t weight = 0;
  int32_t fraction_bits = 0;
  /// The `float32` epilogue's factor. If 0, the sum is shifted down by twice `fraction_bits`, ties away.
  float multiplier = 0;
  ByteRange range{};
  uint8_t* out = nullptr;
  int64_t count = 0;
};

/// One row of `ResizeMode::linear`, from two input rows that are already multiplied by their weights.
struct BlendFloats {
  const float* upper = nullptr;  ///< Both may be read, and `out` written, a vector past their ends.
  const float* lower = nullptr;
  const BlendTap* taps = nullptr;
  int64_t width = 0;
  int64_t channels = 0;
  float* out = nullptr;
};

/// The same for one channel, from two rows as they are. Nothing is read or written past its end.
struct BlendPlane {
  BlendFloats rows{};
  float upper_weight = 0;
  float lower_weight = 0;
};

}  // namespace rq::kernels
