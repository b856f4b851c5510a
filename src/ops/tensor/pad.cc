#include "ops/tensor/pad.h"

#include "base/integers.h"
#include "ops/tensor/strided.h"

namespace rq::ops {
namespace {

/// One axis of a pad. Cropping comes first, so a border repeats only what is kept.
struct PaddedAxis {
  PaddedAxis(int64_t extent, int64_t leading, int64_t trailing)
      : before(std::max<int64_t>(leading, 0)),
        first(before - leading),
        kept(extent - first + std::min<int64_t>(trailing, 0)) {}

  /// The operand's position that a result position copies, or -1 for the fill.
  int64_t source(int64_t position, PadMode mode) const {
    const int64_t i = position - before;
    if (i >= 0 && i < kept) return first + i;
    const auto phase = [i](int64_t period) { return i - floor_div(i, period) * period; };
    switch (mode) {
      case PadMode::constant: break;
      case PadMode::edge: return first + std::clamp<int64_t>(i, 0, kept - 1);
      case PadMode::wrap: return first + phase(kept);
      case PadMode::symmetric: return first + std::min(phase(2 * kept), 2 * kept - 1 - phase(2 * kept));
      case PadMode::reflect: {
        const int64_t period = std::max<int64_t>(2 * kept - 2, 1);
        return first + std::min(phase(period), period - phase(period));
      }
    }
    return -1;
  }

  int64_t before;
  int64_t first;
  int64_t kept;
};

/// Fills a tensor that is not empty with its first element.
void repeat_first_element(const View& out) {
  for (int64_t done = 1; done < out.size(); done *= 2)
    out.copy(done, out, 0, std::min(done, out.size() - done));
}

}  // namespace

Pad::Border Pad::border_for(int rank) const {
  const Axes padded = axes.empty() && !pads.empty() ? Axes::iota(rank) : normalize_axes(axes, rank);
  if (std::ssize(pads) != int64_t{2} * padded.size()) {
    fail("expected {} pads, two for each axis, found {}", 2 * padded.size(), pads.size());
  }
  for (const int64_t amount : pads) {
    if (amount < -limits::extent || amount > limits::extent) {
      fail("a pad of {} is past the limit on tensor size", amount);
    }
  }
  Border border{Extents::filled(rank, 0), Extents::filled(rank, 0)};
  for (int k = 0; k < padded.size(); ++k) {
    border.before[padded[k]] = pads[k];
    border.after[padded[k]] = pads[k + padded.size()];
  }
  return border;
}

void Pad::infer_encoding(Relation& relation) const {
  if (relation.has(1)) {
    require(relation.operand(1).dtype == relation.operand(0).dtype, "expected a fill of {}, found {}",
            relation.operand(0).dtype, relation.operand(1));
  }
  copy_first_encoding(relation);
}

void Pad::infer_shape(Relation& relation) const {
  if (relation.has(1)) {
    require(relation.shape(1).element_count().may_equal(1), "expected one value to fill with, found {}",
            relation.operand(1));
  }
  Shape shape = relation.shape(0);
  const Border border = border_for(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t growth = border.before[axis] + border.after[axis];
    if (!shape[axis].known()) {
      if (growth != 0) shape[axis] = {};
      continue;
    }
    const int64_t extent = shape[axis].extent();
    require(extent + growth >= 0, "cannot crop {} from axis {} of {}", -growth, axis, relation.shape(0));
    require(mode == PadMode::constant || extent + growth == 0 ||
                PaddedAxis(extent, border.before[axis], border.after[axis]).kept > 0,
            "axis {} of {} has nothing to repeat in mode {}", axis, relation.shape(0), mode);
    shape[axis] = extent + growth;
  }
  relation.assign_shape(std::move(shape));
}

void Pad::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const View& out = call.result();
  if (out.size() == 0) return;
  if (mode == PadMode::constant) {
    out.set_number(0, x.quantization().zero_point());
    if (call.operand(1)) out.copy(0, call.operand(1), 0);
    repeat_first_element(out);
  }
  const Border border = border_for(x.rank());
  // The axes after the last one with a border are copied as whole blocks.
  int rank = x.rank();
  while (rank > 0 && border.before[rank - 1] == 0 && border.after[rank - 1] == 0) --rank;
  const int64_t block = x.extents().slice(rank, x.rank()).product();
  const auto axis_at = [&](int k) { return PaddedAxis(x.extents()[k], border.before[k], border.after[k]); };
  if (rank == 0) {
    out.copy(0, x, 0, block);
    return;
  }
  const PaddedAxis last = axis_at(rank - 1);
  const Extents strides = strides_of(x.extents());
  for_each_row(out.extents().slice(0, rank), [&](const Extents& position, int64_t first) {
    int64_t row = 0;
    for (int k = 0; k + 1 < rank; ++k) {
      const int64_t source = axis_at(k).source(position[k], mode);
      if (source < 0) return;
      row += source * strides[k];
    }
    for (int64_t i = 0; i < out.extents()[rank - 1];) {
      const int64_t source = last.source(i, mode);
      const int64_t run = i == last.before ? std::max<int64_t>(last.kept, 1) : 1;
      if (source >= 0) out.copy((first + i) * block, x, row + source * block, run * block);
      i += run;
    }
  });
}

AxisMap Pad::axis_map(const Relation& relation) const {
  AxisMap map(relation);
  const auto [before, after] = border_for(relation.shape(0).rank());
  for (int axis = 0; axis < before.size(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) map[0][axis] = AxisUse::same(axis);
  }
  return map;
}

}  // namespace rq::ops
