// Working out from a normalized graph why one of its nodes did not become part of a unit.
#pragma once

#include "tools/inspect/coverage.h"

namespace rq {

/// False for conversions between floats and integers, and for what only changes or reads a shape.
bool computes(const Node& node);
bool uses_floats(const Graph& graph, const Node& node);

class ObstacleFinder {
 public:
  explicit ObstacleFinder(const Graph& graph);

  /// For a node that computes and uses floats.
  Obstacle of(const Node& node) const;

 private:
  std::optional<Obstacle> in_activations(const Node& node) const;
  std::optional<Obstacle> in_constants(const Node& node) const;
  std::optional<Obstacle> in_results(const Node& node) const;
  Obstacle in_parameters(const Node& node) const;

  const Graph& graph_;
  bool is_quantized_ = false;
  bool is_dynamic_ = false;
};

}  // namespace rq
