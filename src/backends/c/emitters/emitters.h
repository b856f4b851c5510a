// An emitter writes the code for some kinds of node. It returns false, before it has asked anything of the
// site, for a node that is not its own, and calls `Site::refuse` for a form of its own that it cannot do.
#pragma once

#include "backends/c/ranges.h"
#include "backends/c/site.h"

namespace rq::c {

/// Tries each emitter in turn. Throws `Refused` if none takes the node.
void emit(Site& site);

bool emit_view(Site& site);
bool emit_quantize(Site& site);
bool emit_dequantize(Site& site);
bool emit_requantize(Site& site);
bool emit_product(Site& site);
bool emit_max_pool(Site& site);
bool emit_average_pool(Site& site);
bool emit_add(Site& site);
bool emit_fixed_point_softmax(Site& site);
bool emit_table_softmax(Site& site);
bool emit_concat(Site& site);

}  // namespace rq::c
