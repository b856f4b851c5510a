#include "ops/tensor/transpose.h"

#include "ops/tensor/strided.h"

namespace rq::ops {

Axes Transpose::order_for(int rank) const {
  if (order.empty()) {
    Axes reversed = Axes::iota(rank);
    std::reverse(reversed.begin(), reversed.end());
    return reversed;
  }
  if (order.size() != rank) fail("expected an order of {} axes, found {}", rank, order);
  return normalize_axes(order, rank);
}

void Transpose::infer_encoding(Relation& relation) const {
  const Type& x = relation.operand(0);
  if (x.quantization.is_per_axis()) {
    relation.assign_dtype(x.dtype);  // Where the axis goes depends on the rank.
  } else {
    copy_first_encoding(relation);
  }
}

void Transpose::infer_shape(Relation& relation) const {
  const Type& x = relation.operand(0);
  const Axes moved = order_for(x.shape.rank());
  Quantization quantization = x.quantization;
  if (quantization.is_per_axis()) {
    const int axis = normalize_axis(quantization.axis(), x.shape.rank());
    quantization = quantization.on_axis(static_cast<int>(inverse_permutation(moved)[axis]));
  }
  relation.assign({x.dtype, x.shape.permuted(moved), quantization});
}

void Transpose::evaluate(const Call& call) const { copy_strided(*this, call); }

std::vector<StridedRead> Transpose::strided_reads(const Extents& operand,
                                                  std::span<const Extents> results) const {
  return {{0, results[0], strides_of(operand).permuted(order_for(operand.size()))}};
}

AxisMap Transpose::axis_map(const Relation& relation) const {
  AxisMap map(relation);
  for (int axis = 0; const int64_t source : order_for(relation.shape(0).rank()))
    map[0][source] = AxisUse::same(axis++);
  return map;
}

}  // namespace rq::ops
