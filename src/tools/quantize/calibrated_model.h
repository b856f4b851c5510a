// A float graph with what the samples show of it, from which quantized graphs are made.
#pragma once

#include "tools/quantize/assembly.h"

namespace rq::quantizing {

/// One quantized form of a `CalibratedModel`.
struct Recipe {
  Precisions precisions;
  Ranges ranges;
  WeightsByLayer weights{};
};

/// Its members refer to each other, so it stays where it is.
class CalibratedModel {
 public:
  /// `data` may be null where activations have no fixed scales. All but the graph must outlive it.
  CalibratedModel(Graph graph, const Scheme& scheme, const CalibrationData* data, ThreadPool& pool);
  CalibratedModel(const CalibratedModel&) = delete;

  const Graph& graph() const { return graph_; }
  const Layers& layers() const { return layers_; }
  const Placer& placer() const { return placer_; }

  /// Must come before all that follows.
  void observe(Progress progress);
  /// The concatenations that stay in float for their unlike parts.
  std::vector<NodeId> float_concats(const Recipe& recipe) const;

  Ranges ranges(double caution) const { return {graph_, histograms_, scheme_, caution}; }
  /// Replaces the recipe's weights by the nearest integers.
  void round_weights(Recipe& recipe) const;
  /// Replaces them layer by layer, by those that best undo the error so far. `samples` are among the data's.
  void fit_weights(Recipe& recipe, std::span<const Sample> samples, Progress progress) const;
  /// It leaves out the weights of a layer that the recipe keeps in float.
  Graph quantized(const Recipe& recipe) const;

 private:
  WeightRounder rounder_for(NodeId id, const Recipe& recipe) const;

  Graph graph_;
  const Scheme& scheme_;
  const CalibrationData* data_;
  ThreadPool& pool_;
  Layers layers_;
  Placer placer_;
  Histograms histograms_;
  std::set<NodeId> mixed_range_concats_;
};

}  // namespace rq::quantizing
