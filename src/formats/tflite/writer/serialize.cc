#include "formats/tflite/writer/serialize.h"

#include <map>
#include <unordered_map>

#include "formats/tflite/file.h"
#include "formats/tflite/reader.h"
#include "formats/writing.h"
#include "ir/builder.h"
#include "ir/interpreter.h"

namespace rq::tflite {
namespace {

class Serializer {
 public:
  Serializer(Document& document, const Graph& graph, std::span<const int32_t> ports)
      : document_(document), main_(document.main()), graph_(graph) {
    for (const auto* list : {&graph.inputs(), &graph.outputs()}) {
      for (const Port& port : *list) tensors_.emplace(port.value, ports[tensors_.size()]);
    }
  }

  void add_operator(const Node& node) {
    const BuiltinForm form = builtin_form(graph_, node);
    const std::string stem = node.origins.empty() ? "" : node.origins.front().name + "/";
    Document::Operator op{.code = {form.call.builtin, form.version}, .options = form.call.options};
    const bool reinterprets =
        op.code.builtin == schema::Builtin::RESHAPE &&
        graph_.type(node.operands[0]).quantization != graph_.type(node.result()).quantization;
    for (const auto& input : form.inputs) {
      const ValueId* id = std::get_if<ValueId>(&input);
      if (id == nullptr) {
        op.inputs.push_back(constant_tensor(std::get<Tensor>(input),
                                            reinterprets ? std::string(reinterpreting_shape) : "", stem));
      } else {
        const Value& value = graph_[*id];
        op.inputs.push_back(value.constant ? constant_tensor(value.constant, value.name, stem)
                                           : tensors_.at(*id));
      }
    }
    for (const ValueId id : node.results) {
      const Value& value = graph_[id];
      const std::string name =
          value.name.empty() ? stem + schema::EnumNameBuiltin(op.code.builtin) : value.name;
      if (!tensors_.contains(id)) tensors_[id] = main_.add(tensor_of(name, value.type));
      op.outputs.push_back(tensors_[id]);
    }
    main_.operators.push_back(std::move(op));
  }

 private:
  /// Constants with equal bytes share a buffer, and a tensor too if their types and names allow that.
  int32_t constant_tensor(const Constant& constant, const std::string& name, const std::string& stem) {
    Document::Tensor tensor = tensor_of(name.empty() ? stem + "constant" : name, constant.type());
    const Bytes bytes = file_bytes_of(constant);
    const auto [latest, is_first] = latest_with_bytes_.try_emplace(bytes.text());
    if (is_first) {
      tensor.buffer = document_.add_buffer(bytes);
    } else {
      const Document::Tensor& other = main_.tensors[static_cast<size_t>(latest->second)];
      if (other.dtype == tensor.dtype && other.shape == tensor.shape &&
          other.quantization == tensor.quantization && (name.empty() || other.name == name)) {
        return latest->second;
      }
      tensor.buffer = other.buffer;
    }
    latest->second = main_.add(std::move(tensor));
    return latest->second;
  }

  Document& document_;
  Document::Subgraph& main_;
  const Graph& graph_;
  std::map<ValueId, int32_t> tensors_;
  /// The keys point into the document's buffers.
  std::unordered_map<std::string_view, int32_t> latest_with_bytes_;
};

}  // namespace

void append_graph(Document& document, const Graph& graph, std::span<const int32_t> ports) {
  Serializer serializer(document, graph, ports);
  for (const NodeId id : graph.nodes()) serializer.add_operator(graph[id]);
}

Document document_from(const Graph& graph) {
  Document document{.description = std::string(own_description), .subgraphs = {{.name = "main"}}};
  Document::Subgraph& main = document.main();
  Document::Signature& signature = document.signatures.emplace_back(Document::Signature{"serving_default"});
  std::vector<int32_t> ports;
  const auto add_ports = [&](const std::vector<Port>& list, std::vector<int32_t>& tensors, auto& named) {
    for (const Port& port : list) {
      ports.push_back(main.add(tensor_of(port.name, graph.type(port.value))));
      tensors.push_back(ports.back());
      named.push_back({port.name, ports.back()});
    }
  };
  add_ports(graph.inputs(), main.inputs, signature.inputs);
  add_ports(graph.outputs(), main.outputs, signature.outputs);
  append_graph(document, graph, ports);

  // Inputs and outputs come first, so they keep a name that is repeated.
  std::unordered_map<std::string, int64_t> uses;
  for (Document::Tensor& tensor : main.tensors) {
    while (const int64_t earlier = uses[tensor.name]++) tensor.name += rq::format("_{}", earlier);
  }
  return document;
}

ModelFile read_back(const Document& document) {
  return read_tflite(Bytes::copy_of(write_document(document)));
}

void BuiltinCall::evaluate(const Call& call) const {
  Graph graph;
  std::vector<ValueId> operands;
  std::vector<Type> types;
  for (const ConstView& x : call.operands) {
    operands.push_back(
        graph.add_constant(Tensor::make(x.type(), [&](const View& copy) { copy.copy(0, x, 0, x.size()); })));
  }
  for (const View& y : call.results) types.push_back(y.type());
  for (const ValueId y : Builder(graph).add_multi(*this, operands, types)) graph.add_output("y", y);
  const std::vector<Tensor> results = interpret(read_back(document_from(graph)).graph, {});
  for (size_t i = 0; i < results.size(); ++i)
    call.result(i).copy(0, results[i].view(), 0, call.result(i).size());
}

}  // namespace rq::tflite
