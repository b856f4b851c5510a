// Writing a graph as TFLite operators.
#pragma once

#include <vector>

#include "formats/tflite/writer/document/document.h"
#include "formats/written_model.h"
#include "ops/layout/strided_copy.h"

namespace rq::tflite {

struct WrittenDocument {
  Document document;
  std::vector<Departure> departures{};
};

/// What becomes of uint8 activations.
enum class Unsigned : uint8_t {
  shifted,  ///< They become int8, unless the weights forbid it.
  kept,
};

/// Whether both runtimes can do a copy from `size` elements as a reshape, a slice and a transposition.
bool is_rearrangement(const ops::StridedCopy& copy, int64_t size);

/// `graph` must be normalized and channels-last, with static shapes: see `arrange_for_tflite`. The document
/// has one subgraph and a default signature, and its inputs and outputs have the names, order and types of
/// the graph's. Fails with a list of every node that TFLite cannot express.
WrittenDocument document_from(const Graph& graph, Unsigned activations = Unsigned::shifted);

}  // namespace rq::tflite
