// A draft as protobuf. The numbers are the fields of ONNX's messages.
#include <protozero/pbf_writer.hpp>

#include "formats/onnx/tensor_data.h"
#include "formats/onnx/writer/draft.h"

namespace rq::onnx::writer {
namespace {

using protozero::pbf_writer;

void put_text(pbf_writer& message, uint32_t field, std::string_view text) {
  message.add_bytes(field, text.empty() ? "" : text.data(), text.size());
}

void put_entry(pbf_writer message, std::string_view key, std::string_view value) {
  put_text(message, 1, key);
  put_text(message, 2, value);
}

void put_initializer(pbf_writer message, const ModelDraft& draft, const DraftTensor& tensor) {
  const Constant& constant = tensor.constant;
  for (const int64_t extent : constant.type().extents()) message.add_int64(1, extent);
  message.add_int64(2, data_type_for(constant.type().dtype));
  put_text(message, 8, tensor.name.text);
  if (!tensor.external_offset) return put_text(message, 9, file_bytes_of(constant).text());
  put_entry({message, 13}, "location", draft.data_location);
  put_entry({message, 13}, "offset", std::to_string(*tensor.external_offset));
  put_entry({message, 13}, "length", std::to_string(stored_size(constant)));
  message.add_int64(14, 1);  // The data's location is EXTERNAL.
}

/// A scalar's shape and an unknown dimension are empty messages, which a nested writer would leave out.
std::string shape_message(const Shape& shape) {
  std::string bytes;
  pbf_writer message(bytes);
  for (const Dim& dim : shape.dims()) {
    std::string entry;
    pbf_writer fields(entry);
    if (dim.known()) {
      fields.add_int64(1, dim.extent());
    } else if (!dim.name().empty()) {
      put_text(fields, 2, valid_text(dim.name()));
    }
    put_text(message, 1, entry);
  }
  return bytes;
}

void put_port(pbf_writer message, const ModelDraft& draft, const DraftPort& port) {
  put_text(message, 1, draft[port.wire].name.text);
  pbf_writer type(message, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int64(1, data_type_for(port.type.dtype));
  if (port.type.shape.ranked()) put_text(tensor, 2, shape_message(port.type.shape));
}

class GraphSerializer {
 public:
  explicit GraphSerializer(const ModelDraft& draft) : draft_(draft) {
    for (const DraftNode& node : draft.nodes) nodes_[node.subgraph].push_back(&node);
  }

  void put_graph(pbf_writer message, std::optional<size_t> subgraph = {}) {
    for (const DraftNode* node : nodes_[subgraph]) put_node({message, 1}, *node);
    put_text(message, 2, subgraph ? rq::format("region_{}", *subgraph) : "main");
    for (size_t i = 0; !subgraph && i < draft_.tensors.size(); ++i) {
      if (draft_.tensors[i].constant) put_initializer({message, 5}, draft_, draft_.tensors[i]);
    }
    for (const DraftPort& input : subgraph ? draft_.subgraphs[*subgraph].inputs : draft_.inputs)
      put_port({message, 11}, draft_, input);
    for (const DraftPort& output : subgraph ? draft_.subgraphs[*subgraph].outputs : draft_.outputs)
      put_port({message, 12}, draft_, output);
  }

 private:
  void put_node(pbf_writer message, const DraftNode& node) {
    for (const TensorRef input : node.inputs)
      put_text(message, 1, input == TensorRef::none ? std::string_view() : draft_[input].name.text);
    for (const TensorRef output : node.outputs) put_text(message, 2, draft_[output].name.text);
    put_text(message, 3, node.name.text);
    put_text(message, 4, node.op);
    for (const DraftAttribute& attribute : node.attributes) put_attribute({message, 5}, attribute);
  }

  void put_attribute(pbf_writer message, const DraftAttribute& attribute) {
    using enum DraftAttribute::Form;
    put_text(message, 1, attribute.name);
    if (attribute.form == real) message.add_float(2, attribute.real);
    if (attribute.form == text) put_text(message, 4, attribute.text);
    if (attribute.form == graph) {
      put_graph({message, 6}, attribute.integers[0]);
    } else {
      for (const float value : attribute.reals) message.add_float(7, value);
      for (const std::string& each : attribute.texts) put_text(message, 9, each);
      for (const int64_t value : attribute.integers)
        message.add_int64(attribute.form == integer ? 3 : 8, value);
    }
    message.add_int64(20, static_cast<int64_t>(attribute.form));
  }

  const ModelDraft& draft_;
  std::map<std::optional<size_t>, std::vector<const DraftNode*>> nodes_;
};

/// The oldest version of the file format that has those element types of this opset which we write.
int ir_version_for(int opset) {
  if (opset >= 21) return 10;
  if (opset >= 19) return 9;
  return opset >= 15 ? 8 : 7;
}

void require_protobuf_size(int64_t bytes) {
  require(bytes <= INT32_MAX, "the model takes {} bytes, but one ONNX file holds less than 2 GiB", bytes);
}

}  // namespace

std::string serialize(const ModelDraft& draft) {
  const int64_t weights = initializer_bytes(draft);
  require_protobuf_size(weights);
  std::string bytes;
  bytes.reserve(static_cast<size_t>(weights) + 256 * (draft.nodes.size() + draft.tensors.size()));
  pbf_writer model(bytes);
  model.add_int64(1, ir_version_for(draft.opset));
  put_text(model, 2, "requant");
  GraphSerializer(draft).put_graph({model, 7});
  pbf_writer(model, 8).add_int64(2, draft.opset);
  require_protobuf_size(std::ssize(bytes));
  return bytes;
}

}  // namespace rq::onnx::writer
