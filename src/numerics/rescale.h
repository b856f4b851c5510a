// Requantization: converting an exact integer accumulator to another scale.
#pragma once

#include <cstdint>

#include "base/enum_names.h"

namespace rq {

/// The number mantissa * 2^(exponent - 31). It holds any float32 exactly, so one form serves every rule.
struct Multiplier {
  static constexpr int32_t exponent_limit = 160;  ///< Bounds |exponent|; covers float32's range.

  int32_t mantissa = 0;
  int32_t exponent = 0;

  /// TFLite's form of a ratio: 31 bits, rounded half away from zero, and zero below 2^-32.
  static Multiplier fixed_point(double ratio);
  static Multiplier exactly(float ratio);

  double value() const;
  bool operator==(const Multiplier&) const = default;
};

/// The upper 16 bits of the mantissa, which are all that `Rounding::wide` uses.
int64_t wide_mantissa(Multiplier multiplier);

/// How x * multiplier becomes an integer. With m the mantissa and e the exponent:
enum class Rounding : uint8_t {
  two_step,  ///< x * m * 2^max(e,0) / 2^31 with ties up, then / 2^max(-e,0) with ties away. TFLite's default.
  one_step,  ///< The exact product, ties toward +infinity.
  ties_away,  ///< The exact product, ties away from zero.
  wide,       ///< As one_step with m first rounded to 15 bits. TFLite's rule for 64-bit sums.
  float32,    ///< x to float32, one float32 multiplication, ties to even. ONNX's rule.
};
constexpr auto names_of(Rounding /*tag*/) {
  return enum_names("two_step", "one_step", "ties_away", "wide", "float32");
}

/// The result saturates at +-2^62 and never wraps. It is monotonic in x under every rule.
int64_t rescale(int64_t x, Multiplier multiplier, Rounding rounding);

/// multiplier / count, as TFLite's MEAN forms it.
Multiplier mean_multiplier(Multiplier multiplier, int64_t count);

/// sum * multiplier / count, for count > 0. The fixed-point rules use `mean_multiplier`, and float32 divides
/// after its multiplication.
int64_t rescale_mean(int64_t sum, int64_t count, Multiplier multiplier, Rounding rounding);

}  // namespace rq
