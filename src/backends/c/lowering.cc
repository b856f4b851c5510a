#include "backends/c/lowering.h"

#include "backends/c/dead_channels.h"
#include "passes/fold_constants.h"
#include "passes/lowering/lowering.h"
#include "passes/pass.h"

namespace rq::c {

void lower(Graph& graph) {
  static constexpr Pass passes[] = {
      {"channels-last", to_channels_last}, {"simplify-products", simplify_products},
      {"fold-constants", fold_constants},  {"merge-tables", merge_tables},
      {"merge-moves", merge_moves},        {"remove-dead-channels", remove_dead_channels},
  };
  run_passes(graph, passes);
}

}  // namespace rq::c
