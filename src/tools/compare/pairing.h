// Finding, for the candidate's tensors, the baseline's that stand for the same quantities.
//
// Structure proposes: a partner lies a little after the partners of the tensor's own sources, past as many
// products, and has as many elements. Values then decide. The baseline is run on the *candidate's* operands,
// so a tensor's partner stands out however much error came before. Names settle what values leave in doubt.
#pragma once

#include "tools/compare/reals.h"
#include "tools/compare/stepper.h"

namespace rq::comparing {

struct Pair {
  ValueId candidate = ValueId::none;
  ValueId baseline = ValueId::none;
  Layout layout = Layout::same;
};

/// One model's graph, and its tensors on one sample.
struct Observed {
  const Graph& graph;
  const Tensors& tensors;
};

/// Returns `inputs`, then the other pairs in the candidate's running order. Several of the candidate's
/// tensors may have one partner, as before and after a conversion. `stepper` runs the baseline.
std::vector<Pair> pair_tensors(const Observed& candidate, const Observed& baseline,
                               const std::vector<Pair>& inputs, Stepper& stepper);

/// The same for a graph and itself.
std::vector<Pair> pair_with_itself(const Graph& graph);

}  // namespace rq::comparing
