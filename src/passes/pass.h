// A pass is a named rewrite of a whole graph.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "ir/graph.h"

namespace rq {

struct Pass {
  std::string_view name;
  std::function<void(Graph&)> run;
};

/// Runs them in order, and prunes and sorts the graph and infers its types after each.
void run_passes(Graph& graph, std::span<const Pass> passes);

/// Makes `run_passes` verify the graph after every pass, and name the one that broke it. The tests turn this
/// on, and so does the environment variable REQUANT_VERIFY.
void verify_after_each_pass();

}  // namespace rq
