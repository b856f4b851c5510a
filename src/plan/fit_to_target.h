// Making as much of a graph as possible acceptable to a target.
#pragma once

#include <vector>

#include "plan/target.h"

namespace rq {

struct MadeRepair {
  Repair repair;
  /// The principal origin of each node that was refused until then.
  Origins nodes{};
};

/// Applies the target's repairs where they help, and lists them. Nodes with open shapes stay as they are.
std::vector<MadeRepair> repair_for_target(Graph& graph, const Target& target);

/// The target's `prepare`, and then its repairs. A node that would stay behind all the same, because its
/// region has fewer than `min_macs` as `partition` takes them, gets no repair that is not exact and is listed
/// under none.
std::vector<MadeRepair> fit_to_target(Graph& graph, const Target& target,
                                      std::optional<int64_t> min_macs = 0);

}  // namespace rq
