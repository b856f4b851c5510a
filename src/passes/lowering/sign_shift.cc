// An operator that reads only differences from the zero point, or only copies and compares, gives the same
// result in the other sign once its clamp has moved too.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ir/builder.h"
#include "ir/sign.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/quant/lookup.h"
#include "ops/quant/quantize.h"
#include "passes/lowering/lowering.h"

namespace rq {
namespace {

/// A constant up to this size is shifted at once. A larger one is left to whoever folds constants.
constexpr int64_t largest_shifted_constant = 1 << 16;

/// The operands that change their sign with the node. None, if it cares about their sign.
std::vector<size_t> activations_of(const Graph& graph, const Node& node) {
  const auto is_bound = [](const AttributeInput& input) {
    return input.name == "min" || input.name == "max";
  };
  if (node.op.value_use() == ValueUse::computes ||
      (node.op.clamp() != nullptr && std::ranges::any_of(node.attribute_inputs, is_bound)))
    return {};
  // A table of embeddings stays in its file, and only the rows that are picked change their sign.
  const Value& first = graph[node.operands[0]];
  if (node.op.kind() == Kind::movement && first.constant &&
      first.type.element_count() > largest_shifted_constant)
    return {};

  std::vector<size_t> activations;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const ValueId operand = node.operands[i];
    if (operand == ValueId::none) continue;
    if (node.op.role(i) == Role::parameter) return {};
    const bool is_second_matrix = node.op.is<ops::MatMul>() && node.op.role(i) == Role::weights &&
                                  !(graph[operand].constant && graph.type(operand).shape.rank() == 2);
    if (node.op.role(i) != Role::data && !is_second_matrix) continue;
    if (graph.type(operand).quantization.size() > 1) return {};
    activations.push_back(i);
  }
  return activations;
}

bool reads_origin(const ops::AveragePool& pool) { return !pool.rescale; }
bool reads_origin(const ops::Resize& resize) {
  return !resize.rescale && resize.mode == ops::ResizeMode::linear_fixed;
}

class SignShift {
 public:
  SignShift(Graph& graph, DType to)
      : graph_(graph), to_(to), from_(to == DType::u8 ? DType::i8 : DType::u8) {}

  void visit(const Node& node) {
    const std::vector<size_t> activations = activations_of(graph_, node);
    const bool shifts_result = needs_shift(node.result());
    if (activations.empty() || (shifts_result && graph_.type(node.result()).quantization.size() > 1)) return;

    std::vector<ValueId> operands = node.operands;
    for (const size_t i : activations) operands[i] = shifted(operands[i]);
    if (!shifts_result && operands == node.operands) return;
    if (node.op.is<ops::Lookup>()) operands[1] = shifted(operands[1]);

    const std::vector<ValueId> old = node.results;
    std::vector<Type> declared(old.size());
    std::ranges::transform(old, declared.begin(), [&](ValueId result) { return shifted_type(result); });
    const std::vector<ValueId> results = Builder(graph_, node.origins)
                                             .add_multi(shifted_op(node.op, shifts_result),
                                                        std::move(operands), declared, node.attribute_inputs);
    for (size_t i = 0; i < old.size(); ++i) {
      if (graph_[old[i]].use_count() == 0) continue;
      graph_.set_name(results[i], graph_[old[i]].name);
      const ValueId back = needs_shift(old[i]) ? converted(results[i], graph_.type(old[i])) : results[i];
      graph_.replace(old[i], back);
      shifted_[back] = results[i];
    }
  }

 private:
  bool needs_shift(ValueId value) const { return graph_.type(value).dtype == from_; }
  Type shifted_type(ValueId value) const {
    return needs_shift(value) ? with_sign(graph_.type(value), to_) : graph_.type(value);
  }

  Op shifted_op(Op op, bool shifts_result) const {
    const int32_t offset = sign_offset(from_, to_);
    // A bound is made whole first, since the sum could lose a tiny fraction.
    if (shifts_result && op.clamp() != nullptr)
      op = op.with_clamp({std::ceil(op.clamp()->min) + offset, std::floor(op.clamp()->max) + offset});
    // An origin counts only where the result keeps its operand's encoding. Elsewhere it becomes 0, which
    // every type holds.
    const Op averaging = op.edited<ops::AveragePool, ops::Resize>(
        [&](auto& each) { each.origin = reads_origin(each) ? each.origin + offset : 0; });
    return averaging ? averaging : op;
  }

  ValueId shifted(ValueId value) {
    if (!needs_shift(value)) return value;
    const auto [entry, is_new] = shifted_.try_emplace(value);
    if (!is_new) return entry->second;
    const bool is_small =
        graph_[value].constant && graph_.type(value).element_count() <= largest_shifted_constant;
    return entry->second =
               is_small ? graph_.add_constant(with_sign(*graph_.constant(value), to_), graph_[value].name)
                        : converted(value, shifted_type(value));
  }

  ValueId converted(ValueId value, const Type& to) {
    return Builder(graph_).add(ops::Requantize{{Rounding::one_step, {Multiplier::exactly(1)}}}, {value}, to);
  }

  Graph& graph_;
  DType to_;
  DType from_;
  std::unordered_map<ValueId, ValueId> shifted_;
};

}  // namespace

void shift_activations(Graph& graph, DType to) {
  SignShift shift(graph, to);
  for (const NodeId id : graph.nodes()) {
    if (graph.is_live(id)) shift.visit(graph[id]);
  }
}

}  // namespace rq
