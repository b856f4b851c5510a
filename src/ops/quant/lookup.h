// Any function of one narrow integer.
#pragma once

#include <memory>

#include "ir/op.h"
#include "ops/math/unary.h"

namespace rq::ops {

/// Operands: x, of at most 16 bits, and a table with one entry for each value of x's element type, from the
/// smallest up. The result has the table's encoding.
struct Lookup {
  static constexpr Signature signature{.name = "lookup",
                                       .summary = "A function of each element, from a table",
                                       .required_operands = 2,
                                       .roles = {Role::data, Role::table},
                                       .value_use = ValueUse::subtracts_zero_point};
  /// What filled the table, for a format or a device that has none. Neither changes the result, and neither
  /// is trusted unchecked, since a pass may have changed the table. See `TableCurve`.
  ///
  /// The function, where it is a single one.
  std::optional<Unary> function{};
  /// The nodes from every value of x to the entries, where a model spelled them out.
  std::shared_ptr<const Graph> source{};

  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  AxisMap axis_map(const Relation& relation) const { return AxisMap(relation).same_but(0, {}); }
};

}  // namespace rq::ops
