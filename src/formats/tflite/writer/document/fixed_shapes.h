#pragma once

#include <string>
#include <utility>
#include <vector>

#include "formats/tflite/writer/document/document.h"

namespace rq::tflite {

/// Gives the named inputs these shapes, and every tensor behind them the shape that follows. Fails unless the
/// file leaves each changed axis open. Once no input is open, no tensor is marked as open.
void fix_shapes(Document& document, const std::vector<std::pair<std::string, Extents>>& shapes);

}  // namespace rq::tflite
