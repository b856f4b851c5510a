// Taking evenly spaced parts of a tensor.
#pragma once

#include "ir/op.h"

namespace rq::ops {

/// ONNX's slices: negative bounds count from the end, and bounds past either end are cut. They differ from
/// Python's only in going backward. A start before the axis then means its first position and, as in ONNX
/// Runtime, an end of INT32_MAX or INT64_MAX means that there is none.
struct Slice {
  static constexpr Signature signature{
      .name = "slice", .summary = "A strided range on each axis", .kind = Kind::movement};
  Extents starts{};
  Extents ends{};
  Axes axes{};      ///< Empty for the leading axes.
  Extents steps{};  ///< Empty for 1.

  /// What is taken on every axis of an operand with these extents.
  struct Region {
    Extents starts;
    Extents steps;
    Extents counts;
  };
  Region region_of(const Extents& extents) const;

  void fields(Fields& visit) {
    visit("starts", starts);
    visit("ends", ends);
    visit("axes", axes);
    visit("steps", steps);
  }
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  std::vector<StridedRead> strided_reads(const Extents& operand, std::span<const Extents> results) const;
  AxisMap axis_map(const Relation& relation) const {
    return AxisMap(relation).same_but(0, axes.empty() ? Axes::iota(starts.size()) : axes);
  }
  Permutes permute(const Relation& /*relation*/, const Axes& order) {
    return axes.empty() && starts.empty() ? Permutes::no : permute_axes(axes, order, starts.size());
  }
};

struct Split {
  static constexpr Signature signature{.name = "split",
                                       .summary = "Consecutive parts along an axis",
                                       .results = Signature::any,
                                       .kind = Kind::movement};
  int64_t axis = 0;
  /// Empty for equal parts, of which the last may be shorter.
  std::vector<int64_t> sizes{};

  void fields(Fields& visit) {
    visit("axis", axis);
    visit("sizes", sizes);
  }
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  std::vector<StridedRead> strided_reads(const Extents& operand, std::span<const Extents> results) const;
  AxisMap axis_map(const Relation& relation) const { return AxisMap(relation).same_but(0, {axis}); }
  Permutes permute(const Relation& /*relation*/, const Axes& order) { return permute_axis(axis, order); }
};

}  // namespace rq::ops
