#include "tools/convert/writing.h"

#include <filesystem>

#include "base/files.h"
#include "formats/onnx/writer/writer.h"
#include "formats/tflite/reader.h"
#include "passes/layout/layout.h"
#include "runtime/normalized_model.h"
#include "tools/convert/to_tflite.h"

namespace rq {
namespace {

std::vector<MadeRepair> repair(Graph& graph, const Target& target) {
  if (target.repairs().empty()) return {};
  require_fixed_shapes(graph, "repairing for " + target.name());
  return repair_for_target(graph, target);
}

std::string data_path_beside(const std::string& model) { return model + ".data"; }

std::string data_name_beside(const std::string& model) {
  return std::filesystem::path(data_path_beside(model)).filename().string();
}

}  // namespace

WrittenModel rewritten(const Bytes& bytes, ModelFile model, const Target* target,
                       const ConvertOptions& options, Conversion& conversion, GraphIs graph) {
  std::vector<MadeRepair>& repairs = conversion.repairs;
  const bool to_onnx = output_format_of(conversion.output) == OutputFormat::onnx;
  normalize_model(model, options.shapes,
                  to_onnx || options.makes_hybrids ? FloatWeights::kept_quantized : FloatWeights::folded);
  if (target != nullptr) repairs = repair(model.graph, *target);
  if (!to_onnx) {
    auto [document, departures] = to_tflite_document(
        bytes, model, graph == GraphIs::changed || !repairs.empty(),
        {.activations = unsigned_activations_for(target), .makes_hybrids = options.makes_hybrids});
    return {tflite::write_document(document), std::move(departures)};
  }
  to_channels_first(model.graph);
  // An ONNX model has chosen its types, and a target is not ONNX Runtime.
  const bool keeps_signs = options.signed_weights || !is_tflite(bytes) || target != nullptr;
  ExternalData external{data_name_beside(conversion.output)};
  if (options.external_data) external.threshold = 0;
  WrittenModel written =
      write_onnx(model, keeps_signs ? OnnxWeights::kept : OnnxWeights::unsaturating, external);
  if (!is_tflite(bytes)) copy_onnx_metadata(bytes, written);
  return written;
}

ModelFile read_back(const WrittenModel& written, const std::string& output, const std::string& signature) {
  const EntryPoint entry{output_format_of(output) == OutputFormat::tflite ? signature : ""};
  const DataFolder folder = DataFolder::in_memory(data_name_beside(output), written.external_data);
  return in_context([] { return "the converted model cannot be read back, so nothing was written"; },
                    [&] { return read_model(Bytes::copy_of(written.bytes), folder, entry); });
}

void describe_files(const WrittenModel& written, Conversion& conversion) {
  conversion.departures = written.departures;
  conversion.output_bytes = std::ssize(written.bytes);
  conversion.data_bytes = std::ssize(written.external_data);
  if (conversion.data_bytes > 0) conversion.data_file = data_path_beside(conversion.output);
}

void write_files(const WrittenModel& written, const Conversion& conversion) {
  FileSet files;
  if (!conversion.data_file.empty()) files.add(conversion.data_file, written.external_data.text());
  files.add(conversion.output, written.bytes);
  files.commit();
}

}  // namespace rq
