// TFLite rescales in two roundings: it multiplies by a mantissa, with ties up, and shifts right by n bits,
// with ties away from zero. Together they move results 2^-(n+1) of a step away from zero on average. A
// product's shift is long, but a ratio of 0.3 has a shift of 1, and so a bias of a quarter of a step.
#pragma once

#include "backends/tflite/numbers.h"

namespace rq::tflite {

/// Whether an int8 kernel would have a noticeable bias that `rescale` does not have. The kernel's multiplier
/// is that of `rescale` over `divisor`.
bool gains_bias(DType dtype, const ops::Rescale& rescale, double divisor = 1);

/// int16 with 128 steps for each of an 8-bit type's. It holds all of that type's values exactly, and the way
/// back has a long shift.
Type finer_form(const Type& type);
Expr finer_form(const Expr& x);

/// Whether `found`, within `bounds`, is on average too high, too low, too large or too small for `wanted`.
/// Entries at either extreme of both do not count, since saturation would dilute the average.
bool is_biased(const ConstView& wanted, const ConstView& found, IntegerRange bounds);

/// The 8-bit values `x` in another encoding, as a QUANTIZE gives them in XNNPACK, LiteRT's default. With a
/// slope, as a LEAKY_RELU does. Both round their multipliers to 256ths, which can cost a quarter of a step.
Tensor rescaled_in_xnnpack(const Tensor& x, const Type& encoding, double negative_slope = 1);

/// As `converted`, but from one 8-bit scale to another it is an ADD of zero or a table if QUANTIZE is biased.
Expr converted_without_bias(const Expr& x, const Type& encoding);

}  // namespace rq::tflite
