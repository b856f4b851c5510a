#include "plan/stages.h"

#include "ir/solver.h"

namespace rq {
namespace {

bool waits_for_data(const Graph& graph, const Node& node) {
  return !node.late.empty() || (node.op.signature().shape_from_values && !is_static(graph, node));
}

/// Copies some of the nodes of one graph into another.
class Extractor {
 public:
  Extractor(const Graph& source, Graph& target)
      : source_(source), target_(target), copies_(source.value_count(), ValueId::none) {}

  void add_input(ValueId value, const std::string& name) {
    copies_[index_of(value)] = target_.add_input(name, source_.type(value));
  }

  /// A value that has no copy yet, and is not constant, becomes an input and is listed in `imports`.
  ValueId copy_of(ValueId value) {
    if (value == ValueId::none) return value;
    if (copies_[index_of(value)] == ValueId::none) {
      if (source_[value].constant) {
        copies_[index_of(value)] = target_.add_constant(source_[value].constant, source_[value].name);
      } else {
        add_input(value, source_[value].name);
        imports_.push_back(value);
      }
    }
    return copies_[index_of(value)];
  }

  void add_node(const Node& node) {
    Node copy = node;
    for (ValueId& operand : copy.operands) operand = copy_of(operand);
    for (LateAttribute& late : copy.late) late.value = copy_of(late.value);
    std::vector<Type> types;
    types.reserve(node.results.size());
    for (const ValueId result : node.results) types.push_back(source_.type(result));
    const NodeId id = target_.add_node(std::move(copy), types);
    for (size_t i = 0; i < types.size(); ++i) {
      copies_[index_of(node.results[i])] = target_[id].results[i];
      target_.set_name(target_[id].results[i], source_[node.results[i]].name);
    }
  }

  const std::vector<ValueId>& imports() const { return imports_; }

 private:
  const Graph& source_;
  Graph& target_;
  std::vector<ValueId> copies_;
  std::vector<ValueId> imports_;
};

}  // namespace

std::vector<bool> deciding_inputs(const Graph& graph) {
  std::vector<bool> deciding;
  for (const Port& input : graph.inputs()) {
    const std::multiset<NodeId>& readers = graph[input.value].readers;
    deciding.push_back(std::any_of(readers.begin(), readers.end(), [&](NodeId id) {
      const Node& node = graph[id];
      return node.op.signature().shape_from_values ||
             std::any_of(node.late.begin(), node.late.end(),
                         [&](const LateAttribute& late) { return late.value == input.value; });
    }));
  }
  return deciding;
}

Stages split_stages(Graph graph) {
  std::vector<bool> postponed(graph.node_count());
  bool any_postponed = false;
  for (const NodeId id : graph.nodes()) {
    const auto is_postponed = [&](ValueId value) {
      return graph.producer(value) && postponed[index_of(graph[value].producer)];
    };
    const Node& node = graph[id];
    postponed[index_of(id)] =
        waits_for_data(graph, node) || std::any_of(node.operands.begin(), node.operands.end(), is_postponed);
    any_postponed = any_postponed || postponed[index_of(id)];
    if (!postponed[index_of(id)]) require_static_types(graph, node);
  }
  if (!any_postponed) return {std::move(graph), std::nullopt};

  Stages stages{{}, Graph()};
  Extractor first(graph, stages.first);
  Extractor rest(graph, *stages.rest);
  for (const Port& input : graph.inputs()) first.add_input(input.value, input.name);
  for (const NodeId id : graph.nodes()) (postponed[index_of(id)] ? rest : first).add_node(graph[id]);
  for (const Port& output : graph.outputs()) stages.rest->add_output(output.name, rest.copy_of(output.value));
  for (const ValueId value : rest.imports()) stages.first.add_output(graph[value].name, first.copy_of(value));
  stages.first.tidy();
  stages.rest->tidy();
  return stages;
}

}  // namespace rq
