// Layers are fitted in order, and each needs runs of the model on all samples. If every run started at the
// model's inputs, the time would grow with the square of the depth. So runs start at cached activations.
#pragma once

#include "tools/fitting/samples.h"

namespace rq::compression {

class ActivationCache {
 public:
  ActivationCache(const Graph& graph, std::span<const Sample> samples, int threads)
      : graph_(graph), threads_(threads), samples_(samples.begin(), samples.end()) {}

  const Graph& graph() const { return graph_; }
  /// The graph's inputs and then the cached tensors, as the probes take them until the next `cache`.
  std::span<const Sample> samples() const { return samples_; }

  /// Computes a value, and what else outputs need of the way to it, for every sample if there is room. It
  /// drops the cached ones that no output needs any more.
  void cache(ValueId value);
  /// Caches all that the nodes before `next` hand on to it and to later ones, if there is room. This suits a
  /// caller that goes through the nodes in order, on a graph with any shapes.
  void advance_to(NodeId next);

  /// For all later probes. No cached tensor may have been computed from these constants.
  void override_constants(const ConstantOverrides& overrides) {
    overrides_.insert(overrides.begin(), overrides.end());
  }
  Probe probe(std::vector<ValueId> shown, ConstantOverrides overrides = {}) const;

 private:
  const Graph& graph_;
  ConstantOverrides overrides_;
  int threads_;
  std::vector<Sample> samples_;
  std::vector<ValueId> cached_;
};

}  // namespace rq::compression
