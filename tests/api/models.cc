#include "api/models.h"

#include <protozero/pbf_writer.hpp>

#include "base/files.h"
#include "formats/tflite/schema_generated.h"

namespace rq::test {
namespace {

/// A protobuf field that holds a string or a message.
std::string field(uint32_t tag, const std::string& content) {
  std::string message;
  protozero::pbf_writer(message).add_string(tag, content);
  return message;
}

std::string field(uint32_t tag, int64_t number) {
  std::string message;
  protozero::pbf_writer(message).add_int64(tag, number);
  return message;
}

}  // namespace

requant::Model digits_model(const requant::Options& options) {
  return requant::Model::load_file(DIGITS_FOLDER "/digits.tflite", options);
}

std::vector<int8_t> picture_of_seven() {
  const Bytes bytes = read_file(DIGITS_FOLDER "/seven.bin");
  return {bytes.text().begin(), bytes.text().end()};
}

requant::Model doubling_model() {
  const std::string shape = field(1, field(2, "batch")) + field(1, field(1, 4));
  const std::string type = field(2, field(1, field(1, REQUANT_FLOAT32) + field(2, shape)));
  const std::string node = field(1, "x") + field(1, "x") + field(2, "y") + field(4, "Add");
  const std::string graph =
      field(1, node) + field(11, field(1, "x") + type) + field(12, field(1, "y") + type);
  const std::string model =
      field(1, 8) + field(2, "a test") + field(5, 3) + field(7, graph) + field(8, field(2, 17));
  return requant::Model::load_memory(std::as_bytes(std::span(model)));
}

requant::Model negating_model() {
  const std::string type = field(2, field(1, field(1, REQUANT_BOOL) + field(2, field(1, field(1, 2)))));
  const std::string node = field(1, "x") + field(2, "y") + field(4, "Not");
  const std::string graph =
      field(1, node) + field(11, field(1, "x") + type) + field(12, field(1, "y") + type);
  const std::string model = field(1, 8) + field(7, graph) + field(8, field(2, 17));
  return requant::Model::load_memory(std::as_bytes(std::span(model)));
}

requant::Model appending_model(const requant::Options& options) {
  const auto port = [](uint32_t tag, const std::string& name) {
    const std::string shape = field(1, field(1, 1)) + field(1, field(2, name + " tokens"));
    return field(tag, field(1, name) + field(2, field(1, field(1, REQUANT_FLOAT32) + field(2, shape))));
  };
  const std::string axis = field(5, field(1, "axis") + field(3, 1) + field(20, 2));
  const std::string join = field(1, "past") + field(1, "x") + field(2, "present") + field(4, "Concat") + axis;
  const std::string show = field(1, "present") + field(2, "y") + field(4, "Abs");
  const std::string graph = field(1, join) + field(1, show) + port(11, "past") + port(11, "x") +
                            port(12, "present") + port(12, "y");
  const std::string model = field(1, 8) + field(7, graph) + field(8, field(2, 17));
  return requant::Model::load_memory(std::as_bytes(std::span(model)), options);
}

requant::Model summing_model() {
  namespace schema = tflite::schema;
  flatbuffers::FlatBufferBuilder out;
  const auto list = [&](const std::vector<int32_t>& values) { return out.CreateVector(values); };
  const auto tensor = [&](bool is_state) {
    return schema::CreateTensor(out, list({1}), schema::Scalar::int32, 0, 0, 0, is_state);
  };
  const auto tensors = out.CreateVector(std::vector{tensor(false), tensor(true)});
  const auto operators =
      out.CreateVector(std::vector{schema::CreateOperator(out, 0, list({0, 1}), list({1}))});
  const auto subgraphs =
      out.CreateVector(std::vector{schema::CreateSubgraph(out, tensors, list({0}), list({1}), operators)});
  // The default code is that of ADD.
  const auto codes = out.CreateVector(std::vector{schema::CreateOperatorCode(out)});
  schema::FinishModelBuffer(out, schema::CreateModel(out, 3, codes, subgraphs));
  return requant::Model::load_memory(std::as_bytes(std::span(out.GetBufferPointer(), out.GetSize())));
}

requant::Model two_signature_model(const requant::Options& options) {
  namespace schema = tflite::schema;
  using Indices = std::vector<int32_t>;
  flatbuffers::FlatBufferBuilder out;
  const auto list = [&](const auto&... items) { return out.CreateVector(std::vector{items...}); };
  const auto number = schema::CreateTensor(out, list(1), schema::Scalar::int32);
  const auto tensors = list(schema::CreateTensor(out, 0, schema::Scalar::resource), number, number);
  const auto none = out.CreateVector(Indices());
  const auto name = schema::CreateVarHandleOptionsDirect(out, "", "variable").Union();
  const auto handle = schema::CreateOperator(out, 0, none, list(0), schema::Options::VarHandleOptions, name);
  const auto read = schema::CreateOperator(out, 1, list(0), list(1));
  const auto assign = schema::CreateOperator(out, 2, list(0, 2), none);
  const auto code = [&](schema::Builtin builtin) {
    return schema::CreateOperatorCode(out, 127, 0, 1, builtin);
  };
  const auto codes = list(code(schema::Builtin::VAR_HANDLE), code(schema::Builtin::READ_VARIABLE),
                          code(schema::Builtin::ASSIGN_VARIABLE));
  const auto subgraphs =
      list(schema::CreateSubgraph(out, tensors, none, list(1), list(handle, read)),
           schema::CreateSubgraph(out, tensors, list(2), list(1), list(handle, read, assign)));
  const auto value = list(schema::CreateSignaturePortDirect(out, "value", 1));
  const auto next = list(schema::CreateSignaturePortDirect(out, "next", 2));
  const auto signatures = list(schema::CreateSignature(out, 0, value, out.CreateString("get")),
                               schema::CreateSignature(out, next, value, out.CreateString("swap"), 0, 1));
  const auto buffers = list(schema::CreateBuffer(out),
                            schema::CreateBuffer(out, list(uint8_t{'a'}, uint8_t{0}, uint8_t{'b'})));
  const auto metadata = list(schema::CreateMetadataDirect(out, "labels", 1));
  schema::FinishModelBuffer(
      out, schema::CreateModel(out, 3, codes, subgraphs, out.CreateString("A variable."), buffers, 0,
                               metadata, signatures));
  return requant::Model::load_memory(std::as_bytes(std::span(out.GetBufferPointer(), out.GetSize())),
                                     options);
}

}  // namespace rq::test
