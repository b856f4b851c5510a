#include "tools/convert/to_tflite.h"

#include "formats/tflite/reader.h"
#include "formats/tflite/writer/compression/compression.h"
#include "formats/tflite/writer/document/fixed_shapes.h"
#include "formats/tflite/writer/shift_to_int8.h"
#include "plan/repairs.h"
#include "runtime/normalized_model.h"
#include "tools/convert/to_tflite_layout.h"

namespace rq {
namespace {

using tflite::Document;
using tflite::WrittenDocument;

WrittenDocument written_anew(const ModelFile& model, tflite::Unsigned activations) {
  require_fixed_shapes(model.graph, "TFLite");
  Graph graph = model.graph;
  arrange_for_tflite(graph);
  WrittenDocument written = tflite::document_from(graph, activations);
  if (!model.states.empty()) {
    Departure departure{
        Departure::Kind::interface,
        "State became further inputs and outputs, and the caller carries it from one run to the next."};
    for (const Port& port : std::span(graph.inputs()).last(model.states.size()))
      departure.nodes.push_back({port.name, "input"});
    written.departures.push_back(std::move(departure));
  }
  return written;
}

/// Points a signature's ports at the new tensors. `fresh` has one for each, and more for any state.
void move_ports(std::vector<Document::Signature::Port>& ports, const std::vector<int32_t>& old,
                const std::vector<Document::Signature::Port>& fresh) {
  for (Document::Signature::Port& port : ports) {
    const auto place = static_cast<size_t>(
        std::find(old.begin(), old.end(), static_cast<int32_t>(port.tensor)) - old.begin());
    require(place < std::min(old.size(), fresh.size()),
            "the signature's {} is no input or output, and cannot be carried over", quote(port.name));
    port.tensor = fresh[place].tensor;
  }
  ports.insert(ports.end(), fresh.begin() + static_cast<ptrdiff_t>(std::min(old.size(), fresh.size())),
               fresh.end());
}

/// Puts the one subgraph of `fresh` in the place of the first of `document`.
void replace_main_subgraph(Document& document, Document fresh) {
  Document::Subgraph& old = document.subgraphs.front();
  Document::Subgraph& main = fresh.subgraphs.front();
  for (Document::Signature& signature : document.signatures) {
    if (signature.subgraph != 0) continue;
    move_ports(signature.inputs, old.inputs, fresh.signatures.front().inputs);
    move_ports(signature.outputs, old.outputs, fresh.signatures.front().outputs);
  }
  const auto first_buffer = static_cast<uint32_t>(document.buffers.size());
  document.buffers.insert(document.buffers.end(), fresh.buffers.begin(), fresh.buffers.end());
  for (Document::Tensor& tensor : main.tensors) {
    if (tensor.buffer != 0) tensor.buffer += first_buffer;
  }
  main.name = old.name;
  old = std::move(main);
  document.clear_unused_buffers();
}

/// TFLite Micro would put tensors where a plan for the old ones says.
void drop_memory_plan(WrittenDocument& written) {
  const auto is_plan = [](const Document::Metadata& entry) {
    return entry.name == "OfflineMemoryAllocation";
  };
  if (std::erase_if(written.document.metadata, is_plan) == 0) return;
  written.document.clear_unused_buffers();
  written.departures.push_back({Departure::Kind::runtime,
                                "The offline memory plan was for the old tensors and is left out. TFLite "
                                "Micro plans the arena itself."});
}

}  // namespace

WrittenDocument to_tflite_document(const Bytes& original, const ModelFile& model, bool graph_was_repaired,
                                   tflite::Unsigned activations) {
  if (!is_tflite(original)) return written_anew(model, activations);
  WrittenDocument written{tflite::read_document(original)};
  Document& document = written.document;
  tflite::expand_constants(document);  // which keeps a memory plan true
  const size_t old_operators = document.subgraphs.front().operators.size();
  const size_t old_tensors = document.subgraphs.front().tensors.size();

  if (graph_was_repaired) {
    WrittenDocument fresh = written_anew(model, activations);
    replace_main_subgraph(document, std::move(fresh.document));
    written.departures = std::move(fresh.departures);
  } else if (activations == tflite::Unsigned::shifted) {
    written.departures = tflite::shift_to_int8(document);
  }
  const Document::Subgraph& main = document.subgraphs.front();
  if (graph_was_repaired || main.operators.size() != old_operators || main.tensors.size() != old_tensors)
    drop_memory_plan(written);
  return written;
}

WrittenModel to_tflite(const Bytes& original, const ModelFile& model, bool graph_was_repaired,
                       tflite::Unsigned activations) {
  WrittenDocument written = to_tflite_document(original, model, graph_was_repaired, activations);
  return {tflite::write_document(written.document), std::move(written.departures)};
}

Bytes with_fixed_shapes(const Bytes& file, const NamedShapes& shapes) {
  if (shapes.empty() || !is_tflite(file)) return file;
  Document document = tflite::read_document(file);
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
