// Exporters spell some activations out of several nodes. `normalize` makes these one `Unary`.
#pragma once

#include <vector>

#include "ir/rewrite.h"

namespace rq {

/// x * hard_sigmoid(x) with the slope 1/6 becomes `hard_swish`, exactly. Every spelling of GELU with erf
/// becomes `gelu`: exactly for PyTorch's, and to within an ulp of erf's argument for the others. TFLite has
/// no erf, so none of its graphs changes.
std::vector<Rule> spelling_rules();

/// A product with the transpose of a float table that is also read as it is, as tied embeddings are, takes
/// the table itself. Folding the transpose would make a second copy.
std::vector<Rule> tied_weight_rules();

/// Makes a maximum and a minimum of a clip whose bounds the graph computes. As attributes, each new pair of
/// bounds would need a plan of its own.
void spell_out_computed_clips(Graph& graph);

}  // namespace rq
