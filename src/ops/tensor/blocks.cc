#include "ops/tensor/blocks.h"

#include "base/checked.h"
#include "ir/builder.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/strided.h"
#include "ops/tensor/transpose.h"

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

bool has_known_elements(const Type& type) { return type.is_static() && type.element_count() > 0; }

std::vector<ValueId> as_transpose(const Node& node, Builder& builder, const Extents& apart,
                                  const Axes& order) {
  const Type& result = builder.type(node.result());
  const ValueId moved = builder.add(Transpose{order}, {builder.add(Reshape{apart}, {node.operands[0]})});
  return {builder.add(Reshape{result.extents()}, {moved})};
}

}  // namespace

void DepthToSpace::infer_shape(Relation& relation) const {
  const Shape& x = blocked_image(relation, block);
  relation.assign_shape(
      {x[0], divided_axis(x, 1, checked_mul(block.size, block.size)), x[2] * block.size, x[3] * block.size});
}

void DepthToSpace::evaluate(const Call& call) const { copy_strided(*this, call); }

std::vector<StridedRead> DepthToSpace::strided_reads(const Extents& /*operand*/,
                                                     std::span<const Extents> results) const {
  const BlockAxes axes(block, results[0]);
  return {{0, axes.spread, strides_of(axes.stacked()).permuted(inverse_permutation(axes.stacking))}};
}

void SpaceToDepth::infer_shape(Relation& relation) const {
  const Shape& x = blocked_image(relation, block);
  relation.assign_shape(
      {x[0], x[1] * block.size * block.size, divided_axis(x, 2, block.size), divided_axis(x, 3, block.size)});
}

void SpaceToDepth::evaluate(const Call& call) const { copy_strided(*this, call); }

std::vector<StridedRead> SpaceToDepth::strided_reads(const Extents& operand,
                                                     std::span<const Extents> /*results*/) const {
  const BlockAxes axes(block, operand);
  return {{0, axes.stacked(), strides_of(axes.spread).permuted(axes.stacking)}};
}

std::vector<ValueId> DepthToSpace::expand(const Node& node, Builder& builder) const {
  if (!has_known_elements(builder.type(node.result()))) return {};
  const BlockAxes axes(block, builder.type(node.result()).extents());
  return as_transpose(node, builder, axes.stacked(), inverse_permutation(axes.stacking));
}

std::vector<ValueId> SpaceToDepth::expand(const Node& node, Builder& builder) const {
  if (!has_known_elements(builder.type(node.result()))) return {};
  const BlockAxes axes(block, builder.type(node.operands[0]).extents());
  return as_transpose(node, builder, axes.spread, axes.stacking);
}

}  // namespace rq::ops
