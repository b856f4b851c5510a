// Making a compressed document plain.
#include <map>
#include <numeric>
#include <set>

#include "formats/tflite/compression/containers.h"
#include "formats/tflite/file.h"
#include "formats/tflite/writer/compression/compression.h"
#include "formats/tflite/writer/document/memory_plan.h"

namespace rq::tflite {
namespace {

bool is_decode_operator(const Document::Operator& op) {
  return op.code.builtin == schema::Builtin::CUSTOM && op.code.custom_name == decode_operator_name;
}

Document::Tensor& checked_tensor(Document::Subgraph& subgraph, int32_t index) {
  expect_index(index, subgraph.tensors.size(), "tensor");
  return subgraph.tensors[static_cast<size_t>(index)];
}

class Expander {
 public:
  explicit Expander(Document& document) : document_(document), signature_ports_(document.subgraphs.size()) {
    for (Document::Signature& signature : document.signatures) {
      for (auto* ports : {&signature.inputs, &signature.outputs}) {
        for (Document::Signature::Port& port : *ports)
          signature_ports_[signature.subgraph].push_back(&port.tensor);
      }
    }
  }

  bool expand() {
    expand_listed_tensors();
    TensorMoves moves;
    for (size_t graph = 0; graph < document_.subgraphs.size(); ++graph)
      moves.push_back(expand_decoded(graph));
    if (removed_tensors_) update_memory_plan(document_, moves);
    if (plain_buffers_.empty()) return false;
    document_.clear_unused_buffers();
    return true;
  }

 private:
  void for_each_mention(size_t graph, FunctionRef<void(int32_t&)> visit) {
    document_.subgraphs[graph].for_each_mention(visit);
    for (int32_t* port : signature_ports_[graph]) visit(*port);
  }

  /// Gives `tensor` a buffer of plain values. Tensors that were decoded alike share one.
  void make_plain(Document::Tensor& tensor, FunctionRef<CompressedData()> read) {
    const auto expand = [&] {
      const CompressedData data = read();
      const std::optional<Type> type = type_of(tensor);
      require(type.has_value(), "expected a compressed tensor of numbers");
      const int64_t scales = std::ssize(tensor.quantization.scales);
      const int axis = tensor.scale_axis();
      const Source source{data.indices.data(),
                          data.tables.data(),
                          data.tables.size(),
                          data.index_bits,
                          tensor.dtype,
                          tensor.shape,
                          scales,
                          axis};
      const auto [entry, is_new] = plain_buffers_.try_emplace(source);
      if (is_new) {
        plain_bytes_ += type->byte_count();
        require(plain_bytes_ <= INT32_MAX, "the plain model needs more than the 2 GiB of a TFLite file");
        entry->second = document_.add_buffer(compressed_constant(*type, scales, axis, data).tensor().bytes());
      }
      tensor.buffer = entry->second;
    };
    in_context([&] { return "tensor " + quote(tensor.name); }, expand);
  }

  void expand_listed_tensors() {
    std::set<const Document::Tensor*> seen;
    const size_t buffers = document_.buffers.size();
    const auto is_listing = [](const auto& entry) { return entry.name == compression_metadata_name; };
    for (const Document::Metadata& entry : document_.metadata) {
      if (!is_listing(entry)) continue;
      for (const ListedTensor& listed : read_compression_metadata(document_.buffers[entry.buffer])) {
        expect_index(listed.subgraph, document_.subgraphs.size(), "subgraph");
        Document::Tensor& tensor = checked_tensor(document_.subgraphs[listed.subgraph], listed.tensor);
        make_plain(tensor, [&] {
          require(seen.insert(&tensor).second, "it is listed as compressed twice");
          expect_index(listed.tables_buffer, buffers, "buffer");
          return read_listed_buffers(listed, document_.buffers[tensor.buffer],
                                     document_.buffers[listed.tables_buffer]);
        });
      }
    }
    std::erase_if(document_.metadata, is_listing);
  }

  /// A result of DECODE and the two inputs that it was made from.
  struct Decoded {
    int32_t result;
    int32_t indices;
    int32_t ancillary;
  };

  std::vector<Decoded> run_decodes(Document::Subgraph& subgraph) {
    std::vector<Decoded> all;
    const auto data_of = [&](int32_t index) {
      return document_.buffers[checked_tensor(subgraph, index).buffer];
    };
    for (const Document::Operator& op : subgraph.operators) {
      if (!is_decode_operator(op)) continue;
      require(op.inputs.size() == 2 * op.outputs.size(),
              "{}: expected two inputs for each output, found {} for {}", decode_operator_name,
              op.inputs.size(), op.outputs.size());
      for (size_t i = 0; i < op.outputs.size(); ++i) {
        const Decoded decoded{op.outputs[i], op.inputs[2 * i], op.inputs[2 * i + 1]};
        make_plain(checked_tensor(subgraph, decoded.result),
                   [&] { return read_decode_inputs(data_of(decoded.indices), data_of(decoded.ancillary)); });
        all.push_back(decoded);
      }
    }
    std::erase_if(subgraph.operators, is_decode_operator);
    return all;
  }

  /// A result goes back to the place and the name of its indices, which are those of the tensor that was
  /// compressed. Then the tensors that compression added are removed.
  std::vector<int32_t> expand_decoded(size_t graph) {
    std::vector<Document::Tensor>& tensors = document_.subgraphs[graph].tensors;
    const std::vector<Decoded> all = run_decodes(document_.subgraphs[graph]);
    std::vector<int32_t> stand_in(tensors.size());
    std::iota(stand_in.begin(), stand_in.end(), 0);
    if (all.empty()) return stand_in;

    std::set<int32_t> mentioned;
    for_each_mention(graph, [&](int32_t& index) { mentioned.insert(index); });
    std::set<int32_t> restored;
    std::vector<bool> kept(tensors.size(), true);
    for (const auto& [result, indices, ancillary] : all) {
      for (const int32_t added : {result, indices, ancillary}) kept[static_cast<size_t>(added)] = false;
      if (mentioned.contains(indices)) continue;
      Document::Tensor& home = tensors[static_cast<size_t>(indices)];
      Document::Tensor plain = tensors[static_cast<size_t>(result)];
      plain.name = home.name;
      if (restored.insert(indices).second) home = plain;
      if (home.buffer == plain.buffer && home.quantization == plain.quantization)
        stand_in[static_cast<size_t>(result)] = indices;
    }
    for_each_mention(graph, [&](int32_t& index) {
      index = stand_in[static_cast<size_t>(index)];
      kept[static_cast<size_t>(index)] = true;
    });
    std::vector<int32_t> moves = document_.subgraphs[graph].keep_tensors(kept);
    for (int32_t* port : signature_ports_[graph]) *port = moves[static_cast<size_t>(*port)];
    removed_tensors_ |= tensors.size() != moves.size();
    return moves;
  }

  /// All that the plain bytes depend on.
  using Source = std::tuple<const std::byte*, const std::byte*, size_t, int, schema::Scalar,
                            std::vector<int32_t>, int64_t, int>;

  Document& document_;
  /// By subgraph, the indices of tensors that signatures hold.
  std::vector<std::vector<int32_t*>> signature_ports_;
  std::map<Source, uint32_t> plain_buffers_;
  int64_t plain_bytes_ = 0;
  bool removed_tensors_ = false;
};

}  // namespace

bool expand_constants(Document& document) { return Expander(document).expand(); }

}  // namespace rq::tflite
