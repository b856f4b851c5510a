// Softmax in float. The integer forms are in ops/quant and ops/nn.
#pragma once

#include "ir/op.h"

namespace rq::ops {

/// With d = (x - the largest x) * beta and s the `FloatSum` of exp(d): exp(d) * (1 / s).
/// The logarithm is d - log1p(s), with the 1 of the first largest x left out of s, where it would drown the
/// rest.
struct Softmax {
  static constexpr Signature signature{.name = "softmax", .summary = "exp(beta x), normalized along an axis"};
  int64_t axis = -1;
  /// Normalizes over `axis` and all later axes together, as ONNX did before opset 13.
  bool through_last = false;
  bool logarithm = false;
  float beta = 1;

  void fields(Fields& visit) {
    visit("axis", axis);
    visit("through_last", through_last);
    visit("logarithm", logarithm);
    visit("beta", beta);
  }
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  AxisMap axis_map(const Relation& relation) const {
    return AxisMap(relation).same_but_for_softmax(0, axis, through_last);
  }
  Permutes permute(const Relation& relation, const Axes& order);
};

}  // namespace rq::ops
