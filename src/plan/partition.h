// Deciding which nodes go to a target, and in which regions.
#pragma once

#include <optional>
#include <vector>

#include "plan/target.h"

namespace rq {

struct Partition {
  bool offloaded = false;
  /// Producers first.
  std::vector<NodeId> nodes{};
  int64_t macs = 0;
  /// What it takes from other partitions and the model's inputs, and what it gives to others and its outputs.
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
};

struct RefusedNode {
  NodeId node;
  Refusal refusal;
};

struct Partitioning {
  /// In running order. Each node is in exactly one.
  std::vector<Partition> partitions{};
  /// Each node that is not offloaded, in the graph's order.
  std::vector<RefusedNode> refused{};
};

/// Takes a graph that `fit_to_target` has seen. The same graph always gives the same result. `min_macs` is
/// the target's own if empty.
Partitioning partition(const Graph& graph, const Target& target, std::optional<int64_t> min_macs);

/// Fails, listing the nodes and the reasons, if any is refused.
void require_no_fallback(const Graph& graph, const Partitioning& partitioning, const Target& target);

}  // namespace rq
