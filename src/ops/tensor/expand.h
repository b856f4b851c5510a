// Repeating elements.
#pragma once

#include "ir/op.h"

namespace rq::ops {

/// The result's shape is the broadcast of the operand's and `shape`.
struct Expand {
  static constexpr Signature signature{
      .name = "expand", .summary = "Broadcasts to a larger shape", .kind = Kind::movement};
  Extents shape{};

  void fields(Fields& visit) { visit("shape", shape); }
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  std::vector<StridedRead> strided_reads(const Extents& operand, std::span<const Extents> results) const;
};

struct Tile {
  static constexpr Signature signature{
      .name = "tile", .summary = "Repeats the whole tensor along each axis", .kind = Kind::movement};
  Extents repeats{};

  void fields(Fields& visit) { visit("repeats", repeats); }
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  std::vector<StridedRead> strided_reads(const Extents& operand, std::span<const Extents> results) const;
  Permutes permute(const Relation& relation, const Axes& order);
};

}  // namespace rq::ops
