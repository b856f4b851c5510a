// Several executables run in turn as one, each writing where the next will read.
#pragma once

#include "backends/backend.h"

namespace rq {

struct Leg {
  std::unique_ptr<Executable> executable;
  /// The values of the whole graph that it takes and gives.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

/// The legs come in running order, and together compute every result that `graph` gives.
std::unique_ptr<Executable> make_relay(const Graph& graph, std::vector<Leg> legs);

}  // namespace rq
