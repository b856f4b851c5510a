#include "ir/type_inference.h"

#include "ir/relation.h"

namespace rq {
namespace {

void check_arity(const Node& node) {
  const Signature& signature = node.op.signature();
  const auto count = static_cast<int>(node.operands.size());
  const bool variadic = signature.optional_operands == Signature::any;
  require(count >= signature.required_operands, "expected at least {} operands, found {}",
          signature.required_operands, count);
  const int most = variadic ? count : signature.required_operands + signature.optional_operands;
  require(count <= most, "expected at most {} operands, found {}", most, count);
  for (int i = 0; i < (variadic ? count : signature.required_operands); ++i) {
    require(node.operands[i] != ValueId::none, "operand {} is missing", i);
  }
  require(signature.results == Signature::any ? !node.results.empty()
                                              : std::ssize(node.results) == signature.results,
          "expected {} results, found {}", std::max(signature.results, 1), node.results.size());
}

/// A node's types, laid out for its relation.
struct Slots {
  /// `types`, unless empty, takes the place of the graph's own.
  Slots(const Graph& graph, const Node& node, std::span<const Type> types = {}) {
    const auto type_of = [&](ValueId id) -> const Type& {
      return types.empty() ? graph.type(id) : types[index_of(id)];
    };
    operands.reserve(node.operands.size());
    for (const ValueId id : node.operands) {
      Relation::Operand& operand = operands.emplace_back();
      if (id == ValueId::none) continue;
      operand.type = &type_of(id);
      dtypes_known &= operand.type->dtype != DType::unknown;
      shapes_decidable &= operand.type->shape.ranked();
      if (node.op.signature().shape_from_values) {
        operand.value = graph.constant(id);
        shapes_decidable &= operand.value != nullptr;
      }
    }
    for (const ValueId id : node.results) results.push_back(type_of(id));
    shapes_decidable &= dtypes_known && node.attribute_inputs.empty();
  }

  std::vector<Relation::Operand> operands;
  std::vector<Type> results;
  bool dtypes_known = true;
  bool shapes_decidable = true;
};

std::vector<Type> run_relation(const Graph& graph, const Node& node, std::span<const Type> types) {
  return in_context([&] { return describe(node); },
                    [&] {
                      check_arity(node);
                      Slots slots(graph, node, types);
                      Relation relation(slots.operands, slots.results);
                      node.op.check_regions(relation);
                      if (slots.dtypes_known) node.op.infer_encoding(relation);
                      if (slots.shapes_decidable) node.op.infer_shape(relation);
                      return std::move(slots.results);
                    });
}

}  // namespace

std::vector<Type> inferred_results(const Graph& graph, const Node& node) {
  return run_relation(graph, node, {});
}

std::vector<Type> inferred_outputs(const Graph& graph, std::span<const Type* const> inputs) {
  std::vector<Type> types(graph.value_count());
  for (size_t i = 0; i < types.size(); ++i) types[i] = graph.type(static_cast<ValueId>(i));
  for (size_t i = 0; i < inputs.size(); ++i) {
    Type& type = types[index_of(graph.inputs()[i].value)];
    if (inputs[i] != nullptr) type = unify(type, *inputs[i]);
  }
  for (const NodeId id : graph.nodes()) {
    std::vector<Type> results = run_relation(graph, graph[id], types);
    for (size_t i = 0; i < results.size(); ++i) types[index_of(graph[id].results[i])] = std::move(results[i]);
  }
  std::vector<Type> outputs;
  outputs.reserve(graph.outputs().size());
  for (const Port& output : graph.outputs()) outputs.push_back(types[index_of(output.value)]);
  return outputs;
}

std::vector<ValueId> infer_node(Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (!node.attribute_inputs.empty()) graph.bind_attribute_inputs(id);
  std::vector<Type> types = inferred_results(graph, node);
  std::vector<ValueId> refined;
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i] == graph.type(node.results[i])) continue;
    graph.set_type(node.results[i], std::move(types[i]));
    refined.push_back(node.results[i]);
  }
  return refined;
}

// Types only gain knowledge, and each can gain a bounded amount, so this ends.
void infer_types(Graph& graph) {
  if (graph.is_inferred()) return;
  const std::vector<NodeId> all = graph.nodes();
  std::deque<NodeId> queue(all.begin(), all.end());
  std::vector<bool> queued(graph.node_count(), true);
  for (; !queue.empty(); queue.pop_front()) {
    queued[index_of(queue.front())] = false;
    for (const ValueId value : infer_node(graph, queue.front())) {
      for (const NodeId reader : graph[value].readers) {
        if (!queued[index_of(reader)]) queue.push_back(reader);
        queued[index_of(reader)] = true;
      }
    }
  }
  graph.mark_inferred();
}

void require_static_types(const Graph& graph, const Node& node) {
  const auto check = [&](std::string_view role, size_t index, ValueId id) {
    if (id == ValueId::none || graph.type(id).is_static()) return;
    fail("{}: expected a fully known type for {} {}{}, found {}", describe(node), role, index,
         graph[id].name.empty() ? "" : " " + quote(graph[id].name), graph.type(id));
  };
  for (size_t i = 0; i < node.operands.size(); ++i) check("operand", i, node.operands[i]);
  if (!node.attribute_inputs.empty())
    fail("{}: its attribute {} is not known", describe(node), node.attribute_inputs[0].name);
  for (size_t i = 0; i < node.results.size(); ++i) check("result", i, node.results[i]);
}

void require_static_types(const Graph& graph) {
  for (const NodeId id : graph.nodes()) require_static_types(graph, graph[id]);
}

bool is_static(const Graph& graph, const Node& node) {
  const auto known = [&](ValueId id) { return id == ValueId::none || graph.type(id).is_static(); };
  const auto constant = [&](ValueId id) { return id == ValueId::none || graph[id].constant; };
  return node.op.kind() != Kind::control && node.attribute_inputs.empty() &&
         std::all_of(node.operands.begin(), node.operands.end(), known) &&
         std::all_of(node.results.begin(), node.results.end(), known) &&
         (!node.op.signature().shape_from_values ||
          std::all_of(node.operands.begin(), node.operands.end(), constant));
}

NodeTypes::NodeTypes(const Graph& graph, const Node& node) {
  Slots slots(graph, node);
  operands_ = std::move(slots.operands);
  results_ = std::move(slots.results);
  relation_ = Relation(operands_, results_);
}

NodeTypes::NodeTypes(std::span<const Type* const> types, const Node& node) {
  for (const ValueId id : node.operands)
    operands_.push_back({id == ValueId::none ? nullptr : types[index_of(id)]});
  for (const ValueId id : node.results) results_.push_back(*types[index_of(id)]);
  relation_ = Relation(operands_, results_);
}

int64_t macs_of(const Graph& graph, const Node& node) {
  return is_static(graph, node) ? node.op.macs(NodeTypes(graph, node)) : 0;
}

}  // namespace rq
