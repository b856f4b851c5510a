// Sums and products of quantized tensors, with broadcasting. The result's encoding is declared.
#pragma once

#include "ir/op.h"

namespace rq::ops {

/// Both operands are brought to one finer scale and added there:
/// zero point + rescale(lhs((a - zero point) * 2^headroom) +- rhs((b - zero point) * 2^headroom)), clamped.
struct QuantizedAdd {
  static constexpr Signature signature{.name = "quantized_add",
                                       .summary = "Sum or difference of quantized tensors",
                                       .required_operands = 2,
                                       .kind = Kind::elementwise,
                                       .value_use = ValueUse::subtracts_zero_point};
  bool subtract = false;
  int32_t headroom = 0;
  Rescale lhs{};
  Rescale rhs{};
  Rescale rescale{};
  Clamp clamp{};

  void fields(Fields& visit) {
    visit("subtract", subtract);
    visit("headroom", headroom);
    visit("lhs", lhs);
    visit("rhs", rhs);
    visit("", rescale);
    visit("", clamp);
  }
  void infer_encoding(Relation& relation) const;
  void evaluate(const Call& call) const;
};

/// zero point + rescale((a - zero point) * (b - zero point)), clamped.
struct QuantizedMul {
  static constexpr Signature signature{.name = "quantized_mul",
                                       .summary = "Product of quantized tensors",
                                       .required_operands = 2,
                                       .kind = Kind::elementwise,
                                       .value_use = ValueUse::subtracts_zero_point};
  Rescale rescale{};
  Clamp clamp{};

  void fields(Fields& visit) {
    visit("", rescale);
    visit("", clamp);
  }
  void infer_encoding(Relation& relation) const;
  void evaluate(const Call& call) const;
};

}  // namespace rq::ops
