#include <cstring>

#include "formats/tflite/file.h"
#include "formats/tflite/signatures.h"
#include "formats/tflite/writer/document/document.h"
#include "formats/tflite/writer/document/trailer.h"

namespace rq::tflite {
namespace {

/// Copies a verified file into a document, and notes how far the flatbuffer reaches.
class DocumentReader {
 public:
  explicit DocumentReader(const Bytes& bytes) : file_(bytes), bytes_(file_.bytes()) {}

  Document read(const std::string& chosen, MainSubgraph main) {
    const schema::Model& model = file_.model();
    expect_fields(&model, 10, "the model");
    refuse_any(model.external_files(), "weights in another file");
    refuse_any(model.external_buffers(), "weights in another file");
    document_.description = text(model.description());
    each(model.buffers(), [&](const schema::Buffer& buffer, size_t index) {
      document_.buffers.resize(index + 1);
      expect_fields(&buffer, 3, "a buffer");
      document_.buffers[index] = data(buffer.data(), buffer.offset(), buffer.size());
    });
    // Every tensor that an edit adds says by this buffer that it is not constant.
    require(document_.buffers[0].empty(), "expected buffer 0 to be empty, found {}",
            counted(document_.buffers[0].size(), "byte"));
    each(model.codes(), [&](const schema::OperatorCode& code, size_t) {
      expect_fields(&code, 4, "an operator code");
      codes_.push_back({builtin_of(code), code.version(), text(code.custom_name())});
    });
    document_.chosen_signature = chosen;
    document_.main_index = subgraph_of_signature(model, chosen);
    each(model.subgraphs(), [&](const schema::Subgraph& stored, size_t index) {
      const bool is_kept = main == MainSubgraph::kept || std::cmp_not_equal(index, document_.main_index);
      document_.subgraphs.push_back(in_context([&] { return rq::format("subgraph {}", index); },
                                               [&] { return subgraph(stored, is_kept); }));
    });
    each(model.signatures(),
         [&](const schema::Signature& stored, size_t) { document_.signatures.push_back(signature(stored)); });
    each(model.metadata(), [&](const schema::Metadata& entry, size_t) {
      expect_fields(&entry, 2, "a metadata entry");
      expect_index(entry.buffer(), document_.buffers.size(), "buffer");
      document_.metadata.push_back({text(entry.name()), entry.buffer()});
    });
    document_.unnamed_metadata = list(model.unnamed_metadata());
    for (const int32_t buffer : document_.unnamed_metadata)
      expect_index(buffer, document_.buffers.size(), "buffer");
    read_trailer();
    return std::move(document_);
  }

 private:
  // ---- Raw positions. These check again, as the verifier skips the tables that the schema leaves out.

  uint64_t position_of(const void* pointer) const {
    return static_cast<uint64_t>(static_cast<const std::byte*>(pointer) - bytes_.data());
  }

  Bytes take(uint64_t position, uint64_t size) {
    Bytes taken = bytes_.slice(position, size);
    end_ = std::max(end_, position + size);
    return taken;
  }

  template <class T>
  T number_at(uint64_t position) {
    T value{};
    std::memcpy(&value, take(position, sizeof value).data(), sizeof value);
    return value;
  }

  /// The position of each field of a table by id, or 0 for an absent one.
  std::vector<uint64_t> fields_of(const void* table) {
    const uint64_t start = position_of(table);
    const uint64_t slots = start - static_cast<uint64_t>(int64_t{number_at<int32_t>(start)});
    const auto slots_size = number_at<uint16_t>(slots);
    file_.charge(slots_size);
    take(start, number_at<uint16_t>(slots + 2));
    std::vector<uint64_t> fields;
    for (uint64_t slot = 4; slot + 2 <= slots_size; slot += 2) {
      const auto offset = number_at<uint16_t>(slots + slot);
      fields.push_back(offset == 0 ? 0 : start + offset);
    }
    while (!fields.empty() && fields.back() == 0) fields.pop_back();
    return fields;
  }

  std::vector<uint64_t> expect_fields(const void* table, size_t known, std::string_view owner) {
    std::vector<uint64_t> fields = fields_of(table);
    if (fields.size() > known) {
      fail("{} has a field with the unknown id {}, which cannot be carried over", owner, fields.size() - 1);
    }
    return fields;
  }

  // ---- Lists

  template <class T>
  Bytes bytes_of_list(const flatbuffers::Vector<T>* stored, size_t width) {
    return stored == nullptr ? Bytes() : take(position_of(stored->Data()), uint64_t{stored->size()} * width);
  }

  template <class T>
  std::vector<T> list(const flatbuffers::Vector<T>* stored) {
    const Bytes bytes = bytes_of_list(stored, sizeof(T));
    file_.charge(std::ssize(bytes));
    std::vector<T> values(bytes.size() / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }

  std::string text(const flatbuffers::String* stored) {
    file_.charge(length_of(stored));
    return std::string(bytes_of_list(stored, 1).text());
  }

  /// Bytes that lie either in the flatbuffer or behind it. They are charged although they are not copied
  /// here: any number of tables may name one range, and editing and writing then copy it for each.
  Bytes data(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset, uint64_t size) {
    const Bytes inline_bytes = bytes_of_list(inside, 1);
    Bytes bytes = offset > 1 ? take(offset, size) : inline_bytes;
    file_.charge(std::ssize(bytes));
    return bytes;
  }

  template <class T, class Visit>
  void each(const flatbuffers::Vector<flatbuffers::Offset<T>>* tables, const Visit& visit) {
    // A table takes far more room in a document than its four bytes in the list.
    file_.charge(64 * std::ssize(bytes_of_list(tables, sizeof(flatbuffers::uoffset_t))));
    for (flatbuffers::uoffset_t i = 0; i < length_of(tables); ++i) visit(*tables->Get(i), i);
  }

  void refuse_any(const flatbuffers::Vector<flatbuffers::Offset<schema::Unread>>* tables,
                  std::string_view what) {
    each(tables, [&](const schema::Unread&, size_t) { fail("{} cannot be carried over", what); });
  }

  std::vector<int32_t> tensor_indices(const flatbuffers::Vector<int32_t>* stored,
                                      const Document::Subgraph& graph, bool may_be_omitted = false) {
    std::vector<int32_t> indices = list(stored);
    for (const int32_t index : indices) {
      if (index != -1 || !may_be_omitted) expect_index(index, graph.tensors.size(), "tensor");
    }
    return indices;
  }

  // ---- Tables

  Document::Subgraph subgraph(const schema::Subgraph& stored, bool is_kept) {
    expect_fields(&stored, 6, "it");
    Document::Subgraph graph{.name = text(stored.name()), .debug_index = stored.debug_index()};
    each(stored.tensors(), [&](const schema::Tensor& entry, size_t) {
      std::string name = text(entry.name());
      graph.add(in_context([&] { return "tensor " + quote(name); }, [&] { return tensor(entry, is_kept); }));
      graph.tensors.back().name = std::move(name);
    });
    graph.inputs = tensor_indices(stored.inputs(), graph);
    graph.outputs = tensor_indices(stored.outputs(), graph);
    each(stored.operators(), [&](const schema::Operator& entry, size_t index) {
      expect_index(entry.code_index(), codes_.size(), "operator code");
      const Document::OperatorCode& code = codes_[entry.code_index()];
      graph.operators.push_back(in_context(
          [&] { return rq::format("operator {} ({})", index, schema::EnumNameBuiltin(code.builtin)); },
          [&] { return operation(entry, code, graph); }));
    });
    return graph;
  }

  Document::Tensor tensor(const schema::Tensor& stored, bool is_kept) {
    expect_fields(&stored, 11, "it");
    require(!is_kept || stored.sparsity() == nullptr, "sparse storage cannot be carried over");
    require(stored.external_buffer() == 0, "weights in another file cannot be carried over");
    refuse_any(stored.variants(), "the types inside a variant");
    expect_index(stored.buffer(), document_.buffers.size(), "buffer");
    Document::Tensor tensor{.dtype = stored.element(),
                            .shape = list(stored.shape()),
                            .buffer = stored.buffer(),
                            .open_shape = list(stored.open_shape()),
                            .is_state = stored.is_state(),
                            .has_rank = stored.has_rank()};
    if (const schema::Quantization* quantization = stored.quantization()) {
      expect_fields(quantization, 7, "its quantization");
      require(quantization->scheme_type() == schema::Scheme::NONE,
              "blockwise or custom quantization cannot be carried over");
      tensor.quantization = {list(quantization->scales()), list(quantization->zero_points()),
                             quantization->axis(), list(quantization->min()), list(quantization->max())};
    }
    return tensor;
  }

  Document::Operator operation(const schema::Operator& stored, const Document::OperatorCode& code,
                               const Document::Subgraph& graph) {
    expect_fields(&stored, 14, "it");
    const void* composite = stored.more_options_as<schema::CompositeOptions>();
    require(stored.more_options_type() == schema::MoreOptions::NONE || composite != nullptr,
            "StableHLO options (kind {}) cannot be carried over",
            static_cast<int>(stored.more_options_type()));
    file_.charge(std::ssize(code.custom_name));
    return {.code = code,
            .inputs = tensor_indices(stored.inputs(), graph, true),
            .outputs = tensor_indices(stored.outputs(), graph),
            .options = options(stored.options_type(), stored.options()),
            .custom_options =
                data(stored.custom_options(), stored.custom_options_offset(), stored.custom_options_size()),
            .custom_options_format = stored.custom_options_format(),
            .intermediates = tensor_indices(stored.intermediates(), graph),
            .mutated_inputs = list(stored.mutated_inputs()),
            .debug_index = stored.debug_index(),
            .composite = composite != nullptr ? std::optional(option_fields(composite_layout, composite))
                                              : std::nullopt};
  }

  BuiltinOptions options(schema::Options kind, const void* table) {
    if (kind == schema::Options::NONE || table == nullptr) return {};
    const std::optional<std::string_view> layout = layout_of(kind);
    if (!layout) fail("options of the unknown kind {} cannot be carried over", static_cast<int>(kind));
    return {kind, option_fields(*layout, table)};
  }

  OptionFields option_fields(std::string_view layout, const void* table) {
    OptionFields result;
    for (const uint64_t position : expect_fields(table, layout.size(), "its table of options")) {
      const char letter = layout[result.size()];
      result.emplace_back();
      if (position == 0) continue;
      uint64_t start = position;
      uint64_t size = field_width(letter);
      if (is_list_field(letter)) {
        const uint64_t length_at = position + number_at<uint32_t>(position);
        start = length_at + sizeof(uint32_t);
        size *= number_at<uint32_t>(length_at);
      }
      result.back() = take(start, size).text();
      file_.charge(static_cast<int64_t>(size));
    }
    return result;
  }

  Document::Signature signature(const schema::Signature& stored) {
    expect_fields(&stored, 5, "a signature");
    expect_index(stored.subgraph(), document_.subgraphs.size(), "subgraph");
    const auto ports = [&](const auto* entries) {
      std::vector<Document::Signature::Port> result;
      each(entries, [&](const schema::SignaturePort& port, size_t) {
        expect_fields(&port, 2, "a signature's input or output");
        expect_index(port.tensor(), document_.subgraphs[stored.subgraph()].tensors.size(), "tensor");
        result.push_back({text(port.name()), static_cast<int32_t>(port.tensor())});
      });
      return result;
    };
    return {text(stored.key()), stored.subgraph(), ports(stored.inputs()), ports(stored.outputs()),
            text(stored.tag())};
  }

  void read_trailer() {
    // Zeros pad the flatbuffer's last object, and end its last string.
    const size_t start = bytes_.text().find_first_not_of('\0', end_);
    if (start == std::string_view::npos) return;
    document_.trailer = bytes_.slice(start, bytes_.size() - start);
    // An archive that cannot be moved is refused now, like every other part.
    trailer_placed_at(std::string(document_.trailer.text()), start);
  }

  File file_;
  /// Those that the verifier saw, which are a copy if the given ones were misaligned.
  Bytes bytes_;
  uint64_t end_ = 0;
  std::vector<Document::OperatorCode> codes_;
  Document document_;
};

}  // namespace

Document read_document(const Bytes& file, const std::string& signature, MainSubgraph main) {
  return DocumentReader(file).read(signature, main);
}

}  // namespace rq::tflite
