#include "ops/nn/filtered_resize.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "numerics/rounding.h"
#include "ops/math/numbers.h"
#include "ops/nn/cubic_weight.h"
#include "ops/tensor/strided.h"

namespace rq::ops {
namespace {

Axes resampled_axes(const FilteredResize& op, int rank) {
  return op.geometry.axes.empty() ? Axes::iota(rank) : normalize_axes(op.geometry.axes, rank);
}

bool keeps_aspect_ratio(const FilteredResize& op) {
  return op.aspect_ratio != AspectRatio::stretch && !op.geometry.sizes.empty();
}

/// That of the listed axis number `entry`. The extents that it depends on must be known and positive.
double scale_of_entry(const FilteredResize& op, const Shape& x, int entry) {
  if (op.geometry.sizes.empty()) return op.geometry.scales[entry];
  const Axes axes = resampled_axes(op, x.rank());
  const auto own = [&](int i) {
    return static_cast<double>(op.geometry.sizes[i]) / static_cast<double>(x[axes[i]].extent());
  };
  double scale = own(entry);
  for (int i = 0; keeps_aspect_ratio(op) && i < axes.size(); ++i)
    scale = op.aspect_ratio == AspectRatio::not_larger ? std::min(scale, own(i)) : std::max(scale, own(i));
  return scale;
}

/// One axis on its way to `along.output` positions.
class AxisFilter {
 public:
  AxisFilter(const FilteredResize& op, const ResizeAxis& along, size_t entry)
      : op_(op),
        along_(along),
        first_(op.crops && !op.crop.empty() ? op.crop[entry] : 0),
        last_(op.crops && !op.crop.empty() ? op.crop[entry + op.crop.size() / 2] : 1) {}

  bool changes_nothing() const { return along_.is_unchanged() && first_ == 0 && last_ == 1; }

  /// Positions in the input, with weights that add up to 1. Empty outside a crop's input.
  std::vector<std::pair<int64_t, double>> taps(int64_t index) const {
    const IntegerRange inside{0, along_.input - 1};
    const double centre = position(index);
    if (op_.crops && !(centre >= 0 && centre <= static_cast<double>(inside.max))) return {};
    if (op_.filter == ResizeFilter::nearest)
      return {{inside.clamp(whole_to_integer(
                   nearest_position(centre, op_.geometry.coordinates, op_.geometry.nearest))),
               1}};
    const double squeeze = op_.antialias ? std::min(along_.scale, 1.0F) : 1;
    const double reach = (op_.filter == ResizeFilter::cubic ? 2 : 1) / squeeze;
    std::vector<std::pair<int64_t, double>> found;
    double total = 0;
    for (int64_t i = whole_to_integer(std::floor(centre - reach)) + 1;
         static_cast<double>(i) < centre + reach; ++i) {
      if (op_.excludes_outside && !inside.contains(i)) continue;
      total +=
          found.emplace_back(inside.clamp(i), weight_at(std::abs(static_cast<double>(i) - centre) * squeeze))
              .second;
    }
    for (auto& tap : found) tap.second /= total;
    return found;
  }

 private:
  double position(int64_t index) const {
    if (!op_.crops) return source_position(along_, op_.geometry.coordinates, ResizeMode::linear, index);
    const double part =
        along_.output > 1 ? static_cast<double>(index) / static_cast<double>(along_.output - 1) : 0.5;
    return (first_ + part * (last_ - first_)) * static_cast<double>(along_.input - 1);
  }

  double weight_at(double d) const {
    return op_.filter == ResizeFilter::linear ? 1 - d : cubic_weight<double>(d, op_.coefficient);
  }

  const FilteredResize& op_;
  ResizeAxis along_;
  double first_;
  double last_;
};

Tensor filtered_along(const AxisFilter& filter, const Tensor& x, int axis, int64_t length, double outside) {
  Extents extents = x.type().extents();
  const AxisSplit from(extents, axis);
  extents[axis] = length;
  const AxisSplit to(extents, axis);
  const std::span<const double> values = x.view().as<double>();
  // An axis may grow before another shrinks, and then neither the operand nor the result bounds the size.
  return Tensor::make(validated({DType::f64, extents}), [&](const View& y) {
    for (int64_t index = 0; index < length; ++index) {
      const auto taps = filter.taps(index);
      for (int64_t lane = 0; lane < to.lanes(); ++lane) {
        double sum = taps.empty() ? outside : 0;
        for (const auto& [position, weight] : taps) sum += weight * values[from.at(lane, position)];
        y.as<double>()[to.at(lane, index)] = sum;
      }
    }
  });
}

}  // namespace

void FilteredResize::infer_shape(Relation& relation) const {
  const Shape& x = relation.shape(0);
  require_unquantized(relation.operand(0));
  const Axes axes = resampled_axes(*this, x.rank());
  require(!crops || crop.empty() || std::ssize(crop) == 2 * axes.size(),
          "expected a crop with two numbers for each of {} axes, found {}", axes.size(), crop.size());
  if (!keeps_aspect_ratio(*this)) return geometry.infer_shape(relation);
  require(geometry.sizes.size() == axes.size() && std::ranges::min(geometry.sizes) >= 0,
          "expected sizes for {} axes, found {}", axes.size(), geometry.sizes);
  require(std::ranges::none_of(axes, [&](int64_t axis) { return x[axis].is(0); }),
          "the empty shape {} has no aspect ratio", x);
  const bool is_known = std::ranges::all_of(axes, [&](int64_t axis) { return x[axis].known(); });
  Shape result = x;
  for (const int64_t axis : axes) {
    const double length = is_known ? scale_of_entry(*this, x, 0) * static_cast<double>(x[axis].extent()) : 0;
    result[axis] = is_known ? Dim(whole_to_integer(std::floor(length + 0.5))) : Dim();
  }
  relation.assign_shape(std::move(result));
}

void FilteredResize::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const View& y = call.result();
  if (y.size() == 0) return;
  Tensor values = Tensor::make(validated({DType::f64, x.extents()}), [&](const View& wide) {
    for (int64_t i = 0; i < x.size(); ++i) wide.set_number(i, x.number(i));
  });
  for (int entry = 0; const int64_t axis : resampled_axes(*this, x.rank())) {
    const ResizeAxis along{x.extents()[axis], y.extents()[axis],
                           static_cast<float>(scale_of_entry(*this, x.type().shape, entry))};
    const AxisFilter axis_filter(*this, along, entry++);
    if (!axis_filter.changes_nothing())
      values = filtered_along(axis_filter, values, static_cast<int>(axis), along.output, outside);
  }
  for (int64_t i = 0; const double value : values.view().as<double>())
    y.set_number(i++, is_float(y.dtype()) ? value : std::nearbyint(value));
}

}  // namespace rq::ops
