// A layer's weights as integers.
#pragma once

#include "tools/fitting/moments.h"
#include "tools/quantize/layers.h"

namespace rq::quantizing {

struct IntegerWeights {
  /// In the shape of the float weights, with their scales. A table has one for each row.
  Tensor codes{};
  /// Of f32, corrected if the rounding was fitted. Only for a layer that has one.
  Tensor bias{};
};
using WeightsByLayer = std::map<NodeId, IntegerWeights>;

class WeightRounder {
 public:
  /// `layer` has a matrix. `input_scale` is that of its input in 8 bits, or 0 if that has none.
  WeightRounder(const Graph& graph, const Layer& layer, const Scheme& scheme, int bits, double input_scale);

  const Matrix& matrix() const { return matrix_; }
  IntegerWeights nearest(ThreadPool& pool) const;
  /// With the least error in the layer's outputs.
  IntegerWeights fitted(const compression::Moments& moments, ThreadPool& pool) const;

 private:
  struct Parts;

  const Graph& graph_;
  const Layer& layer_;
  const Scheme& scheme_;
  int bits_;
  double input_scale_;
  Matrix matrix_;
};

IntegerWeights rounded_table(const Tensor& table);

Tensor real_values_of(const Tensor& codes);

}  // namespace rq::quantizing
