// Making a file with TFLite's old uint8 quantization int8, so that TFLite Micro runs it.
#pragma once

#include "formats/tflite/writer/document/document.h"
#include "ir/diagnostic.h"

namespace rq::tflite {

/// Edits the main subgraph, if its weights allow that, and returns the departures. Its inputs and outputs
/// stay as they are. The model must have been read without an error, which vouches for each operator's
/// operands.
Diagnostics make_activations_int8(Document& document);

}  // namespace rq::tflite
