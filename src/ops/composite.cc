#include "ops/composite.h"

#include <algorithm>
#include <map>

#include "base/checked.h"
#include "ir/builder.h"
#include "ir/interpreter.h"
#include "ir/subgraph.h"
#include "ir/type_inference.h"

namespace rq::ops {

namespace {

Graph typed_for(Graph body, const Relation& relation) {
  for (size_t i = 0; i < relation.operand_count(); ++i) {
    if (relation.has(i)) body.refine(body.inputs()[i].value, relation.operand(i));
  }
  infer_types(body);
  return body;
}

/// Adds one path to `uses`: an operand's axes follow a node's result by `inner`, and that follows the
/// composite's by `outer`.
void chain(const std::vector<AxisUse>& inner, const std::vector<AxisUse>& outer, std::vector<AxisUse>& uses) {
  using enum AxisUse::Kind;
  const bool is_first = uses.empty();
  uses.resize(inner.size());
  for (size_t axis = 0; axis < inner.size(); ++axis) {
    AxisUse use =
        inner[axis].kind == same || inner[axis].kind == broadcast ? outer[inner[axis].axis] : AxisUse();
    if (inner[axis].kind == broadcast && use.kind == same) use.kind = broadcast;
    uses[axis] = is_first || use == uses[axis] ? use : AxisUse();
  }
}

}  // namespace

void Nested::infer_encoding(Relation& relation) const {
  require(body != nullptr, "expected a body");
  const std::vector<Port>& inputs = body->inputs();
  require(relation.operand_count() <= inputs.size(), "expected at most {}, as in the body, found {}",
          counted(inputs.size(), "operand"), relation.operand_count());
  require(relation.result_count() == body->outputs().size(), "expected {}, as in the body, found {}",
          counted(body->outputs().size(), "result"), relation.result_count());

  std::vector<const Type*> operands(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    require(relation.has(i) || (*body)[inputs[i].value].use_count() == 0, "operand {} is missing", i);
    if (relation.has(i)) operands[i] = &relation.operand(i);
  }
  const std::vector<Type> results = inferred_outputs(*body, operands);
  for (size_t i = 0; i < results.size(); ++i) relation.assign(results[i], i);
}

void Nested::evaluate(const Call& call) const {
  std::vector<Tensor> inputs;
  inputs.reserve(body->inputs().size());
  for (size_t i = 0; i < body->inputs().size(); ++i) {
    const ConstView& operand = call.operand(i);
    inputs.push_back(operand ? Tensor(operand.type(), Bytes({operand.data(), operand.byte_count()}, nullptr))
                             : Tensor::scalar(0.0F));
  }
  const std::vector<Tensor> outputs = interpret(*body, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    // The body may have shapes that depend on values, and then nothing has checked the declared ones yet.
    const View& result = call.result(i);
    unify(result.type(), outputs[i].type());
    result.copy(0, outputs[i].view(), 0, result.size());
  }
}

int64_t Nested::macs(const Relation& relation) const {
  const Graph typed = typed_for(*body, relation);
  int64_t total = 0;
  for (const NodeId id : typed.nodes()) total = checked_add(total, macs_of(typed, typed[id]));
  return total;
}

// The nodes' maps are chained from the result back to the operands. An axis follows the result's only if it
// does so on every path.
AxisMap Nested::axis_map(const Relation& relation) const {
  const Graph typed = typed_for(*body, relation);
  AxisMap map(relation);
  if (typed.outputs().size() != 1) return map;
  std::map<ValueId, std::vector<AxisUse>> uses;
  for (int axis = 0; axis < relation.result().shape.rank(); ++axis)
    uses[typed.outputs()[0].value].push_back(AxisUse::same(axis));
  std::vector<NodeId> nodes = typed.nodes();
  std::ranges::reverse(nodes);
  for (const NodeId id : nodes) {
    const Node& node = typed[id];
    if (node.results.size() != 1 || !is_static(typed, node)) return map;
    const AxisMap inner = node.op.axis_map(NodeTypes(typed, node));
    for (size_t i = 0; i < node.operands.size(); ++i)
      chain(inner[i], uses[node.result()], uses[node.operands[i]]);
  }
  for (size_t i = 0; i < relation.operand_count(); ++i) {
    if (const auto found = uses.find(typed.inputs()[i].value); found != uses.end()) map[i] = found->second;
  }
  return map;
}

std::vector<ValueId> Nested::expand(const Node& node, Builder& builder) const {
  Extractor copier(*body, builder.graph());
  for (size_t i = 0; i < node.operands.size(); ++i) copier.bind(body->inputs()[i].value, node.operands[i]);
  // Its nodes keep their own origins.
  for (const NodeId id : body->nodes()) {
    copier.add_node((*body)[id]);
    infer_node(builder.graph(), builder.graph()[copier.copy_of((*body)[id].result())].producer);
  }
  std::vector<ValueId> results;
  for (const Port& output : body->outputs()) {
    results.push_back(copier.copy_of(output.value));
    builder.graph().set_name(results.back(), {});
  }
  return results;
}

}  // namespace rq::ops
