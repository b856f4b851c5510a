// Turning a model of either format into a TFLite file.
#pragma once

#include "formats/model_file.h"
#include "formats/tflite/writer/from_graph.h"
#include "formats/written_model.h"

namespace rq {

/// `original` is the file that `model` was read from, and `model` is normalized, with the shapes that the
/// user fixed. A TFLite file is edited and keeps all else that it holds, unless its graph was repaired for a
/// target: then the operators are written anew, as they are for ONNX.
///
/// Inputs and outputs keep their order and shapes. One of uint8 may become int8, with values and zero point
/// lower by 128, which a departure of the kind `interface` says.
WrittenModel to_tflite(const Bytes& original, const ModelFile& model, bool graph_was_repaired);

/// The same, before it is turned into bytes.
tflite::WrittenDocument to_tflite_document(const Bytes& original, const ModelFile& model,
                                           bool graph_was_repaired);

}  // namespace rq
