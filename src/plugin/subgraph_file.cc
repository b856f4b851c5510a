// The numbers are the fields of ONNX's protobuf messages.
#include "plugin/subgraph_file.h"

#include <cstring>
#include <map>
#include <protozero/pbf_writer.hpp>

#include "base/integers.h"
#include "formats/onnx/tensor_data.h"

namespace rq::plugin {
namespace {

using protozero::pbf_writer;

constexpr const char* weights_name = "weights";

std::string_view content_of(const Ort::ConstValue& tensor) {
  const bool has_numbers =
      tensor.GetTensorTypeAndShapeInfo().GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
  require(has_numbers, "a constant holds strings");
  const size_t size = tensor.GetTensorSizeInBytes();
  return size == 0 ? "" : std::string_view(static_cast<const char*>(tensor.GetTensorRawData()), size);
}

void put_tensor_type(pbf_writer& message, const Ort::ConstValue& tensor) {
  const Ort::TensorTypeAndShapeInfo type = tensor.GetTensorTypeAndShapeInfo();
  for (const int64_t extent : type.GetShape()) message.add_int64(1, extent);
  message.add_int64(2, type.GetElementType());
}

void put_content(pbf_writer& message, std::string_view content) {
  message.add_bytes(9, content.data(), content.size());
}

template <class T>
T value_of(const Ort::ConstOpAttr& attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <class T>
std::vector<T> values_of(const Ort::ConstOpAttr& attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

void put_attribute(pbf_writer message, const Ort::ConstOpAttr& attribute) {
  message.add_string(1, attribute.GetName());
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_FLOAT: return message.add_float(2, value_of<float>(attribute));
    case ORT_OP_ATTR_INT: return message.add_int64(3, value_of<int64_t>(attribute));
    case ORT_OP_ATTR_STRING: return message.add_string(4, value_of<std::string>(attribute));
    case ORT_OP_ATTR_FLOATS:
      for (const float value : values_of<float>(attribute)) message.add_float(7, value);
      return;
    case ORT_OP_ATTR_INTS:
      for (const int64_t value : values_of<int64_t>(attribute)) message.add_int64(8, value);
      return;
    case ORT_OP_ATTR_STRINGS:
      for (const std::string& value : values_of<std::string>(attribute)) message.add_string(9, value);
      return;
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value value;
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(value));
      pbf_writer tensor(message, 5);
      put_tensor_type(tensor, value.GetConst());
      return put_content(tensor, content_of(value.GetConst()));
    }
    default: fail("its attribute {} is a graph or of a rare kind", quote(attribute.GetName()));
  }
}

void put_node(pbf_writer message, const Ort::ConstNode& node) {
  for (const auto& input : node.GetInputs()) message.add_string(1, input != nullptr ? input.GetName() : "");
  for (const auto& output : node.GetOutputs())
    message.add_string(2, output != nullptr ? output.GetName() : "");
  message.add_string(3, node.GetName());
  message.add_string(4, node.GetOperatorType());
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) put_attribute({message, 5}, attribute);
  message.add_string(7, node.GetDomain());
}

/// Written apart, because a nested writer would leave out the empty message of an unknown dimension.
std::string shape_message(const Ort::ConstTensorTypeAndShapeInfo& type, bool with_extents) {
  const std::vector<int64_t> extents = type.GetShape();
  const std::vector<const char*> names = type.GetSymbolicDimensions();
  std::string shape;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    std::string dim;
    if (with_extents && extents[axis] >= 0) {
      pbf_writer(dim).add_int64(1, extents[axis]);
    } else if (with_extents && *names[axis] != 0) {
      pbf_writer(dim).add_string(2, names[axis]);
    }
    pbf_writer(shape).add_message(1, dim);
  }
  return shape;
}

Ort::ConstTensorTypeAndShapeInfo port_type(const Ort::ConstValueInfo& port) {
  const Ort::ConstTypeInfo info = port.TypeInfo();
  require(info != nullptr && info.GetONNXType() == ONNX_TYPE_TENSOR, "{} is not a tensor",
          quote(port.GetName()));
  const Ort::ConstTensorTypeAndShapeInfo type = info.GetTensorTypeAndShapeInfo();
  const DType dtype = onnx::dtype_for(type.GetElementType());
  // ONNX Runtime packs two of these into a byte.
  require(dtype != DType::i4 && dtype != DType::u4, "{} has 4-bit elements", quote(port.GetName()));
  return type;
}

void put_input(pbf_writer message, const Ort::ConstValueInfo& input, const GraphInfo& graph_info) {
  const Ort::ConstTensorTypeAndShapeInfo type = port_type(input);
  message.add_string(1, input.GetName());
  pbf_writer any_type(message, 2);
  pbf_writer tensor(any_type, 1);
  tensor.add_int64(1, type.GetElementType());
  if (type.HasShape()) tensor.add_message(2, shape_message(type, graph_info.trusts_extents));
}

void put_entry(pbf_writer message, const std::string& key, const std::string& value) {
  message.add_string(1, key);
  message.add_string(2, value);
}

/// Returns the external data, in which each constant starts on a cache line.
Bytes put_constants(pbf_writer& graph, std::span<const Ort::ConstNode> nodes) {
  std::map<std::string, Ort::ConstValue> constants;
  for (const Ort::ConstNode& node : nodes) {
    for (const Ort::ConstValueInfo& input : node.GetInputs()) {
      if (input != nullptr && input.IsConstantInitializer())
        Ort::ThrowOnError(input.GetInitializer(constants[input.GetName()]));
    }
  }
  const auto room_for = [](const Ort::ConstValue& tensor) {
    return static_cast<size_t>(round_up(std::ssize(content_of(tensor)), Buffer::alignment));
  };
  size_t size = 0;
  for (const auto& [name, tensor] : constants) size += room_for(tensor);
  Buffer weights(size);
  for (size_t offset = 0; const auto& [name, tensor] : constants) {
    pbf_writer message(graph, 5);
    put_tensor_type(message, tensor);
    message.add_string(8, name);
    const std::string_view content = content_of(tensor);
    if (content.empty()) {
      put_content(message, content);
      continue;
    }
    std::memcpy(weights.data() + offset, content.data(), content.size());
    put_entry({message, 13}, "location", weights_name);
    put_entry({message, 13}, "offset", std::to_string(offset));
    message.add_int64(14, 1);  // The data's location is EXTERNAL.
    offset += room_for(tensor);
  }
  return std::move(weights).freeze();
}

Bytes put_graph(pbf_writer graph, const Subgraph& subgraph, const GraphInfo& graph_info) {
  for (const Ort::ConstNode& node : subgraph.nodes) put_node({graph, 1}, node);
  for (const Ort::ConstValueInfo& input : subgraph.inputs) put_input({graph, 11}, input, graph_info);
  for (const Ort::ConstValueInfo& output : subgraph.outputs) {
    port_type(output);
    pbf_writer(graph, 12).add_string(1, output.GetName());
  }
  return put_constants(graph, subgraph.nodes);
}

}  // namespace

SubgraphFile file_of(const Subgraph& subgraph, const GraphInfo& graph_info) {
  constexpr int64_t ir_version = 10;
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(1, ir_version);
  Bytes weights = put_graph({model, 7}, subgraph, graph_info);
  for (const auto& [domain, version] : graph_info.opsets) {
    pbf_writer opset(model, 8);
    opset.add_string(1, domain);
    opset.add_int64(2, version);
  }
  return {Bytes::copy_of(bytes), DataFolder::in_memory(weights_name, std::move(weights))};
}

}  // namespace rq::plugin
