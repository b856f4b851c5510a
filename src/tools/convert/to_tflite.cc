#include "tools/convert/to_tflite.h"

#include <algorithm>

#include "backends/tflite/uint8_files.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/writer/compression/compression.h"
#include "formats/tflite/writer/document/fixed_shapes.h"
#include "formats/tflite/writer/document/memory_plan.h"
#include "formats/tflite/writer/in_place.h"
#include "formats/tflite/writer/serialize.h"
#include "plan/repairs.h"
#include "runtime/normalized_model.h"

namespace rq {
namespace {

using tflite::Document;
using tflite::WrittenDocument;

WrittenDocument written_anew(const ModelFile& model, const tflite::LegalizeOptions& options) {
  require_fixed_shapes(model.graph, "TFLite");
  const tflite::LegalGraph legal = tflite::legalize(model.graph, options);
  WrittenDocument written{tflite::document_from(legal.graph), legal.departures};
  tflite::protect_shared_tensors(written.document);
  if (!model.states.empty()) {
    Diagnostic state{
        departure::interface,
        "State became further inputs and outputs, and the caller carries it from one run to the next."};
    for (const Port& port : std::span(model.graph.inputs()).last(model.states.size()))
      state.nodes.push_back({port.name, "input"});
    written.departures.push_back(std::move(state));
  }
  return written;
}

/// A subgraph that is written anew has no variables, so the other signatures would no longer see them.
void require_own_variables(Document& document) {
  const auto is_handle = [](const Document::Operator& op) {
    return op.code.builtin == tflite::schema::Builtin::VAR_HANDLE;
  };
  const auto is_other = [&](const Document::Signature& signature) {
    return signature.subgraph != document.main_index;
  };
  require(std::ranges::none_of(document.main().operators, is_handle) ||
              std::ranges::none_of(document.signatures, is_other),
          "the repairs would cut this signature off from the variables that it shares with the others; "
          "convert it without a target, or to ONNX");
}

}  // namespace

WrittenDocument to_tflite_document(const Bytes& original, const ModelFile& model, bool graph_was_repaired,
                                   const tflite::LegalizeOptions& options) {
  if (!is_tflite(original)) return written_anew(model, options);
  WrittenDocument written{tflite::read_document(
      original, model.signature ? model.signature->name : "",
      graph_was_repaired ? tflite::MainSubgraph::replaced : tflite::MainSubgraph::kept)};
  Document& document = written.document;
  tflite::expand_constants(document);  // which keeps a memory plan true
  const size_t old_operators = document.main().operators.size();
  const size_t old_tensors = document.main().tensors.size();

  if (graph_was_repaired) {
    require_own_variables(document);
    WrittenDocument fresh = written_anew(model, options);
    document.replace_main_subgraph(std::move(fresh.document));
    written.departures = std::move(fresh.departures);
  } else if (options.activations == tflite::Unsigned::shifted) {
    written.departures = tflite::make_activations_int8(document);
  }
  tflite::protect_shared_tensors(document);
  const Document::Subgraph& main = document.main();
  const bool has_new_tensors =
      graph_was_repaired || main.operators.size() != old_operators || main.tensors.size() != old_tensors;
  if (has_new_tensors && tflite::drop_memory_plan(document)) {
    written.departures.push_back({departure::runtime,
                                  "The offline memory plan was for the old tensors and is left out. TFLite "
                                  "Micro plans the arena itself."});
  }
  return written;
}

Bytes with_fixed_shapes(const Bytes& file, const NamedShapes& shapes, const std::string& signature) {
  if (shapes.empty() || !is_tflite(file)) return file;
  Document document = tflite::read_document(file, signature);
  tflite::fix_shapes(document, {shapes.begin(), shapes.end()});
  return Bytes::copy_of(tflite::write_document(document));
}

tflite::Unsigned unsigned_activations_for(const Target* target) {
  for (const Repair& repair : target == nullptr ? std::vector<Repair>() : target->repairs()) {
    if (repair.name == repairs::shift_to_unsigned().name) return tflite::Unsigned::kept;
  }
  return tflite::Unsigned::shifted;
}

}  // namespace rq
