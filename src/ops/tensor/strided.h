// Walking tensors by strides: what broadcasting, reducing and moving elements have in common.
#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "ir/op.h"

namespace rq::ops {

/// A tensor seen as [outer, length, inner], where `length` covers the axes from `first` to before `last`.
struct AxisSplit {
  AxisSplit(const Extents& extents, int first, int last)
      : outer(extents.slice(0, first).product()),
        length(extents.slice(first, last).product()),
        inner(extents.slice(last, extents.size()).product()) {}
  AxisSplit(const Extents& extents, int axis) : AxisSplit(extents, axis, axis + 1) {}

  /// The number of runs along the axis.
  int64_t lanes() const { return outer * inner; }
  /// The offset of element `index` of a run.
  int64_t at(int64_t lane, int64_t index) const {
    return inner == 1 ? lane * length + index : (lane / inner * length + index) * inner + lane % inner;
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

/// A walk over a tensor in as few loops as possible: neighbouring axes are merged where their strides allow,
/// and those of extent 1 are left out.
struct MergedAxes {
  MergedAxes() = default;
  MergedAxes(const Extents& all_extents, const Extents& all_strides);

  /// Adds an innermost axis.
  void append(int64_t extent, int64_t stride);
  /// Whether it is one run of neighbouring elements.
  bool is_adjacent() const { return strides == Extents{1}; }

  Extents extents;
  Extents strides;
};

/// Calls `visit(position, index)` at the start of each run along the last axis. A scalar is one run.
template <class Visit>
void for_each_row(Extents extents, const Visit& visit) {
  if (extents.product() == 0) return;
  const int64_t length = extents.empty() ? 1 : std::exchange(extents.back(), 1);
  for_each_position(extents, [&](const Extents& position, int64_t row) { visit(position, row * length); });
}

/// Calls `visit(index, offsets)` for every position in row-major order, with its offset under each of the
/// strides.
template <size_t Count, class Visit>
void for_each_offset(const Extents& extents, const std::array<Extents, Count>& strides, const Visit& visit) {
  const int64_t length = extents.empty() ? 1 : extents.back();
  std::array<int64_t, Count> steps{};
  for (size_t k = 0; k < Count; ++k) steps[k] = extents.empty() ? 0 : strides[k].back();
  for_each_row(extents, [&](const Extents& position, int64_t first) {
    std::array<int64_t, Count> offsets{};
    for (size_t k = 0; k < Count; ++k) offsets[k] = offset_of(position, strides[k]);
    for (int64_t i = 0; i < length; ++i) {
      visit(first + i, offsets);
      for (size_t k = 0; k < Count; ++k) offsets[k] += steps[k];
    }
  });
}

/// Fills `out`, seen as a tensor of `extents`, from `source` at `start` plus each position's offset.
void copy_strided(const View& out, const Extents& extents, const ConstView& source, int64_t start,
                  const Extents& strides);

/// The reference kernel of an operator that has `strided_reads`.
template <class Movement>
void copy_strided(const Movement& op, const Call& call) {
  if (std::ranges::all_of(call.results, [](const View& out) { return out.size() == 0; })) return;
  std::vector<Extents> results(call.results.size());
  std::ranges::transform(call.results, results.begin(), [](const View& out) { return out.extents(); });
  for (size_t i = 0; const StridedRead& read : op.strided_reads(call.operand(0).extents(), results))
    copy_strided(call.result(i++), read.counts, call.operand(0), read.offset, read.strides);
}

}  // namespace rq::ops
