#include "plan/shape_binder.h"

#include <algorithm>
#include <unordered_map>

#include "ir/relation.h"
#include "ir/subgraph.h"
#include "ir/type_inference.h"
#include "passes/symbolic_shapes.h"

namespace rq {
namespace {

constexpr uint64_t all_causes = ~uint64_t{0};

void evaluate_shape_arithmetic(BoundGraph& bound, const Node& node) {
  if (node.op.kind() == Kind::view)
    return bound.set_known(node.result(), bound.known(node.operands[0])->retyped(bound.type(node.result())));
  std::vector<ConstView> operands(node.operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (node.operands[i] == ValueId::none) continue;
    const bool reads_data = node.op.kind() != Kind::shape_query;
    operands[i] = {bound.type(node.operands[i]),
                   reads_data ? bound.known(node.operands[i])->bytes().data() : nullptr};
  }
  std::vector<Buffer> buffers;
  std::vector<View> results;
  results.reserve(node.results.size());
  for (const ValueId result : node.results)
    results.emplace_back(bound.type(result), buffers.emplace_back(bound.type(result).byte_count()).data());
  node.op.evaluate({operands, results});
  for (size_t i = 0; i < results.size(); ++i)
    bound.set_known(node.results[i], {results[i].type(), std::move(buffers[i]).freeze()});
}

}  // namespace

ShapeBinder::ShapeBinder(std::shared_ptr<const Graph> graph)
    : graph_(std::move(graph)),
      unbound_(std::make_shared<const BoundGraph>(*graph_)),
      value_causes_(graph_->value_count()) {
  for (const Port& input : graph_->inputs()) {
    for (const Dim& dim : graph_->type(input.value).shape.dims()) {
      if (!dim.name().empty() && !names_.contains(dim.name()))
        names_.emplace(dim.name(), Name{names_.size(), new_cause()});
    }
  }
  const std::vector<bool> is_evaluated = evaluated_nodes();
  const auto type_of = [&](ValueId value) -> const Type& { return graph_->type(value); };
  std::unordered_map<std::string, size_t> first_with_key;
  for (size_t position = 0; const NodeId id : graph_->nodes()) {
    const Node& node = (*graph_)[id];
    const Causes causes = causes_of_node(node, is_evaluated[index_of(id)]);
    if (causes != 0 || is_evaluated[index_of(id)] || !is_static(*graph_, node)) {
      std::string key = shape_key(*graph_, node);
      // A twin's results are not checked, so they must claim just what the first one's do.
      for (const ValueId result : node.results) key += key.empty() ? "" : to_text(graph_->type(result).shape);
      const size_t twin = key.empty() ? position : first_with_key.try_emplace(key, position).first->second;
      const bool shares_types =
          std::ranges::equal(node.results, unbound_->nodes[twin]->results, {}, type_of, type_of);
      nodes_.push_back({position, twin, shares_types, is_evaluated[index_of(id)], causes});
    }
    ++position;
  }
}

ShapeBinder::Causes ShapeBinder::new_cause() { return Causes{1} << std::min(cause_count_++, 63); }

// A dimension without a name might depend on anything.
ShapeBinder::Causes ShapeBinder::causes_of_type(ValueId value, Causes of_new_names) {
  const Type& type = graph_->type(value);
  Causes causes = type.shape.ranked() && type.dtype != DType::unknown ? 0 : all_causes;
  for (const Dim& dim : type.shape.dims()) {
    if (dim.known()) continue;
    causes |= dim.name().empty()
                  ? all_causes
                  : names_.try_emplace(dim.name(), Name{names_.size(), of_new_names}).first->second.causes;
  }
  return causes;
}

ShapeBinder::Causes ShapeBinder::causes_of_node(const Node& node, bool is_evaluated) {
  const bool reads_values =
      (is_evaluated && node.op.kind() != Kind::shape_query) || node.op.signature().shape_from_values;
  // A back end may merge a chain of moves, so each depends on all that the one before it does. It may
  // also make a copy of a gather whose indices are known.
  const bool moves = node.op.kind() == Kind::movement || node.op.kind() == Kind::view;
  Causes causes = 0;
  for (const ValueId value : node.reads()) {
    Causes& of_value = value_causes_[index_of(value)];
    const Node* producer = graph_->producer(value);
    const bool decides = reads_values || (moves && value != node.operands[0]) ||
                         std::ranges::count(node.attribute_inputs, value, &AttributeInput::value) != 0;
    if (decides && producer == nullptr && !(*graph_)[value].constant && of_value == 0) of_value = new_cause();
    causes |= causes_of_type(value, all_causes) | of_value;
  }
  const Causes of_operands = causes;
  for (const ValueId result : node.results) causes |= causes_of_type(result, of_operands);
  for (const ValueId result : node.results)
    value_causes_[index_of(result)] = is_evaluated || moves ? causes : 0;
  return causes;
}

// All that a shape depends on, and whatever else is short and follows from that. Larger tensors that follow
// from shapes, such as masks and positions, are left to the kernels.
std::vector<bool> ShapeBinder::evaluated_nodes() const {
  const Graph& graph = *graph_;
  std::vector<bool> is_evaluated(graph.node_count());
  const auto need = [&](ValueId value) {
    if (graph.producer(value) != nullptr) is_evaluated[index_of(graph[value].producer)] = true;
  };
  std::vector<NodeId> nodes = graph.nodes();
  for (size_t i = nodes.size(); i-- > 0;) {
    const Node& node = graph[nodes[i]];
    for (const AttributeInput& input : node.attribute_inputs) need(input.value);
    if (node.op.kind() == Kind::shape_query) {
      need(node.result());
    } else if (is_evaluated[index_of(nodes[i])] || node.op.signature().shape_from_values) {
      std::ranges::for_each(node.operands, need);
    }
  }
  const auto is_short = [&](ValueId value) {
    return graph.type(value).is_static() && graph.type(value).element_count() <= longest_shape_list;
  };
  const auto is_short_and_known = [&](ValueId value) {
    return is_short(value) && (graph[value].constant || (graph.producer(value) != nullptr &&
                                                         is_evaluated[index_of(graph[value].producer)]));
  };
  for (const NodeId id : nodes) {
    if (std::ranges::all_of(graph[id].reads(), is_short_and_known) &&
        std::ranges::all_of(graph[id].results, is_short))
      is_evaluated[index_of(id)] = true;
  }
  return is_evaluated;
}

ShapeBinder::Causes ShapeBinder::changes_since(const BoundGraph& earlier,
                                               std::span<const BoundInput> inputs) const {
  Causes changes = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId input = graph_->inputs()[i].value;
    const Shape& declared = graph_->type(input).shape;
    const Type& before = earlier.type(input);
    const Type& now = inputs[i].type;
    if (now.dtype != before.dtype || now.shape.rank() != before.shape.rank()) return all_causes;
    for (int axis = 0; axis < now.shape.rank(); ++axis) {
      if (now.shape[axis] == before.shape[axis]) continue;
      if (!declared.ranked() || declared[axis].name().empty()) return all_causes;
      changes |= names_.find(declared[axis].name())->second.causes;
    }
    if (const std::optional<Tensor>& value = inputs[i].value;
        value && value->bytes().text() != earlier.known(input)->bytes().text()) {
      changes |= value_causes_[index_of(input)];
    }
  }
  return changes;
}

BoundGraph ShapeBinder::bind(std::span<const BoundInput> inputs,
                             std::shared_ptr<const BoundGraph> earlier) const {
  const Causes changes = earlier ? changes_since(*earlier, inputs) : all_causes;
  const auto is_changed = [&](const DynamicNode& node) { return (node.causes & changes) != 0; };
  if (changes == all_causes || 2 * std::ranges::count_if(nodes_, is_changed) > std::ssize(unbound_->nodes))
    earlier = nullptr;

  BoundGraph bound(earlier ? earlier : unbound_);
  std::vector<int64_t>& extents = bound.named_extents;
  extents.assign(names_.size(), -1);
  for (auto name = names_.begin(); earlier && name != names_.end(); ++name) {
    const auto [number, causes] = name->second;
    if ((causes & changes) == 0) extents[number] = earlier->named_extents[number];
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId input = graph_->inputs()[i].value;
    check(input, inputs[i].type, extents);
    bound.set_type(input, inputs[i].type);
    if (inputs[i].value) bound.set_known(input, inputs[i].value->retyped(bound.type(input)));
  }
  for (const DynamicNode& node : nodes_) {
    if (earlier && !is_changed(node)) continue;
    if (earlier) bound.rebound.push_back(node.position);
    const Node& original = *(bound.nodes[node.position] = unbound_->nodes[node.position]);
    in_context([&] { return place_of(original, inputs); }, [&] { bind_node(bound, node, extents); });
  }
  return bound;
}

std::string ShapeBinder::place_of(const Node& node, std::span<const BoundInput> inputs) const {
  constexpr size_t most_named = 3;
  std::map<ValueId, size_t> unnamed;
  for (size_t i = 0; i < inputs.size(); ++i) unnamed[graph_->inputs()[i].value] = i;
  std::vector<std::string> nearest;
  nodes_needed(*graph_, node.reads(), [&](ValueId value) {
    if (const auto input = unnamed.extract(value);
        input && nearest.size() < most_named && !(*graph_)[value].name.empty())
      nearest.push_back(
          rq::format("input {} of {}", quote((*graph_)[value].name), inputs[input.mapped()].type.shape));
    return false;
  });
  return nearest.empty() ? describe(node) : rq::format("for {}: {}", join(nearest, " and "), describe(node));
}

void ShapeBinder::bind_node(BoundGraph& bound, const DynamicNode& dynamic,
                            std::vector<int64_t>& extents) const {
  const Node*& node = bound.nodes[dynamic.position];
  const Node& twin = *bound.nodes[dynamic.twin];
  const bool is_first = dynamic.twin == dynamic.position;
  Op bound_op;
  if (is_first && !node->attribute_inputs.empty())
    bound_op = with_attribute_inputs(*node, [&](ValueId value) { return bound.known(value); });
  const Op& op = bound_op ? bound_op : twin.op;
  if (is_first) infer(bound, *node, op, extents);
  for (size_t i = 0; !is_first && i < node->results.size(); ++i) {
    const ValueId result = node->results[i];
    if (dynamic.shares_types) {
      bound.share_type(result, twin.results[i]);
    } else {
      bound.set_type(result, graph_->type(result).with_shape(bound.type(twin.results[i]).shape));
    }
  }
  if (!node->attribute_inputs.empty() && op.kind() != Kind::view)
    node = bound.keep({.op = op, .operands = node->operands, .results = node->results});
  if (dynamic.is_evaluated) evaluate_shape_arithmetic(bound, *node);
}

void ShapeBinder::infer(BoundGraph& bound, const Node& node, const Op& op,
                        std::vector<int64_t>& extents) const {
  std::vector<Relation::Operand> operands(node.operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (node.operands[i] == ValueId::none) continue;
    operands[i] = {&bound.type(node.operands[i]),
                   node.op.signature().shape_from_values ? bound.known(node.operands[i]) : nullptr};
  }
  std::vector<Type> results(node.results.size());
  std::ranges::transform(node.results, results.begin(),
                         [&](ValueId result) { return graph_->type(result).encoding(); });
  Relation relation(operands, results);
  op.infer_encoding(relation);
  op.infer_shape(relation);
  for (size_t i = 0; i < results.size(); ++i) {
    check(node.results[i], results[i], extents);
    bound.set_type(node.results[i], std::move(results[i]));
  }
}

void ShapeBinder::check(ValueId value, const Type& found, std::vector<int64_t>& extents) const {
  const Shape& declared = graph_->type(value).shape;
  bool fits = found.is_static() && (!declared.ranked() || declared.rank() == found.shape.rank());
  for (int axis = 0; fits && axis < declared.rank(); ++axis) {
    const int64_t extent = found.shape[axis].extent();
    fits = declared[axis].may_equal(extent);
    if (declared[axis].name().empty()) continue;
    int64_t& named = extents[names_.find(declared[axis].name())->second.number];
    fits = named < 0 || named == extent;
    named = extent;
  }
  if (!fits) fail("expected the shape {}, found {}", declared, found.shape);
}

}  // namespace rq
