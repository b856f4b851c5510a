// What the baseline would compute if some of its tensors were the candidate's.
#pragma once

#include "tools/compare/pairing.h"

namespace rq::comparing {

/// Computes a tensor when it is asked for, and keeps it until something before it changes.
class WhatIf {
 public:
  WhatIf(Stepper& stepper, const Tensors& plain);

  /// Null if it cannot be computed, or if each node has been run so often that the work would not be linear.
  const Tensor* operator[](ValueId value);

  /// From now on the baseline's tensor of this pair holds `candidate`.
  void replace(const Pair& pair, const Tensor& candidate);
  /// Undoes that, unless another pair has replaced it since.
  void restore(const Pair& pair);

 private:
  void forget_after(ValueId value);

  Stepper& stepper_;
  const Graph& graph_;
  const Tensors& plain_;
  Tensors tensors_;
  /// Whether the entry in `tensors_` is up to date, even if it is empty.
  std::vector<bool> known_;
  /// The candidate's value that each holds, or none.
  std::vector<ValueId> replaced_by_;
  size_t runs_left_;
};

}  // namespace rq::comparing
