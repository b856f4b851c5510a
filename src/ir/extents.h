// One integer per axis, held without allocating: sizes, strides, positions or a permutation.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "base/limits.h"

namespace rq {

class Extents {
 public:
  Extents() = default;
  Extents(std::initializer_list<int64_t> values) : Extents(std::span(values.begin(), values.size())) {}
  explicit Extents(std::span<const int64_t> values);

  static Extents filled(int64_t count, int64_t value);
  /// 0, 1, ..., count - 1: the permutation that changes nothing.
  static Extents iota(int64_t count);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](int64_t axis) { return values_[static_cast<size_t>(axis)]; }
  int64_t operator[](int64_t axis) const { return values_[static_cast<size_t>(axis)]; }
  int64_t& back() { return (*this)[size_ - 1]; }
  int64_t back() const { return (*this)[size_ - 1]; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return begin() + size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + size_; }

  /// Fails past the limit on rank.
  void push_back(int64_t value);
  void pop_back() { --size_; }
  Extents slice(int64_t first, int64_t last) const {
    return Extents(std::span(begin() + first, begin() + last));
  }
  bool contains(int64_t value) const { return std::find(begin(), end(), value) != end(); }
  /// Fails on overflow.
  int64_t product() const;
  /// Axis k of the result is axis `order[k]` of this.
  Extents permuted(const Extents& order) const;

  bool operator==(const Extents& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  std::array<int64_t, limits::rank> values_{};
  int size_ = 0;
};

/// A list of axes, or a permutation of them.
using Axes = Extents;

std::string to_text(const Extents& extents);

/// An axis in [-rank, rank) as one in [0, rank). Fails on any other.
int normalize_axis(int64_t axis, int rank);
/// The same for a list, which must not name an axis twice.
Axes normalize_axes(const Axes& axes, int rank);
Axes inverse_permutation(const Axes& order);

/// In elements, for a dense row-major tensor.
Extents strides_of(const Extents& extents);
/// Strides for reading a dense tensor of `extents` as if it were broadcast to `target`.
Extents broadcast_strides(const Extents& extents, const Extents& target);

inline int64_t offset_of(const Extents& position, const Extents& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < position.size(); ++axis) offset += position[axis] * strides[axis];
  return offset;
}

/// Calls `visit(position, index)` for every position in row-major order; `index` counts them from 0.
template <class Visit>
void for_each_position(const Extents& extents, const Visit& visit) {
  Extents position = Extents::filled(extents.size(), 0);
  const int64_t count = extents.product();
  for (int64_t index = 0; index < count; ++index) {
    visit(static_cast<const Extents&>(position), index);
    for (int axis = extents.size() - 1; axis >= 0 && ++position[axis] == extents[axis]; --axis)
      position[axis] = 0;
  }
}

}  // namespace rq
