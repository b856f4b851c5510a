// Adding a border.
#pragma once

#include "ir/op.h"

namespace rq::ops {

enum class PadMode : uint8_t { constant, reflect, symmetric, edge, wrap };
constexpr auto names_of(PadMode /*tag*/) {
  return enum_names("constant", "reflect", "symmetric", "edge", "wrap");
}

/// Operands: x, and optionally one stored value to fill with. Without it the fill is x's zero point.
struct Pad {
  static constexpr Signature signature{.name = "pad",
                                       .summary = "Adds or removes a border",
                                       .optional_operands = 1,
                                       .value_use = ValueUse::copies};
  /// The leading amount for each of `axes`, then the trailing ones. A negative amount crops.
  std::vector<int64_t> pads{};
  Axes axes{};  ///< Empty for all.
  PadMode mode = PadMode::constant;

  /// The amounts on every axis.
  struct Border {
    Extents before;
    Extents after;
  };
  Border border_for(int rank) const;

  void fields(Fields& visit) {
    visit("pads", pads);
    visit("axes", axes);
    visit("mode", mode);
  }
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  AxisMap axis_map(const Relation& relation) const;
  Permutes permute(const Relation& /*relation*/, const Axes& order) {
    return axes.empty() && pads.empty() ? Permutes::no : permute_axes(axes, order, order.size());
  }
};

}  // namespace rq::ops
