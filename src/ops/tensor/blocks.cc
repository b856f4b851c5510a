#include "ops/tensor/blocks.h"

#include "base/checked.h"
#include "ops/tensor/strided.h"

namespace rq::ops {
namespace {

const Shape& blocked_image(const Relation& relation, const PixelBlock& block) {
  require(relation.shape(0).rank() == 4, "expected an image with 4 axes, found {}", relation.shape(0));
  require(block.size > 0, "expected a positive block size, found {}", block.size);
  return relation.shape(0);
}

Dim divided_axis(const Shape& shape, int axis, int64_t divisor) {
  if (!shape[axis].known()) return {};
  require(shape[axis].extent() % divisor == 0, "expected axis {} of {} to be a multiple of {}", axis, shape,
          divisor);
  return shape[axis].extent() / divisor;
}

}  // namespace

void DepthToSpace::infer_shape(Relation& relation) const {
  const Shape& x = blocked_image(relation, block);
  relation.assign_shape(
      {x[0], divided_axis(x, 1, checked_mul(block.size, block.size)), x[2] * block.size, x[3] * block.size});
}

void DepthToSpace::evaluate(const Call& call) const {
  if (call.result().size() == 0) return;
  const BlockAxes axes(block, call.result().extents());
  copy_strided(call.result(), axes.spread, call.operand(0), 0,
               strides_of(axes.stacked()).permuted(inverse_permutation(axes.stacking)));
}

void SpaceToDepth::infer_shape(Relation& relation) const {
  const Shape& x = blocked_image(relation, block);
  relation.assign_shape(
      {x[0], x[1] * block.size * block.size, divided_axis(x, 2, block.size), divided_axis(x, 3, block.size)});
}

void SpaceToDepth::evaluate(const Call& call) const {
  if (call.result().size() == 0) return;
  const BlockAxes axes(block, call.operand(0).extents());
  copy_strided(call.result(), axes.stacked(), call.operand(0), 0,
               strides_of(axes.spread).permuted(axes.stacking));
}

}  // namespace rq::ops
