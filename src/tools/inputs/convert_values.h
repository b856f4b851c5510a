// Turning the numbers that a user has into those that a model stores, and back.
#pragma once

#include "ir/tensor.h"

namespace rq {

/// What the numbers for a quantized input stand for.
enum class Values : uint8_t {
  by_type,  ///< Floats are real values, and integers are stored ones.
  real,
  stored,
};

struct Converted {
  Tensor tensor;
  bool quantized = false;
  /// How many real values lay outside the quantized range, and so became one of its ends.
  int64_t clipped = 0;
};

/// `data` with the element type and quantization of `encoding`. Real values are quantized with ties to even,
/// and floats are rounded to a narrower float. Any other change of a value is an error that names it.
Converted convert_values(const Tensor& data, const Type& encoding, Values values = Values::by_type);

/// The real values of a quantized tensor, as f32. Any other tensor is returned as it is.
Tensor dequantized(const Tensor& tensor);

}  // namespace rq
