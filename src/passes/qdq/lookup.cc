// A float function of one quantized tensor, quantized again, has at most 65536 different arguments. Its
// table is filled by the original nodes, so the rewrite is exact, whatever format they came from.

#include "ops/quant/lookup.h"

#include <map>

#include "ir/interpreter.h"
#include "ir/sign.h"
#include "passes/qdq/group.h"
#include "passes/qdq/rules.h"

namespace rq::qdq {
namespace {

/// The elementwise nodes between one quantized tensor and a `Quantize`.
class Chain {
 public:
  Chain(const Graph& graph, ValueId quantized) : graph_(graph) {
    is_whole_ = follow(graph.producer(quantized)->operands[0], 0) && source_ != ValueId::none;
    nodes_.push_back(graph[quantized].producer);
  }

  bool is_function_of_source() const {
    if (!is_whole_) return false;
    // A single constant of a higher rank would add axes to the result.
    const Type& type = graph_.type(source_);
    // TFLite's tables for 16 bits interpolate, because its targets have no room for whole ones.
    return constant_rank_ <= type.shape.rank() && (opens_group_ || bits_of(type.dtype) <= 8);
  }
  ValueId source() const { return source_; }

  /// The first node that computes something comes first.
  std::vector<NodeId> principal_nodes() const {
    std::vector<NodeId> nodes = nodes_;
    std::erase_if(nodes, [&](NodeId id) { return graph_[id].op.is<ops::Dequantize>(); });
    return nodes;
  }

  std::optional<ops::Unary> single_function() const {
    const std::vector<NodeId> nodes = principal_nodes();
    const auto* unary = nodes.size() == 2 ? graph_[nodes[0]].op.as<ops::Unary>() : nullptr;
    return unary != nullptr ? std::optional(*unary) : std::nullopt;
  }

  /// The nodes, on an input of this type.
  Graph function_of(const Type& argument) const {
    Graph function;
    std::map<ValueId, ValueId> copies = {{source_, function.add_input("x", argument)}};
    ValueId last = ValueId::none;
    for (const NodeId id : nodes_) {
      const Node& node = graph_[id];
      std::vector<ValueId> operands;
      for (const ValueId operand : node.operands) {
        if (!copies.contains(operand)) {
          const Tensor& single = *graph_.constant(operand);
          copies[operand] = function.add_constant(single.retyped(single.type().with_shape(Shape::scalar())),
                                                  graph_[operand].name);
        }
        operands.push_back(copies[operand]);
      }
      last = copies[node.result()] =
          Builder(function, node.origins)
              .add(node.op, std::move(operands), graph_.type(node.result()).encoding());
      function.set_name(last, graph_[node.result()].name);
    }
    function.add_output("y", last);
    return function;
  }

 private:
  static constexpr size_t most_nodes = 64;

  bool is_single_constant(ValueId value) {
    if (!graph_[value].constant || graph_.type(value).element_count() != 1) return false;
    constant_rank_ = std::max(constant_rank_, graph_.type(value).shape.rank());
    return true;
  }

  bool starts_at(const Node& dequantize) {
    const ValueId integers = dequantize.operands[0];
    if (dequantize.operands.size() != 1) return false;
    if (is_single_constant(integers)) return true;
    if (!is_activation(graph_.type(integers)) || (source_ != ValueId::none && source_ != integers))
      return false;
    source_ = integers;
    opens_group_ = dequantize.op.as<ops::Dequantize>()->opens_group;
    return true;
  }

  /// Appends the nodes that compute `value`, producers first.
  bool follow(ValueId value, size_t depth) {
    if (value == ValueId::none) return false;
    const NodeId id = graph_[value].producer;
    if (id == NodeId::none) return is_single_constant(value);
    if (std::find(nodes_.begin(), nodes_.end(), id) != nodes_.end()) return true;
    if (depth + nodes_.size() >= most_nodes) return false;

    const Node& node = graph_[id];
    // Integer arithmetic could fail on an argument that never occurs.
    const DType dtype = graph_.type(value).dtype;
    const bool continues = node.op.kind() == Kind::elementwise && node.attribute_inputs.empty() &&
                           (is_float(dtype) || dtype == DType::boolean);
    const auto follows = [&](ValueId operand) { return follow(operand, depth + 1); };
    const bool reached = node.op.is<ops::Dequantize>()
                             ? starts_at(node)
                             : continues && std::all_of(node.operands.begin(), node.operands.end(), follows);
    if (reached) nodes_.push_back(id);
    return reached;
  }

  const Graph& graph_;
  std::vector<NodeId> nodes_;
  ValueId source_ = ValueId::none;
  int constant_rank_ = 0;
  bool opens_group_ = false;
  bool is_whole_ = false;
};

bool quantizes_function(const Graph& graph, ValueId value) {
  const Node& node = *graph.producer(value);
  const Node* last = graph.producer(node.operands[0]);
  return node.operands.size() == 1 && is_activation(graph.type(value)) && last != nullptr &&
         last->op.kind() == Kind::elementwise;
}

ValueId form_lookup(const Match& match, Builder& builder) {
  const Chain chain(match.graph(), match.root());
  if (!chain.is_function_of_source()) return match.root();
  const Tensor arguments = every_value_of(builder.type(chain.source()));
  const auto function = std::make_shared<const Graph>(chain.function_of(arguments.type()));
  const Tensor table = interpret(*function, {&arguments, 1}).front();
  return group_builder(builder.graph(), chain.principal_nodes())
      .add(ops::Lookup{chain.single_function(), function}, {chain.source(), builder.constant(table)},
           builder.type(match.root()));
}

}  // namespace

std::vector<Rule> lookup_rules() {
  return {
      {.name = "form-lookup", .pattern = op<ops::Quantize>().where(quantizes_function), .to = form_lookup}};
}

}  // namespace rq::qdq
