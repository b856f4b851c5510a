// TFLite's division of 8-bit and 16-bit tensors, with broadcasting.
#pragma once

#include "ir/op.h"

namespace rq::ops {

/// zero point + multiplier * (a - zero point) / (b - zero point), clamped: a product with the fixed-point
/// reciprocal of b, in as many bits as fit. Dividing by 0 saturates.
struct QuantizedDiv {
  static constexpr Signature signature{.name = "quantized_div",
                                       .summary = "Quotient of quantized tensors",
                                       .required_operands = 2,
                                       .kind = Kind::elementwise,
                                       .value_use = ValueUse::subtracts_zero_point};
  Multiplier multiplier{};
  Clamp clamp{};

  void fields(Fields& visit) {
    visit("multiplier", multiplier);
    visit("", clamp);
  }
  void infer_encoding(Relation& relation) const;
  void evaluate(const Call& call) const;
};

}  // namespace rq::ops
