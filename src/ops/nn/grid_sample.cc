#include "ops/nn/grid_sample.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/math/numbers.h"
#include "ops/nn/cubic_weight.h"

namespace rq::ops {
namespace {

constexpr int most_grid_axes = 3;

/// One axis of the image. Positions are in pixels, from the centre of the first.
template <class T>
struct GridAxis {
  const GridSample& op;
  int64_t extent;

  T position_of(T coordinate) const {
    const auto size = static_cast<T>(extent);
    const T position =
        op.align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
    if (op.nearest) return std::nearbyint(brought_inside(position));
    return op.cubic ? position : brought_inside(position);
  }

  /// With zeros around the image, it stays outside.
  T brought_inside(T position) const {
    const auto size = static_cast<T>(extent);
    const T first = op.align_corners ? 0 : T{-0.5};
    const T span = op.align_corners ? size - 1 : size;
    if (op.surround == Surround::reflection && span > 0 && (position < first || position > first + span)) {
      const T folded = std::fmod(std::abs(position - first), 2 * span);
      position = first + (folded > span ? 2 * span - folded : folded);
    }
    return op.surround == Surround::zeros ? position : std::min(std::max(position, T{0}), size - 1);
  }

  /// That of the pixel `step` past the one below a position.
  T weight(T fraction, int step) const {
    if (!op.cubic) return step == 0 ? 1 - fraction : fraction;
    return cubic_weight<T>(std::abs(fraction - static_cast<T>(step)), -0.75);
  }
};

/// The pixels that one grid point blends. Those outside the image are left out.
template <class T>
struct GridTaps {
  std::array<int64_t, 1 << 2 * most_grid_axes> offsets;
  std::array<T, 1 << 2 * most_grid_axes> weights;
  int count = 0;

  void add(int64_t offset, T weight) {
    offsets[count] = offset;
    weights[count++] = weight;
  }

  /// Becomes `earlier`, combined with the pixels around a coordinate on one more axis.
  void combine(const GridTaps& earlier, const GridAxis<T>& axis, T coordinate) {
    count = 0;
    const T position = axis.position_of(coordinate);
    const T below = std::floor(position);
    const int reach = axis.op.cubic ? 2 : 1;
    for (int step = 1 - reach; step <= reach; ++step) {
      const double pixel = GridAxis<double>{axis.op, axis.extent}.brought_inside(double{below} + step);
      const T weight = axis.weight(position - below, step);
      const bool counts = pixel >= 0 && pixel < static_cast<double>(axis.extent) && weight != 0;
      for (int i = 0; counts && i < earlier.count; ++i)
        add(earlier.offsets[i] * axis.extent + static_cast<int64_t>(pixel), earlier.weights[i] * weight);
    }
  }
};

template <class T>
void sample_grid(const GridSample& op, const ConstView& x, const ConstView& grid, const View& y) {
  const int64_t channels = x.extents()[1];
  const Extents image = x.extents().slice(2, x.rank());
  const int64_t pixels = image.product();
  const int64_t points = grid.extents().slice(1, grid.rank() - 1).product();
  std::array<GridTaps<T>, most_grid_axes + 1> by_axis{};
  by_axis[0].add(0, 1);
  const auto inputs = numbers_of<T>(x);
  const auto results = numbers_of<T>(y);
  const GridTaps<T>& taps = by_axis[image.size()];
  for (int64_t point = 0; point < x.extents()[0] * points; ++point) {
    for (int axis = 0; axis < image.size(); ++axis)
      by_axis[axis + 1].combine(by_axis[axis], {op, image[axis]},
                                load_number<T>(grid, (point + 1) * image.size() - 1 - axis));
    const int64_t first_plane = point / points * channels;
    const int64_t in_plane = point % points;
    const int count = taps.count;
    for (int64_t plane = first_plane; plane < first_plane + channels; ++plane) {
      T sum = 0;
      for (int i = 0; i < count; ++i) sum += taps.weights[i] * inputs[plane * pixels + taps.offsets[i]];
      results.set(plane * points + in_plane, sum);
    }
  }
}

}  // namespace

void GridSample::infer_encoding(Relation& relation) const {
  require_floats(relation.operand(0));
  require_floats(relation.operand(1));
  relation.assign_dtype(relation.operand(0).dtype);
}

void GridSample::infer_shape(Relation& relation) const {
  const Shape& x = relation.shape(0);
  const Shape& grid = relation.shape(1);
  const int axes = x.rank() - 2;
  require(axes >= 1 && axes <= most_grid_axes, "expected an image of 3 to 5 axes, found {}", x);
  require(grid.rank() == x.rank() && grid[0].may_equal(x[0]) && grid.back().may_equal(axes),
          "expected a grid of {} axes with the batch of {} and {} coordinates, found {}", x.rank(), x, axes,
          grid);
  std::vector<Dim> dims = {unify(x[0], grid[0]), x[1]};
  dims.insert(dims.end(), grid.dims().begin() + 1, grid.dims().end() - 1);
  relation.assign_shape(std::move(dims));
}

void GridSample::evaluate(const Call& call) const {
  if (call.result().size() == 0) return;
  if (call.result().dtype() == DType::f64)
    return sample_grid<double>(*this, call.operand(0), call.operand(1), call.result());
  sample_grid<float>(*this, call.operand(0), call.operand(1), call.result());
}

}  // namespace rq::ops
