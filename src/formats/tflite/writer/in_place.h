// LiteRT lets a reshape share its operand's memory, and lets ADD, SUB, MUL, DIV and SOFTMAX write over an
// operand. Before they do, its planner counts the readers of that operand and of the first tensor in the
// chain that shares the memory, but not of those between. So in
//
//   t = MUL(a, b);  r = RESHAPE(t);  v = ADD(r, k);  y = SUB(t, ...)
//
// a, t, r and v are one buffer, and SUB reads v in place of t.
#pragma once

#include "formats/tflite/writer/document/document.h"

namespace rq::tflite {

/// Breaks each such chain in the main subgraph with a copy. No value changes.
void protect_shared_tensors(Document& document);

}  // namespace rq::tflite
