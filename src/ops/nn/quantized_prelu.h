// A rectifier with slopes, on quantized tensors.
#pragma once

#include "ir/op.h"

namespace rq::ops {

/// Operands: x, and slopes that broadcast with it. With both less their zero points, the result is
/// zero point + (x >= 0 ? positive(x) : negative(x * slope)), in the declared encoding.
struct QuantizedPrelu {
  static constexpr Signature signature{.name = "quantized_prelu",
                                       .summary = "Scales the negative elements of a quantized tensor",
                                       .required_operands = 2,
                                       .kind = Kind::elementwise,
                                       .value_use = ValueUse::subtracts_zero_point};
  Rescale positive{};
  Rescale negative{};

  void fields(Fields& visit) {
    visit("positive", positive);
    visit("negative", negative);
  }
  void infer_encoding(Relation& relation) const;
  void evaluate(const Call& call) const;
};

}  // namespace rq::ops
