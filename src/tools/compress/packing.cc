#include "tools/compress/packing.h"

#include "base/integers.h"

namespace rq::compression {
namespace {

TensorCompression plain_entry(const tflite::Document& document, const tflite::StoredConstant& constant) {
  const auto [subgraph, index] = constant.tensors.front();
  const tflite::Document::Tensor& tensor = document.subgraphs[subgraph].tensors[static_cast<size_t>(index)];
  const int64_t size = std::ssize(document.buffers[constant.buffer]);
  const Type type = in_context([&] { return "tensor " + quote(tensor.name); },
                               [&] { return tflite::type_of(tensor).value_or(Type{}); });
  return {.name = tensor.name.empty() ? rq::format("tensor_{}", index) : tensor.name,
          .element = type.element,
          .shape = type.shape,
          .reason = constant.obstacle,
          .bytes_before = size,
          .bytes_after = size};
}

}  // namespace

Tensor values_of(const tflite::Document& document, const tflite::StoredConstant& constant) {
  return {constant.type, document.buffers[constant.buffer]};
}

int64_t packed_size(const tflite::Document& document, const tflite::StoredConstant& constant) {
  const int64_t plain = constant.type.byte_count();
  const std::optional<Constant> indexed = as_indexed(values_of(document, constant), constant.layout);
  return indexed ? std::min(stored_size(*indexed) + constant.overhead, plain) : plain;
}

int64_t binned_size(const tflite::StoredConstant& constant, int bits) {
  const int64_t tables = (constant.layout.tables << bits) * bytes_of(constant.type.element);
  return ceil_div(constant.type.element_count() * bits, 8) + tables + constant.overhead;
}

Packed pack(tflite::Document document, std::span<const tflite::StoredConstant> constants,
            tflite::Container container) {
  Packed packed;
  std::vector<tflite::CompressedConstant> chosen;
  for (const tflite::StoredConstant& constant : constants) {
    TensorCompression& entry = packed.tensors.emplace_back(plain_entry(document, constant));
    if (!constant.obstacle.empty()) continue;
    const std::optional<Constant> indexed = as_indexed(values_of(document, constant), constant.layout);
    if (!indexed) {
      entry.reason = "it has too many distinct values";
    } else if (stored_size(*indexed) + constant.overhead >= entry.bytes_before) {
      entry.reason = "it would grow";
    } else {
      entry.reason = "the metadata format cannot list its subgraph";
      chosen.push_back({&constant, *indexed});
    }
  }
  tflite::drop_unlistable(chosen, container);
  for (const auto& [stored, values] : chosen) {
    TensorCompression& entry = packed.tensors[static_cast<size_t>(stored - constants.data())];
    entry.reason.clear();
    entry.bits = values.palette()->index_bits;
    entry.bytes_after = stored_size(values);
  }
  tflite::compress_constants(document, chosen, container);
  packed.file = tflite::write_document(document);
  return packed;
}

}  // namespace rq::compression
