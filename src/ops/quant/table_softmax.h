// Softmax on quantized tensors, with the exponentials in a table.
#pragma once

#include "ir/op.h"

namespace rq::ops {

/// Operands: x, of at most 16 bits, and an i32 table with an exponential for each difference that two values
/// of x can have, from 0 up. For each row, with e = table[largest x - x]:
///
///   factor = multiplier / float32(the exact sum of e)
///   y = zero point + round(float32(e) * factor), with ties to even, clamped
///
/// The result's encoding is declared, and `multiplier` is the reciprocal of its scale.
struct TableSoftmax {
  static constexpr Signature signature{.name = "table_softmax",
                                       .summary = "Softmax of a quantized tensor",
                                       .required_operands = 2,
                                       .roles = {Role::data, Role::table},
                                       .value_use = ValueUse::subtracts_zero_point};
  int64_t axis = -1;
  /// Normalizes over `axis` and all later axes together.
  bool through_last = false;
  float multiplier = 1;
  Clamp clamp{};

  void fields(Fields& visit) {
    visit("axis", axis);
    visit("through_last", through_last);
    visit("multiplier", multiplier);
    visit("", clamp);
  }
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  AxisMap axis_map(const Relation& relation) const {
    return AxisMap(relation).same_but_for_softmax(0, axis, through_last);
  }
  Permutes permute(const Relation& /*relation*/, const Axes& order) {
    return through_last ? Permutes::no : permute_axis(axis, order);
  }
};

}  // namespace rq::ops
