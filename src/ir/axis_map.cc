#include "ir/axis_map.h"

#include "ir/relation.h"

namespace rq {

AxisMap::AxisMap(const Relation& relation) : uses_(relation.operand_count()) {
  for (size_t i = 0; i < uses_.size(); ++i) {
    if (relation.has(i)) uses_[i].resize(relation.shape(i).rank());
  }
}

AxisMap& AxisMap::same_but(size_t operand, const Axes& whole) {
  std::vector<AxisUse>& uses = uses_[operand];
  const Axes left_out = normalize_axes(whole, static_cast<int>(uses.size()));
  for (int axis = 0; axis < std::ssize(uses); ++axis) {
    if (!left_out.contains(axis)) uses[axis] = AxisUse::same(axis);
  }
  return *this;
}

AxisMap& AxisMap::same_but_for_softmax(size_t operand, int64_t axis, bool through_last) {
  const int rank = static_cast<int>(uses_[operand].size());
  return same_but(operand,
                  through_last ? Axes::iota(rank).slice(normalize_axis(axis, rank), rank) : Axes{axis});
}

AxisMap& AxisMap::dropping(size_t operand, const Axes& dropped) {
  same_but(operand, dropped);
  int next = 0;
  for (AxisUse& use : uses_[operand]) {
    if (use.kind == AxisUse::Kind::same) use.axis = next++;
  }
  return *this;
}

AxisMap& AxisMap::broadcast(const Relation& relation, size_t operand, int skipped) {
  if (!relation.has(operand)) return *this;
  const Shape& shape = relation.shape(operand);
  const Shape& result = relation.result().shape;
  int axis = result.rank() - skipped - 1;
  for (int own = shape.rank() - skipped - 1; own >= 0 && axis >= 0; --own, --axis) {
    const bool repeats = shape[own].is(1) && !result[axis].is(1);
    uses_[operand][own] = {repeats ? AxisUse::Kind::broadcast : AxisUse::Kind::same, axis};
  }
  return *this;
}

bool AxisMap::maps_first_operand(const Relation& relation) const {
  if (uses_.empty() || std::ssize(uses_[0]) != relation.result().shape.rank()) return false;
  for (size_t operand = 0; operand < uses_.size(); ++operand) {
    for (const AxisUse& use : uses_[operand]) {
      if (use.kind != (operand == 0 ? AxisUse::Kind::same : AxisUse::Kind::whole)) return false;
    }
  }
  return true;
}

}  // namespace rq
