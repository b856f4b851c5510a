#include "ir/builder.h"

#include "ir/solver.h"

namespace rq {

ValueId Builder::add(Op op, std::vector<ValueId> operands, const Type& declared) {
  return add_late(std::move(op), std::move(operands), {}, declared);
}

ValueId Builder::add_late(Op op, std::vector<ValueId> operands, std::vector<LateAttribute> late,
                          const Type& declared) {
  return add_multi(std::move(op), std::move(operands), {declared}, std::move(late)).front();
}

std::vector<ValueId> Builder::add_multi(Op op, std::vector<ValueId> operands,
                                        const std::vector<Type>& declared, std::vector<LateAttribute> late) {
  while (!operands.empty() && operands.back() == ValueId::none) operands.pop_back();
  std::erase_if(late, [](const LateAttribute& attribute) { return attribute.value == ValueId::none; });
  const NodeId id = graph_.add_node(
      {.op = std::move(op), .operands = std::move(operands), .late = std::move(late), .origins = origins_},
      declared);
  infer_node(graph_, id);
  return graph_[id].results;
}

}  // namespace rq
