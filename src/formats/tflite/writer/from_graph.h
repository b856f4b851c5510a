// Writing a graph as TFLite operators.
#pragma once

#include <vector>

#include "formats/tflite/writer/document.h"
#include "formats/written_model.h"

namespace rq::tflite {

struct WrittenDocument {
  Document document;
  std::vector<Departure> departures{};
};

/// `graph` must be normalized, and its shapes static. The document has one subgraph, with the graph's inputs
/// and outputs in their order, and a default signature. Fails with a list of every node that TFLite cannot
/// express.
WrittenDocument document_from(Graph graph);

}  // namespace rq::tflite
