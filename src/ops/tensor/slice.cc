#include "ops/tensor/slice.h"

#include "base/integers.h"
#include "ops/tensor/strided.h"

namespace rq::ops {

namespace {

/// The first position and the number of positions that a slice takes of an axis.
std::pair<int64_t, int64_t> run_along(int64_t extent, int64_t start, int64_t end, int64_t step) {
  const int64_t backward = step < 0 ? 1 : 0;
  const auto from_front = [&](int64_t bound) { return bound < 0 ? bound + extent : bound; };
  const int64_t first = std::clamp<int64_t>(from_front(start), 0, extent - backward);
  const bool is_endless = step < 0 && (end == INT32_MAX || end == INT64_MAX);
  const int64_t last = is_endless ? -1 : std::clamp<int64_t>(from_front(end), -backward, extent - backward);
  return {first, ceil_div(std::max<int64_t>(0, step < 0 ? first - last : last - first), std::abs(step))};
}

}  // namespace

Slice::Region Slice::region_of(const Extents& extents) const {
  const int count = starts.size();
  if (ends.size() != count || (!axes.empty() && axes.size() != count) ||
      (!steps.empty() && steps.size() != count)) {
    fail("expected as many ends, axes and steps as the starts {}, found {}, {} and {}", starts, ends, axes,
         steps);
  }
  const Axes sliced = normalize_axes(axes.empty() ? Axes::iota(count) : axes, extents.size());
  Region region{Extents::filled(extents.size(), 0), Extents::filled(extents.size(), 1), extents};
  for (int k = 0; k < count; ++k) {
    const int64_t axis = sliced[k];
    const int64_t extent = extents[axis];
    if (!steps.empty() && steps[k] == 0) fail("expected steps other than 0, found {}", steps);
    if (extent == 0) continue;
    // A step past the extent takes one element at most, so cutting it changes nothing and keeps offsets
    // small.
    const int64_t step = steps.empty() ? 1 : std::clamp(steps[k], -extent, extent);
    const auto [first, taken] = run_along(extent, starts[k], ends[k], step);
    region.counts[axis] = taken;
    if (region.counts[axis] > 0) region.starts[axis] = first;
    if (region.counts[axis] > 1) region.steps[axis] = step;
  }
  return region;
}

void Slice::infer_shape(Relation& relation) const {
  // A dynamic dimension is given the largest extent it can have. If all of that is taken, all of any is.
  Shape shape = relation.shape(0);
  Extents largest;
  for (const Dim& dim : shape.dims()) largest.push_back(dim.known() ? dim.extent() : limits::extent);
  const Extents counts = region_of(largest).counts;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (counts[axis] != largest[axis]) shape[axis] = shape[axis].known() ? Dim(counts[axis]) : Dim();
  }
  relation.assign_shape(std::move(shape));
}

void Slice::evaluate(const Call& call) const { copy_strided(*this, call); }

std::vector<StridedRead> Slice::strided_reads(const Extents& operand,
                                              std::span<const Extents> /*results*/) const {
  const Region region = region_of(operand);
  Extents strides = strides_of(operand);
  const int64_t offset = offset_of(region.starts, strides);
  for (int axis = 0; axis < operand.size(); ++axis) strides[axis] *= region.steps[axis];
  return {{offset, region.counts, strides}};
}

void Split::infer_shape(Relation& relation) const {
  Shape shape = relation.shape(0);
  const int along = normalize_axis(axis, shape.rank());
  const Dim whole = shape[along];
  const auto parts = static_cast<int64_t>(relation.result_count());
  require(sizes.empty() || std::ssize(sizes) == parts, "expected {}, one for each result, found {}",
          counted(parts, "size"), sizes.size());
  Dim total = 0;
  for (int64_t part = 0; part < parts; ++part) {
    shape[along] = sizes.empty() ? Dim() : Dim(sizes[part]);
    if (sizes.empty() && whole.known()) {
      shape[along] = std::min(ceil_div(whole.extent(), parts), whole.extent() - total.extent());
    }
    total = total + shape[along];
    relation.assign_shape(shape, part);
  }
  require(total.may_equal(whole), "expected sizes that add up to {}, found {}", whole, total);
}

// cpu runs this where a part is empty, so it does without the lists of `strided_reads`.
void Split::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const int along = normalize_axis(axis, x.rank());
  const Extents strides = strides_of(x.extents());
  int64_t start = 0;
  for (const View& part : call.results) {
    copy_strided(part, part.extents(), x, start, strides);
    start += part.extents()[along] * strides[along];
  }
}

std::vector<StridedRead> Split::strided_reads(const Extents& operand,
                                              std::span<const Extents> results) const {
  const int along = normalize_axis(axis, operand.size());
  const Extents strides = strides_of(operand);
  std::vector<StridedRead> reads;
  reads.reserve(results.size());
  for (int64_t offset = 0; const Extents& part : results)
    reads.push_back({std::exchange(offset, offset + part[along] * strides[along]), part, strides});
  return reads;
}

}  // namespace rq::ops
