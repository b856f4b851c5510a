// How far an accelerator's arithmetic may take a node's result from the host's.
#pragma once

#include <random>

#include "ir/graph.h"

namespace rq {

/// Between two tensors of one type, in stored values. A place where `expected` is not finite is left out.
struct Deviation {
  /// Infinite if `found` is not finite where `expected` is.
  double largest = 0;
  double root_mean_square = 0;
  /// The largest magnitude in `expected`.
  double magnitude = 0;

  static Deviation between(const Tensor& expected, const Tensor& found);
  /// Keeps the larger of each figure.
  void widen(const Deviation& other);
};

bool has_nan(const Tensor& tensor);

class RoundingModel {
 public:
  /// `precision` is the accelerator's: the error of a node's floats, as a share of the largest.
  RoundingModel(const Graph& graph, double precision) : graph_(graph), precision_(precision) {}

  /// The largest deviation that one node's rounding explains, given the same operands.
  double tolerance(ValueId result, const Deviation& deviation) const;

  /// The result with more rounding noise than any real accelerator adds: half of its values move by one step.
  /// They move up, down or either way, since a rule for ties can shift a whole tensor in one direction.
  Tensor perturbed(ValueId result, const Tensor& exact);

 private:
  enum class Arithmetic : uint8_t { exact, in_steps, in_floats };
  Arithmetic arithmetic_of(ValueId result) const;
  /// A device may dequantize as scale * x - scale * zero point, whose error does not shrink with the result.
  double cancellation_in(ValueId result) const;

  const Graph& graph_;
  double precision_;
  std::minstd_rand random_;
};

}  // namespace rq
