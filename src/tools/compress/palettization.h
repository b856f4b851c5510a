// The lossy step: leaving a tensor of weights with so few distinct values that it can be packed.
#pragma once

#include "ir/indexing.h"
#include "tools/fitting/activation_cache.h"
#include "tools/fitting/moments.h"

namespace rq::compression {

struct WeightTensor {
  Tensor values;
  TableLayout layout;
  /// With samples, the constants of the graph that hold these values.
  std::vector<ValueId> constants{};
  /// Without one, the weights are clustered and not fitted.
  std::optional<LinearLayer> layer{};

  /// Sets the layer of its only constant, if each row has a table of its own or all share one.
  void set_layer(const Graph& graph);
  /// Each weight takes the nearest entry of its optimal table.
  Tensor clustered(int bits, ThreadPool& pool) const;
};

struct Palettized {
  Tensor weights;
  /// Only if the layer has one.
  Tensor bias{};
  /// The same two, for the graph.
  ConstantOverrides overrides{};
};

/// Palettizes one tensor of a model whose earlier layers may be palettized already.
class Palettizer {
 public:
  enum class Effort : uint8_t { estimate, full };

  /// For a layer, collects the moments of its input in both models, and caches that input. They may be the
  /// same.
  Palettizer(const WeightTensor& weights, ActivationCache& original, ActivationCache& edited,
             ThreadPool& pool);

  Palettized palettize(int bits, Effort effort) const;

 private:
  Palettized fitted(const LinearLayer& layer, int bits, Effort effort) const;

  const WeightTensor& weights_;
  ThreadPool& pool_;
  const Tensor* bias_ = nullptr;
  Matrix matrix_;
  Moments moments_;
};

}  // namespace rq::compression
