#include "backends/nnapi/folding.h"

#include "backends/nnapi/refusals.h"

namespace rq::nnapi {

Folding::Folding(int rank, FunctionRef<int(int)> label_of) {
  int place = -1;
  for (int axis = 0; axis < rank; ++axis) {
    const bool merges =
        rank > most_axes && axis > 0 && label_of(axis) >= 0 && label_of(axis) == label_of(axis - 1);
    places_.push_back(merges ? place : ++place);
  }
  if (place >= most_axes) {
    refuse("rank", rq::format("expected at most 4 axes, found {} that merge into {}", rank, place + 1),
           "reshape the tensor to 4 axes around this operator");
  }
}

Folding Folding::around(int rank, const Axes& axes) {
  return {rank, [&](int axis) { return axes.contains(axis) ? -1 : 0; }};
}

Extents Folding::shape(const Extents& extents) const {
  if (places_.size() <= most_axes) return held_shape(extents);
  Extents folded = Extents::filled(places_.back() + 1, 1);
  const int missing = places_.size() - extents.size();
  for (int axis = 0; axis < extents.size(); ++axis) folded[places_[missing + axis]] *= extents[axis];
  return folded;
}

Extents Folding::entries(const Extents& list) const {
  Extents folded;
  for (int axis = 0; axis < list.size(); ++axis) {
    if (places_[axis] == folded.size()) folded.push_back(list[axis]);
  }
  return folded;
}

Extents held_shape(const Extents& extents) {
  return extents.empty() || extents.size() > most_axes ? Extents{extents.product()} : extents;
}

}  // namespace rq::nnapi
