// Reordering axes.
#pragma once

#include "ir/op.h"

namespace rq::ops {

/// A per-axis quantization follows its axis.
struct Transpose {
  static constexpr Signature signature{
      .name = "transpose", .summary = "Reorders the axes", .kind = Kind::movement};
  /// Axis k of the result is axis `order[k]` of the operand. Empty reverses the axes.
  Axes order{};

  Axes order_for(int rank) const;

  void fields(Fields& visit) { visit("order", order); }
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  std::vector<StridedRead> strided_reads(const Extents& operand, std::span<const Extents> results) const;
  AxisMap axis_map(const Relation& relation) const;
};

}  // namespace rq::ops
