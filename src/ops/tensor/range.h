// Operators whose result's size depends on the values in their operands.
#pragma once

#include "ir/op.h"

namespace rq::ops {

/// Operands: start, limit and step, one value each. Element i is start + i * step, short of the limit.
struct Range {
  static constexpr Signature signature{
      .name = "range", .summary = "Evenly spaced numbers", .required_operands = 3, .shape_from_values = true};
  /// The length of a range of floats is worked out in float32, as in TFLite, and not in double precision.
  bool counts_in_float32 = false;

  void fields(Fields& visit) { visit("counts_in_float32", counts_in_float32); }
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
};

/// The result is i64 [rank, count], in row-major order. A scalar counts as rank 0.
struct NonZero {
  static constexpr Signature signature{.name = "non_zero",
                                       .summary = "The positions of the elements that are not 0",
                                       .shape_from_values = true};

  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
};

}  // namespace rq::ops
