// Running reductions. The sum is an operator of its own, because every back end and format has it.
#pragma once

#include "ir/op.h"

namespace rq::ops {

/// The way along a tensor.
struct ScanOrder {
  int64_t axis = 0;
  /// An element is not part of its own result.
  bool exclusive = false;
  /// It runs from the end of the axis.
  bool reverse = false;

  void fields(Fields& visit) {
    visit("axis", axis);
    visit("exclusive", exclusive);
    visit("reverse", reverse);
  }
  AxisMap axis_map(const Relation& relation) const { return AxisMap(relation).same_but(0, {axis}); }
  Permutes permute(const Relation& /*relation*/, const Axes& order) { return permute_axis(axis, order); }
};

/// Of plain numbers, added one by one. Halves keep a float32 total, and integers wrap.
struct CumulativeSum : ScanOrder {
  static constexpr Signature signature{.name = "cumulative_sum", .summary = "Running totals along an axis"};

  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
};

enum class Accumulation : uint8_t {
  product,      ///< Multiplied one by one, in the type that a sum is added in.
  log_sum_exp,  ///< Of floats, kept in double precision between the steps.
};
constexpr auto names_of(Accumulation /*tag*/) { return enum_names("product", "log_sum_exp"); }

struct Cumulative : ScanOrder {
  static constexpr Signature signature{.name = "cumulative",
                                       .summary = "Running products or log-sum-exps along an axis"};
  Accumulation function = Accumulation::product;

  void fields(Fields& visit) {
    visit("function", function);
    ScanOrder::fields(visit);
  }
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
};

}  // namespace rq::ops
