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

/// Applies the target's repairs where they help, and lists them.  Nodes with open shapes stay as they are.
std::vector<MadeRepair> repair_for_target(Graph& graph, const Target& target);

/// The target's `prepare`, and then its repairs.
std::vector<MadeRepair> fit_to_target(Graph& graph, const Target& target);

}  // namespace rq
