#include "formats/tflite/compression/compressed_tensors.h"

#include "formats/tflite/file.h"

namespace rq::tflite {
namespace {

void add_compressed(CompressedTensors& found, const schema::Subgraph& subgraph, int32_t index,
                    FunctionRef<CompressedData(const schema::Tensor&)> read) {
  const schema::Tensor& tensor = entry_of(subgraph.tensors(), index, "tensor");
  in_context(
      [&] {
        const std::string_view name = flatbuffers::GetStringView(tensor.name());
        return "tensor " + quote(name.empty() ? rq::format("tensor_{}", index) : name);
      },
      [&] { require(found.emplace(&tensor, read(tensor)).second, "it is listed as compressed twice"); });
}

void add_listed_tensors(CompressedTensors& found, File& file, const schema::Metadata& entry) {
  const Bytes metadata = file.buffer(entry.buffer());
  file.charge(std::ssize(metadata));
  for (const ListedTensor& listed : read_compression_metadata(metadata)) {
    const schema::Subgraph& subgraph = entry_of(file.model().subgraphs(), listed.subgraph, "subgraph");
    add_compressed(found, subgraph, listed.tensor, [&](const schema::Tensor& tensor) {
      return read_listed_buffers(listed, file.buffer(tensor.buffer()), file.buffer(listed.tables_buffer));
    });
  }
}

void add_decoded_tensors(CompressedTensors& found, const File& file, const schema::Subgraph& subgraph,
                         const schema::Operator& op) {
  const std::span<const int32_t> inputs = span_of(op.inputs());
  const std::span<const int32_t> outputs = span_of(op.outputs());
  require(inputs.size() == 2 * outputs.size(), "expected two inputs for each output, found {} for {}",
          inputs.size(), outputs.size());
  const auto bytes_of_input = [&](size_t i) {
    return file.buffer(entry_of(subgraph.tensors(), inputs[i], "tensor").buffer());
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    add_compressed(found, subgraph, outputs[i], [&](const schema::Tensor&) {
      return read_decode_inputs(bytes_of_input(2 * i), bytes_of_input(2 * i + 1));
    });
  }
}

/// False for a code that does not exist, which is reported when the operator is read.
bool is_decode(const File& file, const schema::Operator& op) {
  if (op.code_index() >= length_of(file.model().codes())) return false;
  const schema::OperatorCode& code = file.code_of(op);
  return builtin_of(code) == schema::Builtin::CUSTOM &&
         flatbuffers::GetStringView(code.custom_name()) == decode_operator_name;
}

}  // namespace

CompressedTensors find_compressed_tensors(File& file) {
  CompressedTensors found;
  const auto* metadata = file.model().metadata();
  for (flatbuffers::uoffset_t i = 0; i < length_of(metadata); ++i) {
    const schema::Metadata& entry = *metadata->Get(i);
    if (flatbuffers::GetStringView(entry.name()) != compression_metadata_name) continue;
    in_context([] { return compression_metadata_name; }, [&] { add_listed_tensors(found, file, entry); });
  }
  for (const schema::Subgraph* subgraph : *file.model().subgraphs()) {
    for (flatbuffers::uoffset_t i = 0; i < length_of(subgraph->operators()); ++i) {
      const schema::Operator& op = *subgraph->operators()->Get(i);
      if (!is_decode(file, op)) continue;
      in_context([&] { return rq::format("operator {} ({})", i, decode_operator_name); },
                 [&] { add_decoded_tensors(found, file, *subgraph, op); });
    }
  }
  return found;
}

}  // namespace rq::tflite
