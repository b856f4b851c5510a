#include "ir/extents.h"

#include <numeric>

#include "base/checked.h"

namespace rq {
namespace {

void require_rank(int64_t rank) {
  if (rank < 0 || rank > limits::rank) fail("expected at most {} axes, found {}", limits::rank, rank);
}

}  // namespace

Extents::Extents(std::span<const int64_t> values) {
  require_rank(std::ssize(values));
  size_ = static_cast<int>(values.size());
  std::copy(values.begin(), values.end(), begin());
}

Extents Extents::filled(int64_t count, int64_t value) {
  require_rank(count);
  Extents result;
  result.size_ = static_cast<int>(count);
  std::fill(result.begin(), result.end(), value);
  return result;
}

Extents Extents::iota(int64_t count) {
  Extents result = filled(count, 0);
  std::iota(result.begin(), result.end(), 0);
  return result;
}

void Extents::push_back(int64_t value) {
  require_rank(size_ + 1);
  (*this)[size_++] = value;
}

int64_t Extents::product() const { return std::accumulate(begin(), end(), int64_t{1}, checked_mul); }

Extents Extents::permuted(const Extents& order) const {
  Extents result = order;
  for (int64_t& entry : result) entry = (*this)[entry];
  return result;
}

std::string to_text(const Extents& extents) { return "[" + join(extents, ",") + "]"; }

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes normalize_axes(const Axes& axes, int rank) {
  Axes result;
  for (const int64_t axis : axes) {
    const int normal = normalize_axis(axis, rank);
    if (result.contains(normal)) fail("the axes {} name axis {} twice", axes, normal);
    result.push_back(normal);
  }
  return result;
}

Axes inverse_permutation(const Axes& order) {
  Axes inverse = order;
  for (int axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

Extents strides_of(const Extents& extents) {
  Extents strides = extents;
  int64_t stride = 1;
  for (int axis = extents.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride = checked_mul(stride, extents[axis]);
  }
  return strides;
}

Extents broadcast_strides(const Extents& extents, const Extents& target) {
  const Extents dense = strides_of(extents);
  Extents strides = Extents::filled(target.size(), 0);
  const int missing = target.size() - extents.size();
  for (int axis = std::max(0, -missing); axis < extents.size(); ++axis) {
    if (extents[axis] != 1) strides[axis + missing] = dense[axis];
  }
  return strides;
}

}  // namespace rq
