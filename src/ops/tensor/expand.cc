#include "ops/tensor/expand.h"

#include "ops/tensor/strided.h"

namespace rq::ops {

void Expand::infer_shape(Relation& relation) const {
  relation.assign_shape(broadcast(relation.shape(0), shape));
}

void Expand::evaluate(const Call& call) const { copy_strided(*this, call); }

std::vector<StridedRead> Expand::strided_reads(const Extents& operand,
                                               std::span<const Extents> results) const {
  return {{0, results[0], broadcast_strides(operand, results[0])}};
}

void Tile::infer_shape(Relation& relation) const {
  Shape shape = relation.shape(0);
  require(repeats.size() == shape.rank(), "expected one repeat for each axis of {}, found {}", shape,
          repeats);
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = shape[axis] * repeats[axis];
  relation.assign_shape(std::move(shape));
}

void Tile::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const View& out = call.result();
  const Extents strides = strides_of(x.extents());
  const int64_t length = x.rank() == 0 ? 1 : x.extents().back();
  const int64_t copies = x.rank() == 0 ? 1 : repeats.back();
  for_each_row(out.extents(), [&](Extents position, int64_t first) {
    for (int axis = 0; axis < x.rank(); ++axis) position[axis] %= x.extents()[axis];
    const int64_t source = offset_of(position, strides);
    for (int64_t copy = 0; copy < copies; ++copy) out.copy(first + copy * length, x, source, length);
  });
}

std::vector<StridedRead> Tile::strided_reads(const Extents& operand,
                                             std::span<const Extents> /*results*/) const {
  // Each repeat is a loop that does not move.
  const Extents strides = strides_of(operand);
  MergedAxes loops;
  for (int axis = 0; axis < operand.size(); ++axis) {
    if (loops.extents.size() + 2 > limits::rank) return {};
    loops.append(repeats[axis], 0);
    loops.append(operand[axis], strides[axis]);
  }
  return {{0, loops.extents, loops.strides}};
}

Permutes Tile::permute(const Relation& /*relation*/, const Axes& order) {
  if (repeats.size() != order.size()) return Permutes::no;
  repeats = repeats.permuted(inverse_permutation(order));
  return Permutes::exactly;
}

}  // namespace rq::ops
