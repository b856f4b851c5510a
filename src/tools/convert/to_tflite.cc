#include "tools/convert/to_tflite.h"

namespace rq {

tflite::WrittenDocument to_tflite_document(const Bytes& original, const ModelFile& model,
                                           bool graph_was_repaired) {
  require(model.format == "TFLite" && !graph_was_repaired,
          "only an unchanged TFLite model can be written as TFLite");
  return {tflite::read_document(original)};
}

WrittenModel to_tflite(const Bytes& original, const ModelFile& model, bool graph_was_repaired) {
  tflite::WrittenDocument written = to_tflite_document(original, model, graph_was_repaired);
  return {tflite::write_document(written.document), std::move(written.departures)};
}

}  // namespace rq
