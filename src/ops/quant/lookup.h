// Any function of one narrow integer.
#pragma once

#include "ops/arithmetic.h"

namespace rq::ops {

/// Operands: x, of at most 16 bits, and a table with one entry for each value of x's element type, from the
/// smallest up. The result has the table's encoding.
struct Lookup {
  static constexpr Signature signature{
      .name = "lookup", .summary = "A function of each element, from a table", .required_operands = 2};

  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
};

}  // namespace rq::ops
