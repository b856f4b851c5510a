// Tensors of two models as real values in one order, and how far apart they are.
#pragma once

#include <cmath>
#include <vector>

#include "ir/tensor.h"

namespace rq::comparing {

using Reals = std::vector<double>;

/// Floats and quantized integers do. Plain integers are indices, or sums whose scale is applied later.
inline bool holds_reals(const Type& type) { return is_float(type.element) || type.quantization; }

/// How the candidate lays out a tensor, given the baseline's layout.
enum class Layout : uint8_t { same, channels_last, channels_first };
inline constexpr std::array all_layouts = {Layout::same, Layout::channels_last, Layout::channels_first};

/// Axis k of the candidate's tensor is this axis of the baseline's. Below rank 3 every layout is the same.
Axes axis_order(Layout layout, int rank);

/// Reads either model's tensor by the baseline's indices.
class RealView {
 public:
  explicit RealView(const Tensor& baseline) : RealView(baseline, Layout::same, {}) {}
  /// `candidate` has as many elements as `baseline_extents`.
  RealView(const Tensor& candidate, Layout layout, const Extents& baseline_extents);

  double operator[](int64_t index) const;
  Reals all() const;

 private:
  Tensor tensor_;  ///< With at most one scale.
  /// The baseline's data is a stack of matrices of this size, and `tensor_` holds the transpose of each.
  int64_t rows_ = 1;
  int64_t columns_ = 1;
};

/// The candidate's tensor as one of the baseline's static `type`, rounded and saturated.
Tensor converted_to(const Type& type, const Tensor& candidate, Layout layout);
/// Rounded and saturated, with NaN as 0 for integers.
Tensor tensor_of(const Reals& reals, const Type& type);

/// Within float32's range, so that no sum of squares overflows. NaN is not.
inline bool is_measurable(double value) { return std::abs(value) < 1e39; }

/// `found - wanted`, and always finite: 0 if `wanted` is not measurable, and very large if only `found` is
/// not.
inline double error_of(double wanted, double found) {
  if (!is_measurable(wanted)) return 0;
  return is_measurable(found) ? found - wanted : 1e3 * (std::abs(wanted) + 1);
}

/// Sums of squares.
struct Energies {
  double signal = 0;
  double noise = 0;

  void add(double wanted, double found);
  void add(const Reals& wanted, const Reals& found);
  double snr() const;
};

/// Infinite without noise, and no lower than -100.
double decibels(double signal, double noise);

}  // namespace rq::comparing
