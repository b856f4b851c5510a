#include "passes/layout/permutations.h"

#include "ops/math/reduce.h"
#include "ops/nn/resize.h"
#include "ops/quant/table_softmax.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/slice.h"

namespace rq::layout {
namespace {

/// The order that is left once these axes of x, and the same ones of the base, are gone.
Axes without_axes(const Axes& order, const Axes& dropped) {
  Axes rest;
  for (int axis = 0; axis < order.size(); ++axis) {
    if (dropped.contains(axis)) continue;
    const auto is_before = [&](int64_t gone) { return order[gone] < order[axis]; };
    rest.push_back(order[axis] - std::count_if(dropped.begin(), dropped.end(), is_before));
  }
  return rest;
}

/// Those longer than 1.
Axes long_axes(const Extents& extents) {
  Axes axes;
  for (int axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

/// For each axis of x, its stride in the base.
Extents strides_in_base(const Extents& extents, const Axes& order) {
  return strides_of(extents.permuted(inverse_permutation(order))).permuted(order);
}

}  // namespace

bool moves_data(const Extents& extents, const Axes& order) {
  const Axes in_base = order.permuted(long_axes(extents));
  return !std::is_sorted(in_base.begin(), in_base.end());
}

Permuted before_transpose(const Op& op, const Axes& order) {
  using namespace ops;
  const int rank = order.size();
  const auto in_base = [&](const Axes& axes, int default_count) {
    return order.permuted(axes.empty() ? Axes::iota(default_count) : normalize_axes(axes, rank));
  };
  const auto move_axis = [&](auto& each) { each.axis = order[normalize_axis(each.axis, rank)]; };

  if (const auto* arg = op.as<ArgExtreme>()) {
    return {op.edited<ArgExtreme>(move_axis),
            arg->keep_axis ? order : without_axes(order, {normalize_axis(arg->axis, rank)})};
  }
  if (const auto* reduce = op.as<Reduce>()) {
    const Axes axes = reduce->axes_for(rank);
    if (axes.empty()) return {op, order};
    const Op moved = op.edited<Reduce>([&](Reduce& each) {
      each.axes = order.permuted(axes);
      each.all_but = false;
    });
    return {moved, reduce->keep_axes ? order : without_axes(order, axes)};
  }
  if (const auto* softmax = op.as<TableSoftmax>(); softmax != nullptr && softmax->through_last) return {};
  for (const Op& moved :
       {op.edited<Concat, Split, TableSoftmax>(move_axis),
        op.edited<Pad, Resize>([&](auto& each) { each.axes = in_base(each.axes, rank); }),
        op.edited<Slice>([&](Slice& each) { each.axes = in_base(each.axes, each.starts.size()); }),
        op.edited<Tile>(
            [&](Tile& each) { each.repeats = each.repeats.permuted(inverse_permutation(order)); })}) {
    if (moved) return {moved, order};
  }
  return {};
}

// Each long axis of the result gets its stride in the base. Sorted by those, they are the base's new shape.
Permuted reshape_before_transpose(const Extents& extents, const Axes& order, const Extents& shape) {
  const Extents from_strides = strides_in_base(extents, order);
  const Axes from = long_axes(extents);
  const Axes to = long_axes(shape);
  Extents strides = Extents::filled(shape.size(), 0);
  // From the last axis on: `run` elements, `stride` apart in the base, are still to be handed out.
  int next = from.size();
  int64_t run = 1;
  int64_t stride = 1;
  for (int i = to.size() - 1; i >= 0; --i) {
    while (run % shape[to[i]] != 0) {
      const int64_t axis = from[--next];
      if (run == 1) stride = from_strides[axis];
      if (from_strides[axis] != stride * run) return {};
      run *= extents[axis];
    }
    strides[to[i]] = stride;
    stride *= shape[to[i]];
    run /= shape[to[i]];
  }
  Axes sorted = to;
  std::sort(sorted.begin(), sorted.end(), [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
  Axes to_base = Axes::iota(shape.size());
  for (int i = 0; i < to.size(); ++i) to_base[to[i]] = sorted[i];
  return {ops::Reshape{shape.permuted(to_base)}, inverse_permutation(to_base)};
}

std::vector<int64_t> row_before_transpose(const Extents& extents, const Axes& order, int64_t length) {
  const Extents strides = strides_in_base(extents, order);
  const Extents own = strides_of(extents);
  int first = 0;
  for (; first < extents.size() && own[first] >= length; ++first) {
    if (extents[first] != 1 && strides[first] != own[first]) return {};
  }
  const Extents row = extents.slice(first, extents.size());
  if (row.product() != length) return {};
  const Extents row_strides = strides.slice(first, extents.size());
  std::vector<int64_t> positions;
  for_each_position(row, [&](const Extents& position, int64_t /*index*/) {
    positions.push_back(offset_of(position, row_strides));
  });
  return positions;
}

Coordinates coordinates_before_transpose(const Extents& extents, const Axes& order, int64_t given) {
  const Axes in_x = inverse_permutation(order);
  std::vector<int64_t> columns;
  std::vector<int64_t> is_given;
  for (const int64_t axis : in_x) {
    columns.push_back(axis < given ? axis : 0);
    is_given.push_back(axis < given ? 1 : 0);
  }
  Extents slice = extents.slice(given, extents.size());
  std::vector<int64_t> within;
  for_each_position(slice, [&](const Extents& position, int64_t /*index*/) {
    for (const int64_t axis : in_x) within.push_back(axis < given ? 0 : position[axis - given]);
  });
  slice.push_back(order.size());
  return {Tensor::list(columns), Tensor::list(is_given), Tensor::of(within, slice)};
}

Tensor scattered(const Tensor& matrix, int axis, const std::vector<int64_t>& positions) {
  const ConstView source = matrix.view();
  const int64_t run = axis == 0 ? source.extents()[1] : 1;
  const int64_t length = std::ssize(positions);
  return Tensor::make(matrix.type(), [&](const View& out) {
    for (int64_t first = 0; first < out.size(); first += length * run) {
      for (int64_t k = 0; k < length; ++k) out.copy(first + positions[k] * run, source, first + k * run, run);
    }
  });
}

}  // namespace rq::layout
