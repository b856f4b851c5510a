#include "passes/normalize.h"

#include "passes/fold_constants.h"
#include "passes/pass.h"

namespace rq {

void normalize(Graph& graph) {
  static constexpr Pass passes[] = {{"fold-constants", fold_constants}};
  run_passes(graph, passes);
}

}  // namespace rq
