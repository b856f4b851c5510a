// Reading a model file of either format. Safe on any bytes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "ir/graph.h"

namespace rq {

struct ModelFile {
  /// Tidy, with its types inferred. It may point into the file's bytes, and keeps them alive.
  Graph graph;
  /// For people: "TFLite", or "ONNX, opset 17".
  std::string format;
  /// The shape that the file declares for each output, if it is not in the graph's types. It may be stale, so
  /// it only ever describes an output; nothing is checked or planned by it.
  std::vector<Shape> declared_outputs{};
};

/// The format is recognised by content. `folder` is where ONNX external data may lie; a model that came from
/// memory has none. A model with unsupported operators is refused with all of them listed.
ModelFile read_model(const Bytes& bytes, const std::optional<std::string>& folder);

}  // namespace rq
