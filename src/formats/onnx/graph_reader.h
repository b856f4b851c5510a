// Reading the nodes of one ONNX graph: the model's own, a subgraph, or the body of a function. All are read
// into the same `Graph`, and control flow then cuts its regions out of it.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <unordered_map>

#include "formats/onnx/sequence.h"
#include "formats/onnx/translators.h"

namespace rq::onnx {

/// What all the graphs of a model share while it is read.
struct ModelReading {
  ModelReading(const ModelMessage& model, TensorData data);

  TensorData tensors;
  Graph graph;
  UnsupportedNodes unsupported;
  Sequences sequences;
  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionMessage*>
      functions;
  /// A function counts each time that it is called.
  int64_t nodes_read = 0;
};

class GraphReader {
 public:
  /// Reads the model's graph, with its inputs and outputs.
  static void read_model(ModelReading& model, const GraphMessage& graph, int64_t opset);

  /// For the node that is being read: adds the nodes of one of its subgraphs, and returns that graph's
  /// outputs.
  std::vector<ValueId> read_subgraph(const GraphMessage& graph, std::span<const ValueId> inputs);

  Sequences& sequences() { return model_.sequences; }

 private:
  /// What the file means by one tensor name.
  struct Named {
    const TensorMessage* initializer = nullptr;
    std::optional<size_t> producer;
    std::vector<size_t> readers;
    bool is_input = false;
    bool is_output = false;
    ValueId value = ValueId::none;
    /// It depends on something unsupported. Reading goes on only to find everything else that is.
    bool tainted = false;

    bool is_defined() const { return initializer != nullptr || producer || is_input; }
    bool is_used() const { return is_output || !readers.empty(); }
  };

  /// What a graph takes over from the one around it.
  struct Setting {
    int64_t opset = 0;
    /// Null for the model's graph and for a function, which see no outer names.
    GraphReader* outer = nullptr;
    /// Within a function: the call, and the function that it calls.
    const NodeMessage* call = nullptr;
    const FunctionMessage* function = nullptr;
    /// Put before the names of the nodes, which would otherwise repeat with each call.
    std::string prefix{};
    int depth = 0;
  };

  GraphReader(ModelReading& model, const GraphMessage& graph, Setting setting);

  std::vector<ValueId> read_nested(const GraphMessage& graph, Setting setting,
                                   std::span<const ValueId> inputs);
  /// Null if neither this graph nor one around it defines the name.
  Named* find(std::string_view name);
  ValueId value_of(std::string_view name);
  std::vector<size_t> nodes_in_order();
  void taint(std::string_view name);
  void read_input(const PortMessage& input);
  void read_output(const PortMessage& output);
  void read_nodes();
  void read_node(const NodeMessage& node);
  NodeMessage with_attributes_of_call(NodeMessage node) const;
  Outputs translate(const NodeMessage& node);
  Outputs call(const NodeMessage& node, const FunctionMessage& function, std::vector<ValueId> inputs);
  std::string value_name(std::string_view name) const;
  Origin origin_of(const NodeMessage& node) const;
  std::string place_of(const NodeMessage& node) const;

  ModelReading& model_;
  const GraphMessage& message_;
  Setting setting_;
  std::unordered_map<std::string_view, Named> names_;
  /// Whether the node that is being read depends on something unsupported.
  bool is_tainted_ = false;
};

}  // namespace rq::onnx
