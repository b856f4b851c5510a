#include "formats/onnx/reader.h"

#include "formats/onnx/graph_reader.h"

namespace rq {
namespace {

// An opset may change what an operator means without giving it a new attribute, as 13 did to Softmax.
void check_opsets(const onnx::Opsets& opsets) {
  constexpr int64_t newest_opset = 29;
  require(
      opsets.standard <= newest_opset,
      "expected an opset of at most {0}, found {1}; export the model for opset {0}, or use a newer requant",
      newest_opset, opsets.standard);
  require(opsets.microsoft <= 1, "expected version 1 of the operators of com.microsoft, found {}",
          opsets.microsoft);
}

Graph read_onnx_graph(const onnx::ModelMessage& model, const onnx::GraphMessage& graph,
                      onnx::TensorData tensors) {
  onnx::ModelReading reading(model, std::move(tensors));
  onnx::GraphReader::read_model(reading, graph, model.opsets.standard);
  reading.unsupported.report();
  require(!graph.outputs.empty(), "the model has no outputs");
  reading.graph.prune_and_sort();
  return std::move(reading.graph);
}

}  // namespace

bool is_onnx(const Bytes& bytes) {
  // The keys of a model's first eight fields. Writers put them in order, so it is nearly always the first.
  constexpr std::string_view first_keys = "\x08\x12\x1a\x22\x28\x32\x3a\x42";
  return !bytes.empty() && first_keys.find(bytes.text()[0]) != std::string_view::npos;
}

ModelFile read_onnx(const Bytes& bytes, const std::optional<DataFolder>& folder, Doubted doubted) {
  onnx::ModelMessage model = onnx::parse_model_message(bytes.text());
  if (!model.graph)
    fail("the file holds no ONNX graph; it is truncated, or another kind of protobuf message");
  require(model.opsets.has_any, "the ONNX file names no opset; it may be truncated");
  check_opsets(model.opsets);
  for (const onnx::FunctionMessage& function : model.functions) check_opsets(function.opsets);
  for (onnx::PortMessage& input : model.graph->inputs) {
    if (doubted == Doubted::dimension_names) input.shape = without_names(input.shape);
    if (doubted == Doubted::extents && input.shape.ranked()) input.shape = Shape::of_rank(input.shape.rank());
  }
  const int64_t opset = model.opsets.standard;
  ModelFile file{read_onnx_graph(model, *model.graph, {bytes, folder}),
                 opset > 0 ? rq::format("ONNX, opset {}", opset) : "ONNX"};
  for (const onnx::PortMessage& output : model.graph->outputs) file.declared_outputs.push_back(output.shape);
  for (const auto& [key, value] : model.metadata)
    file.metadata.push_back({std::string(key), Bytes::copy_of(value)});
  return file;
}

}  // namespace rq
