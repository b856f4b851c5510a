#include "passes/layout/transposes.h"

#include <algorithm>

#include "ir/builder.h"
#include "ops/nn/conv.h"
#include "ops/nn/pool.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/transpose.h"

namespace rq::layout {

Axes channels_last_order(int rank) {
  Axes order = Axes::iota(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Op in_layout(const Op& op, ops::Layout layout) {
  bool moves = false;
  const Op moved = op.edited<ops::Conv, ops::ConvTranspose, ops::MaxPool, ops::AveragePool>(
      [&](auto& each) { moves = std::exchange(each.layout, layout) != layout; });
  return moves ? moved : Op();
}

Axes Transposes::order_of(ValueId value) const {
  const Node* producer = graph_.producer(value);
  const auto* transpose = producer != nullptr ? producer->op.as<ops::Transpose>() : nullptr;
  if (transpose == nullptr || !producer->late.empty()) return {};
  const Type& type = graph_.type(value);
  return type.is_static() && !type.quantization.is_blocked() ? transpose->order_for(type.shape.rank())
                                                             : Axes();
}

size_t Transposes::laid_out_operands(const Node& node) {
  if (node.op.kind() == Kind::elementwise || node.op.is<ops::Concat>()) return node.operands.size();
  return node.op.is<ops::Conv, ops::ConvTranspose>() ? 2 : 1;
}

void Transposes::merge(const Node& transpose) {
  const Axes order = order_of(transpose.result());
  if (order.empty() || order_of(transpose.operands[0]).empty()) return;
  graph_.replace(transpose.result(), transposed(transpose.operands[0], order, transpose.origins));
}

void Transposes::rebuild(const Node& node, const Permuted& permuted, const Axes& order) {
  std::vector<ValueId> operands = node.operands;
  for (ValueId& operand : std::span(operands).first(laid_out_operands(node))) {
    const int missing = order.size() - graph_.type(operand).shape.rank();
    if (missing != 0 && graph_.type(operand).element_count() == 1) continue;
    if (missing != 0) operand = Builder(graph_).add(ops::Unsqueeze{Axes::iota(missing)}, {operand});
    operand = transposed(operand, inverse_permutation(order));
  }
  std::vector<Type> declared;
  for (const ValueId result : node.results) {
    Type type = graph_.type(result).encoding();
    if (type.quantization.is_per_axis())
      type.quantization =
          type.quantization.on_axis(static_cast<int>(permuted.order[type.quantization.axis()]));
    declared.push_back(std::move(type));
  }
  // Replacing the last of them removes the node.
  const std::vector<ValueId> old_results = node.results;
  const std::vector<ValueId> results =
      Builder(graph_, node.origins).add_multi(permuted.op, std::move(operands), declared);
  for (size_t i = 0; i < results.size(); ++i) replace(old_results[i], results[i], permuted.order);
}

void Transposes::replace(ValueId old, ValueId moved, const Axes& order) {
  if (graph_[old].use_count() == 0) return;
  graph_.set_name(moved, graph_[old].name);
  graph_.set_name(old, {});
  // The scale and the zero point of a `DynamicQuantize` have no layout.
  graph_.replace(old, graph_.type(moved).shape.rank() == order.size() ? transposed(moved, order) : moved);
}

ValueId Transposes::transposed(ValueId value, Axes order, const Origins& origins) {
  if (const Axes earlier = order_of(value); !earlier.empty()) {
    order = earlier.permuted(order);
    value = graph_.producer(value)->operands[0];
  }
  if (order == Axes::iota(order.size())) return value;
  auto [entry, is_new] = made_.try_emplace({value, std::vector(order.begin(), order.end())});
  if (is_new || !graph_.is_live(graph_[entry->second].producer))
    entry->second = Builder(graph_, origins).add(ops::Transpose{order}, {value});
  return entry->second;
}

}  // namespace rq::layout
