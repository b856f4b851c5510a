// An emitter writes the code for some kinds of node. It returns false, before it has asked anything of the
// site, for a node that is not its own, and calls `Site::refuse` for a form of its own that it cannot do.
#pragma once

#include "backends/c/site.h"

namespace rq::c {

/// Tries each emitter in turn. Throws `Refused` if none takes the node.
void emit(Site& site);

bool emit_view(Site& site);
bool emit_quantize(Site& site);
bool emit_dequantize(Site& site);
bool emit_requantize(Site& site);

/// Whether an rq_output can hold the bounds of this element.
constexpr bool fits_int32(Element element) {
  return is_integer(element) && (bits_of(element) < 32 || element == Element::i32);
}

}  // namespace rq::c
