// NNAPI's tensors have one to four axes. A higher rank fits if neighbouring axes can be taken as one.
#pragma once

#include "base/function_ref.h"
#include "ir/extents.h"

namespace rq::nnapi {

inline constexpr int most_axes = 4;

class Folding {
 public:
  /// Neighbours merge if they have the same label and it is not negative. Up to rank 4 none does. Refuses if
  /// more than four axes are left.
  Folding(int rank, FunctionRef<int(int)> label_of);
  /// Merges the axes that are not listed.
  static Folding around(int rank, const Axes& axes);

  /// A shape with fewer axes counts as broadcast.
  Extents shape(const Extents& extents) const;
  /// For a list with an entry for each axis, which is the same for axes that merge.
  Extents entries(const Extents& list) const;
  int64_t axis(int64_t original) const { return places_[original]; }

 private:
  Axes places_;
};

/// The shape in which a tensor is held where none is asked for: its own if that fits, and otherwise flat.
Extents held_shape(const Extents& extents);

}  // namespace rq::nnapi
