#include "ops/nn/arg_max_pool.h"

#include <cmath>
#include <optional>

#include "ops/math/numbers.h"

namespace rq::ops {
namespace {

/// The position in a channel, which starts at `start`, of the largest element in the window of `pixel`.
std::optional<Extents> largest_in_window(const ConstView& x, int64_t start, const VolumeWindow& axes,
                                         const Extents& pixel) {
  Extents firsts;
  Extents counts;
  for (int i = 0; i < Volume::spatial_rank; ++i) {
    firsts.push_back(axes[i].taps_inside(pixel[i]).first);
    counts.push_back(axes[i].taps_inside(pixel[i]).count());
  }
  const Extents strides = strides_of({axes[0].input, axes[1].input, axes[2].input});
  const auto value_at = [&](const Extents& cell) { return x.number(start + offset_of(cell, strides)); };
  std::optional<Extents> best;
  for_each_position(counts, [&](Extents cell, int64_t) {
    for (int i = 0; i < Volume::spatial_rank; ++i) cell[i] = axes[i].position(pixel[i], firsts[i] + cell[i]);
    // As in `MaxPool`, any number beats NaN.
    if (!best || (std::isnan(value_at(*best)) && !std::isnan(value_at(cell))) ||
        value_at(cell) > value_at(*best))
      best = cell;
  });
  return best;
}

}  // namespace

void ArgMaxPool::infer_encoding(Relation& relation) const {
  require_unquantized(relation.operand(0));
  relation.copy_encoding({DType::i64});
}

void ArgMaxPool::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  if (call.result().size() == 0) return;
  const VolumeWindow axes = volume_window(window, x.extents(), Layout::channels_first, kernel);
  const Extents image = {axes[0].input, axes[1].input, axes[2].input};
  const Extents strides = column_major ? Extents{1, image[0], image[0] * image[1]} : strides_of(image);
  const Extents pooled = {x.extents()[0] * x.extents()[1], axes[0].output, axes[1].output, axes[2].output};
  for_each_position(pooled, [&](const Extents& position, int64_t index) {
    const int64_t start = position[0] * image.product();
    const std::optional<Extents> best = largest_in_window(x, start, axes, position.slice(1, position.size()));
    call.result().set_integer(index, best ? start + offset_of(*best, strides) : -1);
  });
}

}  // namespace rq::ops
