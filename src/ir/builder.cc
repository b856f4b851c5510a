#include "ir/builder.h"

#include "ir/solver.h"

namespace rq {

ValueId Builder::add(Op op, std::vector<ValueId> operands, const Type& declared) {
  return add_late(std::move(op), std::move(operands), {}, declared);
}

ValueId Builder::add_late(Op op, std::vector<ValueId> operands, std::vector<LateAttribute> late,
                          const Type& declared) {
  // A list in braces would copy the type twice.
  return add_multi(std::move(op), std::move(operands), std::vector(1, declared), std::move(late)).front();
}

std::vector<ValueId> Builder::add_multi(Op op, std::vector<ValueId> operands,
                                        const std::vector<Type>& declared, std::vector<LateAttribute> late) {
  while (!operands.empty() && operands.back() == ValueId::none) operands.pop_back();
  std::erase_if(late, [](const LateAttribute& attribute) { return attribute.value == ValueId::none; });
  const bool was_solved = graph_.is_solved();
  const NodeId id = graph_.add_node(
      {.op = std::move(op), .operands = std::move(operands), .late = std::move(late), .origins = origins_},
      declared);
  infer_node(graph_, id);
  if (was_solved) graph_.mark_solved();  // The new node has no readers yet.
  return graph_[id].results;
}

}  // namespace rq
