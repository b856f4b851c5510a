// From TFLite's old uint8 quantization to int8, within a document.
#pragma once

#include <vector>

#include "formats/tflite/writer/document/document.h"
#include "formats/written_model.h"

namespace rq::tflite {

/// Makes the uint8 activations of the first subgraph int8 where its weights allow that, so that TFLite Micro
/// runs it. Its inputs and outputs stay as they are. The model must have been read without an error, which
/// vouches for each operator's operands.
std::vector<Departure> shift_to_int8(Document& document);

/// These two departures also arise when a graph is written.
inline constexpr std::string_view stays_uint8 =
    "These convolutions have weights whose zero point only uint8 can hold, so the model is uint8. LiteRT "
    "runs it, and TFLite Micro does not.";
inline constexpr std::string_view uint8_interface =
    "These inputs and outputs stay uint8. The activations are int8, as TFLite Micro needs, and a QUANTIZE "
    "shifts the values exactly.";

}  // namespace rq::tflite
