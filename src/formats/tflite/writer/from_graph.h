// Writing a graph as TFLite operators.
#pragma once

#include <vector>

#include "formats/tflite/writer/document/document.h"
#include "formats/written_model.h"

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

/// `graph` must be normalized and channels-last, with static shapes: see `arrange_for_tflite`. The document
/// has one subgraph and a default signature, and its inputs and outputs have the names, order and types of
/// the graph's. Fails with a list of every node that TFLite cannot express.
WrittenDocument document_from(const Graph& graph, Unsigned activations = Unsigned::shifted);

/// Makes the uint8 activations of a document int8 where its weights allow that, so that TFLite Micro runs it.
/// Its inputs and outputs stay as they are.
std::vector<Departure> shift_to_int8(Document& document);

/// The sentences that both of these use.
constexpr std::string_view stays_uint8 =
    "These convolutions have weights whose zero point only uint8 can hold, so the model is uint8. LiteRT "
    "runs it, "
    "and TFLite Micro does not.";
constexpr std::string_view uint8_interface =
    "These inputs and outputs stay uint8. The activations are int8, as TFLite Micro needs, and a QUANTIZE "
    "shifts "
    "the values exactly.";

}  // namespace rq::tflite
