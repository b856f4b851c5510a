#include "ir/regions.h"

#include <algorithm>
#include <set>

#include "ir/subgraph.h"
#include "ir/type_inference.h"

namespace rq {
namespace {

struct Placeholder {
  static constexpr Signature signature{
      .name = "placeholder", .summary = "", .required_operands = 0, .results = Signature::any};
  static void infer_shape(Relation& /*relation*/) {}
  static void evaluate(const Call& /*call*/) {}
};

/// The values that the region reads and does not define.
void add_captures(const Graph& graph, const DraftRegion& draft, std::span<const NodeId> nodes,
                  std::set<ValueId>& captures) {
  std::set<ValueId> defined(draft.inputs.begin(), draft.inputs.end());
  const auto note = [&](ValueId value) {
    if (!graph[value].constant && !defined.contains(value)) captures.insert(value);
  };
  for (const NodeId id : nodes) {
    std::ranges::for_each(graph[id].reads(), note);
    defined.insert(graph[id].results.begin(), graph[id].results.end());
  }
  std::ranges::for_each(draft.outputs, note);
}

/// A branch may get a dummy for what only the other one reads.
void forget_names_of_unread_inputs(Graph& region) {
  for (const Port& input : region.inputs()) {
    const Type& type = region.type(input.value);
    if (region[input.value].readers.empty())
      region.set_type(input.value, type.with_shape(without_names(type.shape)));
  }
}

}  // namespace

std::vector<ValueId> add_placeholders(Graph& graph, const std::vector<Type>& types) {
  return graph[graph.add_node({.op = Placeholder{}}, types)].results;
}

DraftRegion::DraftRegion(Graph& graph, const std::vector<Type>& input_types)
    : inputs(add_placeholders(graph, input_types)), first_node(graph.node_count()) {}

ClosedRegions close_regions(const Graph& graph, std::span<const DraftRegion> drafts,
                            FunctionRef<bool(ValueId)> is_copied) {
  std::vector<std::vector<NodeId>> nodes;
  std::set<ValueId> captures;
  for (const DraftRegion& draft : drafts) {
    nodes.push_back(nodes_needed(graph, draft.outputs, [&](ValueId value) {
      return index_of(graph[value].producer) < draft.first_node && !is_copied(value);
    }));
    add_captures(graph, draft, nodes.back(), captures);
  }
  const ArgumentTypes argument_type(graph);
  ClosedRegions closed{std::vector<Graph>(drafts.size()), {captures.begin(), captures.end()}};
  for (size_t i = 0; i < drafts.size(); ++i) {
    Graph& region = closed.regions[i];
    Extractor copier(graph, region);
    for (const ValueId input : drafts[i].inputs) copier.add_input(input, graph[input].name);
    for (const ValueId value : captures)
      copier.bind(value, region.add_input(graph[value].name, argument_type(value)));
    for (const NodeId id : nodes[i]) copier.add_node(graph[id]);
    forget_names_of_unread_inputs(region);
    for (const ValueId output : drafts[i].outputs)
      region.add_output(graph[output].name, copier.copy_of(output));
    region.prune_and_sort();
  }
  return closed;
}

Inliner::Inliner(const Graph& region, Graph& into) : region_(region), graph_(into) {
  for (size_t i = 0; i < region.value_count(); ++i) {
    const auto value = static_cast<ValueId>(i);
    if (region[value].constant)
      constants_.emplace_back(value, into.add_constant(region[value].constant, region[value].name));
  }
}

std::vector<ValueId> Inliner::operator()(std::span<const ValueId> inputs) const {
  Extractor copier(region_, graph_);
  for (const auto& [value, copy] : constants_) copier.bind(value, copy);
  for (size_t i = 0; i < inputs.size(); ++i) copier.bind(region_.inputs()[i].value, inputs[i]);
  for (const NodeId id : region_.nodes()) {
    copier.add_node(region_[id]);
    infer_node(graph_, static_cast<NodeId>(graph_.node_count() - 1));
  }
  std::vector<ValueId> outputs;
  for (const Port& output : region_.outputs()) outputs.push_back(copier.copy_of(output.value));
  return outputs;
}

// One input may use a name for several extents.
ArgumentTypes::ArgumentTypes(const Graph& graph) : graph_(graph) {
  for (const Port& input : graph.inputs()) {
    const std::vector<Dim>& dims = graph.type(input.value).shape.dims();
    for (const Dim& dim : dims) names_agree_ &= dim.name().empty() || std::ranges::count(dims, dim) == 1;
  }
}

Type ArgumentTypes::operator()(ValueId value) const {
  const Type& type = graph_.type(value);
  return names_agree_ && graph_.producer(value) == nullptr ? type
                                                           : type.with_shape(without_names(type.shape));
}

bool has_control_flow(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [&](NodeId id) { return graph[id].op.kind() == Kind::control; });
}

void rewrite_regions(Graph& graph, FunctionRef<void(Graph&)> rewrite) {
  for (const NodeId id : graph.nodes()) {
    std::vector<Graph> regions;
    for (const auto& region : graph[id].op.regions()) rewrite(regions.emplace_back(*region));
    if (!regions.empty()) graph.set_op(id, graph[id].op.with_regions(std::move(regions)));
  }
}

void for_each_graph(const Graph& graph, FunctionRef<void(const Graph&)> visit) {
  visit(graph);
  for (const NodeId id : graph.nodes()) {
    for (const auto& region : graph[id].op.regions()) for_each_graph(*region, visit);
  }
}

}  // namespace rq
