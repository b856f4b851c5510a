#include "ops/composite.h"

#include "base/checked.h"
#include "ir/interpreter.h"
#include "ir/solver.h"

namespace rq::ops {

void Composite::infer_encoding(Relation& relation) const {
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

void Composite::evaluate(const Call& call) const {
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

int64_t Composite::macs(const Relation& relation) const {
  Graph typed = *body;
  for (size_t i = 0; i < relation.operand_count(); ++i) {
    if (relation.has(i)) typed.refine(typed.inputs()[i].value, relation.operand(i));
  }
  infer_types(typed);
  int64_t total = 0;
  for (const NodeId id : typed.nodes()) total = checked_add(total, macs_of(typed, typed[id]));
  return total;
}

}  // namespace rq::ops
