#include "ir/graph.h"

#include <utility>

namespace rq {
namespace {

Attribute attribute_from(const Node& node, std::string name, const ConstView& values) {
  // The longest lists that operators take have two entries for each axis, or one for each result.
  constexpr int64_t always_allowed = 64;
  if (values.size() > std::max<int64_t>(always_allowed, std::ssize(node.results)))
    fail("{}: expected a short list for {}, found {}", describe(node), name, values.type());
  Attribute attribute{.name = std::move(name), .is_list = true};
  for (int64_t i = 0; i < values.size(); ++i) {
    attribute.words.push_back(is_float(values.dtype()) ? rq::format("{}", values.number(i))
                                                       : values.integer_text(i));
  }
  return attribute;
}

/// Calls `visit` on a reference to each value that the node reads.
template <class N, class Visit>
void for_each_read(N& node, const Visit& visit) {
  for (auto& operand : node.operands) {
    if (operand != ValueId::none) visit(operand);
  }
  for (auto& attribute : node.attribute_inputs) visit(attribute.value);
}

}  // namespace

std::vector<ValueId> Node::reads() const {
  std::vector<ValueId> values;
  values.reserve(operands.size() + attribute_inputs.size());
  for_each_read(*this, [&](ValueId value) { values.push_back(value); });
  return values;
}

std::string describe(const Node& node) {
  if (node.origins.empty()) return rq::format("a {} node", node.op.name());
  return rq::format("node {} ({})", quote(node.origins[0].name), escape(node.origins[0].op));
}

Op with_attribute_inputs(const Node& node, FunctionRef<const Tensor*(ValueId)> value_of) {
  Attributes bound;
  for (const auto& [name, value] : node.attribute_inputs) {
    if (const Tensor* known = value_of(value)) bound.push_back(attribute_from(node, name, known->view()));
  }
  return in_context([&] { return describe(node); }, [&] { return node.op.with(bound); });
}

const Tensor* Graph::constant(ValueId id) const {
  return id != ValueId::none && (*this)[id].constant ? &(*this)[id].constant.tensor() : nullptr;
}

const Node* Graph::producer(ValueId id) const {
  return id != ValueId::none && (*this)[id].producer != NodeId::none ? &(*this)[(*this)[id].producer]
                                                                     : nullptr;
}

const Node* Graph::sole_reader(ValueId id) const {
  const Value& value = (*this)[id];
  return value.readers.size() == 1 && value.output_uses == 0 ? &(*this)[*value.readers.begin()] : nullptr;
}

std::vector<NodeId> Graph::nodes() const {
  std::vector<NodeId> live;
  live.reserve(nodes_.size());
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (nodes_[i].op) live.push_back(static_cast<NodeId>(i));
  }
  return live;
}

ValueId Graph::add_value(Value value) {
  is_inferred_ = is_inferred_ || nodes_.empty();
  is_sorted_ = false;
  values_.push_back(std::move(value));
  return static_cast<ValueId>(values_.size() - 1);
}

ValueId Graph::add_input(std::string name, Type type) {
  const ValueId id = add_value({.name = name, .type = validated(std::move(type))});
  inputs_.push_back({std::move(name), id});
  return id;
}

ValueId Graph::add_constant(Constant constant, std::string name) {
  Type type = constant.type();
  return add_value({.name = std::move(name), .type = std::move(type), .constant = std::move(constant)});
}

NodeId Graph::add_node(Node node, const std::vector<Type>& declared) {
  limits::check(Limit::nodes, static_cast<int64_t>(nodes_.size()) + 1, "the graph");
  const auto id = static_cast<NodeId>(nodes_.size());
  node.results.clear();
  for (const Type& type : declared)
    node.results.push_back(add_value({.name = {}, .type = validated(type), .producer = id}));
  for_each_read(node, [&](ValueId value) { edit(value).readers.insert(id); });
  nodes_.push_back(std::move(node));
  note_edit();
  return id;
}

void Graph::add_output(std::string name, ValueId value) {
  is_sorted_ = false;
  ++edit(value).output_uses;
  note_place(NodeId::none, outputs_.size(), value);
  outputs_.push_back({std::move(name), value});
}

void Graph::set_type(ValueId id, Type type) {
  if (type == this->type(id)) return;
  is_inferred_ = false;
  edit(id).type = std::move(type);
}

void Graph::set_op(NodeId id, Op op) {
  note_edit();
  nodes_[index_of(id)].op = std::move(op);
}

void Graph::set_operand(NodeId id, size_t index, ValueId value) {
  note_edit();
  std::vector<ValueId>& operands = nodes_[index_of(id)].operands;
  if (index >= operands.size()) operands.resize(index + 1, ValueId::none);
  const ValueId old = std::exchange(operands[index], value);
  note_place(id, index, value);
  if (value != ValueId::none) edit(value).readers.insert(id);
  if (old == ValueId::none) return;
  drop_use(old, id);
  remove_if_unused(old);
}

void Graph::set_output(size_t index, ValueId value) {
  note_edit();
  const ValueId old = std::exchange(outputs_[index].value, value);
  note_place(NodeId::none, index, value);
  ++edit(value).output_uses;
  --edit(old).output_uses;
  remove_if_unused(old);
}

void Graph::bind_attribute_inputs(NodeId id) {
  Node& node = nodes_[index_of(id)];
  const auto is_ready = [&](const AttributeInput& dynamic) { return constant(dynamic.value) != nullptr; };
  if (std::ranges::none_of(node.attribute_inputs, is_ready)) return;
  note_edit();
  node.op = with_attribute_inputs(node, [&](ValueId value) { return constant(value); });
  for (const AttributeInput& dynamic : node.attribute_inputs) {
    if (is_ready(dynamic)) drop_use(dynamic.value, id);
  }
  std::erase_if(node.attribute_inputs, is_ready);
}

void Graph::replace(ValueId from, ValueId to) {
  if (from == to) return;
  is_sorted_ = false;
  if (type(from) != type(to)) is_inferred_ = false;
  Value& old = edit(from);
  Value& replacement = edit(to);
  if (replacement.name.empty()) replacement.name = old.name;
  for (NodeId previous = NodeId::none; const NodeId reader : std::exchange(old.readers, {})) {
    replacement.readers.insert(reader);
    if (std::exchange(previous, reader) == reader) continue;
    Node& node = nodes_[index_of(reader)];
    if (!node.attribute_inputs.empty() || node.op.signature().shape_from_values) is_inferred_ = false;
    redirect(reader, from, to);
    for (AttributeInput& dynamic : node.attribute_inputs) {
      if (dynamic.value == from) dynamic.value = to;
    }
  }
  if (old.output_uses != 0) {
    redirect(NodeId::none, from, to);
    replacement.output_uses += std::exchange(old.output_uses, 0);
  }
  remove_if_unused(from);
}

// Among the reader's operands, or among the outputs for `NodeId::none`.
void Graph::redirect(NodeId reader, ValueId from, ValueId to) {
  constexpr size_t most_searched = 64;
  const bool is_output = reader == NodeId::none;
  const size_t count = is_output ? outputs_.size() : (*this)[reader].operands.size();
  const auto at = [&](size_t place) -> ValueId& {
    return is_output ? outputs_[place].value : nodes_[index_of(reader)].operands[place];
  };
  if (count <= most_searched) {
    for (size_t place = 0; place < count; ++place) {
      if (at(place) == from) at(place) = to;
    }
    return;
  }
  std::multimap<ValueId, size_t>& places = places_[reader];
  if (places.empty()) {
    for (size_t place = 0; place < count; ++place) places.emplace(at(place), place);
  }
  while (auto entry = places.extract(from)) {
    if (at(entry.mapped()) != from) continue;
    entry.key() = at(entry.mapped()) = to;
    places.insert(std::move(entry));
  }
}

void Graph::note_place(NodeId reader, size_t place, ValueId value) {
  if (const auto found = places_.find(reader); found != places_.end()) found->second.emplace(value, place);
}

void Graph::release_if_unused(ValueId id) {
  if (id == ValueId::none || !(*this)[id].constant || (*this)[id].use_count() != 0) return;
  is_sorted_ = false;
  edit(id).constant = {};
}

void Graph::drop_use(ValueId value, NodeId reader) { edit(value).readers.erase(reader); }

void Graph::remove_if_unused(ValueId start) {
  const auto is_used = [&](ValueId value) { return (*this)[value].use_count() != 0; };
  for (std::vector pending = {start}; !pending.empty();) {
    const NodeId id = (*this)[pending.back()].producer;
    pending.pop_back();
    if (id == NodeId::none || !is_live(id)) continue;
    Node& node = nodes_[index_of(id)];
    if (std::any_of(node.results.rbegin(), node.results.rend(), is_used)) continue;
    for_each_read(node, [&](ValueId value) {
      drop_use(value, id);
      pending.push_back(value);
    });
    node.op = {};
  }
}

// Depth first with an explicit stack, so that a long chain cannot overflow the real one. Starting from each
// needed node in turn keeps the order of a graph that already has one.
std::vector<NodeId> Graph::needed_nodes_in_order() const {
  enum class Mark : uint8_t { unneeded, needed, open, placed };
  std::vector<Mark> marks(nodes_.size(), Mark::unneeded);
  std::vector<NodeId> stack;
  const auto need = [&](ValueId value) {
    const NodeId id = (*this)[value].producer;
    if (id != NodeId::none && std::exchange(marks[index_of(id)], Mark::needed) == Mark::unneeded)
      stack.push_back(id);
  };
  for (const Port& output : outputs_) need(output.value);
  while (!stack.empty()) {
    const Node& node = (*this)[stack.back()];
    assert(node.op);
    stack.pop_back();
    for_each_read(node, need);
  }

  std::vector<NodeId> order;
  const auto visit = [&](ValueId value) {
    const NodeId id = (*this)[value].producer;
    if (id == NodeId::none || marks[index_of(id)] == Mark::placed) return;
    if (marks[index_of(id)] == Mark::open) fail("{} depends on its own result", describe((*this)[id]));
    stack.push_back(id);
  };
  for (size_t start = 0; start < nodes_.size(); ++start) {
    if (marks[start] == Mark::needed) stack.push_back(static_cast<NodeId>(start));
    while (!stack.empty()) {
      const NodeId id = stack.back();
      Mark& mark = marks[index_of(id)];
      if (mark == Mark::needed) {
        mark = Mark::open;
        const auto first = std::ssize(stack);
        for_each_read((*this)[id], visit);
        std::reverse(stack.begin() + first, stack.end());
        continue;
      }
      if (std::exchange(mark, Mark::placed) == Mark::open) order.push_back(id);
      stack.pop_back();
    }
  }
  return order;
}

void Graph::prune_and_sort() {
  if (is_sorted_) return;
  const std::vector<NodeId> order = needed_nodes_in_order();
  Graph result;
  std::vector<ValueId> renamed(values_.size(), ValueId::none);
  const auto carry = [&](ValueId& id) {
    ValueId& known = renamed[index_of(id)];
    if (known == ValueId::none) {
      edit(id).readers = {};
      known = result.add_value(std::move(edit(id)));
    }
    id = known;
  };
  for (Port& input : inputs_) carry(input.value);
  for (const NodeId old : order) {
    const auto id = static_cast<NodeId>(result.nodes_.size());
    Node& node = result.nodes_.push_back(std::move(nodes_[index_of(old)]));
    for_each_read(node, [&](ValueId& value) {
      carry(value);
      result.edit(value).readers.insert(id);
    });
    for (ValueId& value : node.results) {
      carry(value);
      result.edit(value).producer = id;
    }
  }
  for (Port& output : outputs_) carry(output.value);
  values_ = std::move(result.values_);
  nodes_ = std::move(result.nodes_);
  places_.clear();
  is_sorted_ = true;
}

bool touches_empty_tensor(const Graph& graph, const Node& node) {
  const auto is_empty = [&](ValueId value) {
    return value != ValueId::none && graph.type(value).shape.is_empty();
  };
  return std::any_of(node.operands.begin(), node.operands.end(), is_empty) ||
         std::any_of(node.results.begin(), node.results.end(), is_empty);
}

}  // namespace rq
