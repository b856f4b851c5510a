// The finished arithmetic that a quantized node carries. A reader or a QDQ rule sets it once; nothing
// derives it from the scales again, because formats differ in how they form the same ratio.
#pragma once

#include <limits>
#include <vector>

#include "ir/dtype.h"
#include "ir/fields.h"
#include "numerics/rescale.h"

namespace rq::ops {

using rq::to_text;  // so that the enumerations of this namespace print

struct Rescale {
  Rounding rounding = Rounding::two_step;
  /// One in all, or one for each output channel. With none, the node does not rescale.
  std::vector<Multiplier> multipliers{};

  explicit operator bool() const { return !multipliers.empty(); }
  Multiplier at(int64_t channel) const {
    return multipliers[multipliers.size() == 1 ? 0 : static_cast<size_t>(channel)];
  }
  int64_t operator()(int64_t x, int64_t channel = 0) const { return rescale(x, at(channel), rounding); }

  void fields(Fields& visit) {
    visit("rounding", rounding);
    visit("multipliers", multipliers);
  }
  bool operator==(const Rescale&) const = default;
};

/// Bounds on a result's stored values: this is what a ReLU or a Clip becomes.
struct Clamp {
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();

  bool is_open() const { return *this == Clamp{}; }
  /// The lower bound is applied first. NaN stays NaN.
  template <std::floating_point T>
  T operator()(T x) const {
    const T raised = x < static_cast<T>(min) ? static_cast<T>(min) : x;
    return raised > static_cast<T>(max) ? static_cast<T>(max) : raised;
  }
  /// The values of an integer type that pass. Never empty.
  IntegerRange range(DType dtype) const;
  /// This clamp and then `next`, as one.
  Clamp then(const Clamp& next) const { return {next((*this)(Clamp{}.min)), next(max)}; }

  void fields(Fields& visit) {
    visit("min", min);
    visit("max", max);
  }
  bool operator==(const Clamp&) const = default;
};

}  // namespace rq::ops
