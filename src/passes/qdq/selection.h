// Operators that only copy or compare the values in their operands. They commute with any function that is
// applied to each value alike, such as quantizing or dequantizing.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace rq::qdq {

struct Selection {
  /// The operands in [first, last) hold the values. Any others are indices or conditions.
  size_t first = 0;
  size_t last = 1;
  /// It compares them, so it commutes only with an increasing function.
  bool compares = false;
};

/// Empty for a node that computes new values.
std::optional<Selection> selection_of(const Node& node);

/// A `Pad` with the fill left out: zero, or on quantized values the zero point.
bool pads_with_default(const Node& node);

}  // namespace rq::qdq
