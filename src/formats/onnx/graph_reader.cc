#include "formats/onnx/graph_reader.h"

#include <algorithm>
#include <queue>

namespace rq::onnx {
namespace {

template <class Visit>
void for_each_name_read(const NodeMessage& node, const Visit& visit) {
  for (const std::string_view name : node.inputs) {
    if (!name.empty()) visit(name);
  }
  std::ranges::for_each(node.captures, visit);
}

/// Every node that one of the file's becomes has a copy of its name, and so has every call of a function.
std::string shortened_name(const std::string& prefix, std::string_view name) {
  constexpr size_t longest_name = 1024;
  return (prefix + std::string(name.substr(0, longest_name))).substr(0, longest_name);
}

const AttributeMessage* attribute_named(const std::vector<AttributeMessage>& attributes,
                                        std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &AttributeMessage::name);
  return found == attributes.end() ? nullptr : &*found;
}

}  // namespace

ModelReading::ModelReading(const ModelMessage& model, TensorData data) : tensors(std::move(data)) {
  for (const FunctionMessage& function : model.functions)
    functions[{function.domain, function.body.name, function.overload}] = &function;
}

GraphReader::GraphReader(ModelReading& model, const GraphMessage& graph, Setting setting)
    : model_(model), message_(graph), setting_(std::move(setting)) {
  model.nodes_read += std::ssize(graph.nodes) + std::ssize(graph.initializers) + std::ssize(graph.inputs) +
                      std::ssize(graph.outputs);
  // Copying a long list of inputs costs as much as a node for every few of them.
  for (const NodeMessage& node : graph.nodes)
    model.nodes_read += (std::ssize(node.inputs) + std::ssize(node.outputs)) / 16;
  if (setting_.depth > 0)
    limits::check(Limit::nodes, model.nodes_read, "the model, with its functions inlined,");
  names_.reserve(graph.nodes.size() + graph.initializers.size());
  for (const TensorMessage& tensor : graph.initializers) names_[tensor.name].initializer = &tensor;
  for (const PortMessage& output : graph.outputs) names_[output.name].is_output = true;
  for (const PortMessage& input : graph.inputs)
    require(!std::exchange(names_[input.name].is_input, true), "two inputs are named {}", quote(input.name));
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const NodeMessage& node = graph.nodes[index];
    for_each_name_read(node, [&](std::string_view name) { names_[name].readers.push_back(index); });
    for (const std::string_view name : node.outputs) {
      if (name.empty()) continue;
      if (names_[name].is_defined())
        fail("{}: its output {} is already defined", place_of(node), quote(name));
      names_[name].producer = index;
    }
  }
}

void GraphReader::read_model(ModelReading& model, const GraphMessage& graph, int64_t opset) {
  GraphReader reader(model, graph, {opset});
  for (const PortMessage& input : graph.inputs) reader.read_input(input);
  reader.read_nodes();
  for (const PortMessage& output : graph.outputs) reader.read_output(output);
}

std::vector<ValueId> GraphReader::read_subgraph(const GraphMessage& graph, std::span<const ValueId> inputs) {
  require(inputs.size() == graph.inputs.size(), "expected a subgraph with {}, found {}",
          counted(inputs.size(), "input"), graph.inputs.size());
  Setting setting = setting_;
  setting.outer = this;
  return read_nested(graph, std::move(setting), inputs);
}

std::vector<ValueId> GraphReader::read_nested(const GraphMessage& graph, Setting setting,
                                              std::span<const ValueId> inputs) {
  setting.depth = setting_.depth + 1;
  limits::check(Limit::nesting, setting.depth, "a subgraph or function");
  GraphReader inner(model_, graph, std::move(setting));
  for (size_t i = 0; i < inputs.size(); ++i) {
    inner.names_[graph.inputs[i].name].value = inputs[i];
    inner.names_[graph.inputs[i].name].tainted = is_tainted_;
  }
  inner.read_nodes();
  std::vector<ValueId> outputs;
  for (const PortMessage& output : graph.outputs) {
    const Named* named = inner.find(output.name);
    require(named != nullptr, "nothing defines the output {}", quote(output.name));
    is_tainted_ |= named->tainted;
    outputs.push_back(inner.value_of(output.name));
  }
  return outputs;
}

GraphReader::Named* GraphReader::find(std::string_view name) {
  const auto found = names_.find(name);
  if (found != names_.end() && found->second.is_defined()) return &found->second;
  return setting_.outer != nullptr ? setting_.outer->find(name) : nullptr;
}

// An initializer becomes a constant when it is first read.
ValueId GraphReader::value_of(std::string_view name) {
  Named& named = *find(name);
  if (named.value == ValueId::none && named.initializer != nullptr)
    named.value = model_.graph.add_constant(model_.tensors.constant(*named.initializer), value_name(name));
  return named.value;
}

// The file's order, as far as producers come before their readers in it.
std::vector<size_t> GraphReader::nodes_in_order() {
  const std::vector<NodeMessage>& nodes = message_.nodes;
  std::vector<size_t> waiting(nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for_each_name_read(nodes[index], [&](std::string_view name) {
      if (find(name) == nullptr)
        fail("{}: nothing defines its input {}", place_of(nodes[index]), quote(name));
      if (names_[name].producer) ++waiting[index];
    });
    if (waiting[index] == 0) ready.push(index);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const std::string_view name : nodes[order.back()].outputs) {
      for (const size_t reader : names_[name].readers) {
        if (--waiting[reader] == 0) ready.push(reader);
      }
    }
  }
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (waiting[index] != 0) fail("{}: it depends on a cycle of nodes", place_of(nodes[index]));
  }
  return order;
}

void GraphReader::taint(std::string_view name) {
  names_[name].value = model_.graph.add_input(std::string(name), {});
  names_[name].tainted = true;
}

// An input that has an initializer is a weight, which old exporters list among the inputs.
void GraphReader::read_input(const PortMessage& input) {
  if (names_[input.name].initializer != nullptr) return;
  try {
    NodeReader::unsupported_if(!input.other_kind.empty(), input.other_kind);
    const Type type{dtype_for(input.data_type), input.shape};
    in_context(
        [&] { return "input " + quote(input.name); },
        [&] { names_[input.name].value = model_.graph.add_input(std::string(input.name), validated(type)); });
  } catch (const Unsupported& refusal) {
    model_.unsupported.add({std::string(input.name), "input"}, refusal.diagnostic.reason);
    taint(input.name);
  }
}

void GraphReader::read_output(const PortMessage& output) {
  require(names_[output.name].is_defined(), "nothing defines the output {}", quote(output.name));
  try {
    const ValueId value = value_of(output.name);
    NodeReader::unsupported_if(value == ValueId::none, "optional");
    NodeReader::unsupported_if(model_.sequences.contains(value), "sequence");
    model_.graph.add_output(std::string(output.name), value);
  } catch (const Unsupported& refusal) {
    model_.unsupported.add({std::string(output.name), "output"}, refusal.diagnostic.reason);
  }
}

void GraphReader::read_nodes() {
  for (const size_t index : nodes_in_order()) read_node(message_.nodes[index]);
}

void GraphReader::read_node(const NodeMessage& node) {
  is_tainted_ = false;
  for_each_name_read(node, [&](std::string_view name) { is_tainted_ |= find(name)->tainted; });
  try {
    const Outputs values =
        setting_.call != nullptr ? translate(with_attributes_of_call(node)) : translate(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty() || !names_[node.outputs[i]].is_used()) continue;
      if (i >= values.size()) unsupported("output {}", i);
      if (values[i] != ValueId::none && model_.graph[values[i]].name.empty())
        model_.graph.set_name(values[i], value_name(node.outputs[i]));
      names_[node.outputs[i]].value = values[i];
      names_[node.outputs[i]].tainted = is_tainted_;
    }
    return;
  } catch (const Unsupported& refusal) {
    model_.unsupported.add(origin_of(node), refusal.diagnostic.reason);
  } catch (const Error& error) {
    if (!is_tainted_) fail_in_node(origin_of(node), error);
  }
  for (const std::string_view name : node.outputs) {
    if (!name.empty()) taint(name);
  }
}

// An attribute that neither the call nor the function's defaults give is left out.
NodeMessage GraphReader::with_attributes_of_call(NodeMessage node) const {
  for (AttributeMessage& attribute : std::exchange(node.attributes, {})) {
    const AttributeMessage* value = attribute.reference.empty()
                                        ? &attribute
                                        : attribute_named(setting_.call->attributes, attribute.reference);
    if (value == nullptr) value = attribute_named(setting_.function->defaults, attribute.reference);
    if (value == nullptr) continue;
    NodeReader::unsupported_if(value != &attribute && value->graph, "a graph as the attribute of a function");
    node.attributes.emplace_back(*value).name = attribute.name;
  }
  return node;
}

Outputs GraphReader::translate(const NodeMessage& node) {
  const Translator* translator = find_translator(node.domain, node.op_type);
  const auto function = model_.functions.find({node.domain, node.op_type, node.overload});
  if (translator == nullptr && function == model_.functions.end()) unsupported("");
  NodeReader::Surroundings surroundings{
      .opset = setting_.opset, .after_unsupported = is_tainted_, .graph = this};
  for (const std::string_view name : node.inputs)
    surroundings.inputs.push_back(name.empty() ? ValueId::none : value_of(name));
  if (function != model_.functions.end())
    return call(node, *function->second, std::move(surroundings.inputs));

  require(setting_.opset > 0 || !node.domain.empty(), "the model names no opset for the standard operators");
  for (size_t i = 0; i < node.inputs.size() && !translator->takes_sequences; ++i)
    require(!model_.sequences.contains(surroundings.inputs[i]),
            "expected a tensor for input {}, found a sequence", i);
  for (const std::string_view name : node.outputs)
    surroundings.outputs_used.push_back(!name.empty() && names_[name].is_used());
  NodeReader reader(model_.graph, origin_of(node), node, std::move(surroundings), model_.tensors);
  Outputs values = translator->translate(reader);
  reader.finish();
  // Only an operator that takes sequences may give `none`, which there means an empty optional.
  for (size_t i = 0; i < values.size() && !translator->takes_sequences; ++i) {
    if (values[i] == ValueId::none && reader.wants_output(i)) unsupported("output {}", i);
  }
  return values;
}

Outputs GraphReader::call(const NodeMessage& node, const FunctionMessage& function,
                          std::vector<ValueId> inputs) {
  require(inputs.size() <= function.body.inputs.size(), "expected at most {}, as the function has, found {}",
          counted(function.body.inputs.size(), "input"), inputs.size());
  return read_nested(function.body,
                     {.opset = function.opsets.standard > 0 ? function.opsets.standard : setting_.opset,
                      .call = &node,
                      .function = &function,
                      .prefix = origin_of(node).name + "/"},
                     inputs);
}

std::string GraphReader::value_name(std::string_view name) const {
  return setting_.depth == 0 ? std::string(name) : shortened_name(setting_.prefix, name);
}

// Many exporters leave nodes unnamed; their first output then identifies them.
Origin GraphReader::origin_of(const NodeMessage& node) const {
  const std::string_view name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
  const bool obvious = node.domain.empty() || find_translator(node.domain, node.op_type) != nullptr;
  return {shortened_name(setting_.prefix, name),
          obvious ? std::string(node.op_type) : rq::format("{}.{}", node.domain, node.op_type)};
}

std::string GraphReader::place_of(const NodeMessage& node) const {
  return describe({.op = {}, .origins = {origin_of(node)}});
}

}  // namespace rq::onnx
