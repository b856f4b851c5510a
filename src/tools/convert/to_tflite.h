// Turning a model of either format into a TFLite file.
#pragma once

#include "backends/tflite/legalize.h"
#include "formats/model_file.h"
#include "formats/tflite/writer/document/document.h"
#include "formats/written_model.h"
#include "plan/target.h"
#include "runtime/options.h"

namespace rq {

namespace tflite {
struct WrittenDocument {
  Document document;
  Diagnostics departures{};
};
}  // namespace tflite

/// `original` is the file that `model` was read from, and `model` is normalized, with the shapes that the
/// user fixed. A TFLite file is edited and keeps all else that it holds, unless its graph was repaired for a
/// target: then the operators are written anew, as they are for ONNX, and state becomes inputs and outputs.
///
/// Inputs and outputs keep their names, order, shapes and types.
tflite::WrittenDocument to_tflite_document(const Bytes& original, const ModelFile& model,
                                           bool graph_was_repaired,
                                           const tflite::LegalizeOptions& options = {});

/// A TFLite file is read with the default of each dynamic dimension, so other shapes are written into it
/// first. Any other file comes back as it is.
Bytes with_fixed_shapes(const Bytes& file, const NamedShapes& shapes, const std::string& signature);

/// A target that has uint8 kernels only keeps them. `target` may be null.
tflite::Unsigned unsigned_activations_for(const Target* target);

}  // namespace rq
