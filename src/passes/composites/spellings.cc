#include "passes/composites/spellings.h"

#include <cmath>
#include <numbers>

#include "ops/composer.h"
#include "ops/nn/matmul.h"
#include "ops/tensor/transpose.h"
#include "passes/composites/formulas.h"

namespace rq {
namespace {

Rule unary_spelling(std::string_view name, const Pattern& x, Pattern spelling, ops::UnaryFunction function) {
  return {.name = name,
          .pattern = std::move(spelling),
          .when = [x](const Match& match) { return formulas::constants_keep_rank(match, x); },
          .to =
              [x, function](const Match& match, Builder& builder) {
                return builder.add(ops::Unary{function}, {match[x]}, builder.type(match.root()));
              }};
}

}  // namespace

std::vector<Rule> spelling_rules() {
  using namespace formulas;
  using enum ops::UnaryFunction;
  constexpr float root_two = std::numbers::sqrt2_v<float>;
  const Pattern x = any_value();
  const Pattern half = number(0.5F);
  const Pattern scaled = either({over(x, number(root_two)), times(x, number(root_two / 2))});
  const Pattern gate = plus(unary(erf, scaled), number(1));
  const Pattern with_erf =
      either({times(times(x, gate), half), times(times(x, half), gate), times(x, times(gate, half))});

  const Pattern ramp = unary(hard_sigmoid, x).with<ops::Unary>([](const ops::Unary& op) {
    return op.alpha == 1.0F / 6 && op.beta == 0.5F;
  });
  return {unary_spelling("spell-gelu", x, with_erf, gelu),
          unary_spelling("spell-hard-swish", x, times(x, ramp), hard_swish)};
}

void spell_out_computed_clips(Graph& graph) {
  bool has_any = false;
  for (const NodeId id : graph.nodes()) {
    if (!graph.is_live(id) || !graph[id].op.is<ops::Clip>() || graph[id].attribute_inputs.empty()) continue;
    const Node node = graph[id];
    const Type& type = graph.type(node.operands[0]);
    // A dequantized constant is folded later.
    const auto is_fixed = [&](const AttributeInput& input) {
      const Node* source = graph.producer(input.value);
      return source != nullptr && std::ranges::all_of(source->reads(), [&](ValueId read) {
               return static_cast<bool>(graph[read].constant);
             });
    };
    if (type.quantization || type.dtype == DType::unknown ||
        std::ranges::all_of(node.attribute_inputs, is_fixed))
      continue;
    const bool may_be_nan = is_float(type.dtype);
    ops::Composer in(graph, node.origins);
    const auto bound = [&](std::string_view name, double fixed) {
      const auto input = std::ranges::find(node.attribute_inputs, name, &AttributeInput::name);
      if (input == node.attribute_inputs.end())
        return std::isinf(fixed) ? ValueId::none : in.like(node.operands[0], fixed);
      const ValueId given = input->value;
      if (!may_be_nan) return given;
      // A bound that is NaN is no bound.
      const ValueId is_number = in.binary(ops::BinaryFunction::equal, given, given);
      return in.where(is_number, given, in.like(given, name == "min" ? -HUGE_VAL : HUGE_VAL));
    };
    const ValueId low = bound("min", node.op.clamp()->min);
    graph.replace(node.result(), in.bounded(node.operands[0], low, bound("max", node.op.clamp()->max)));
    has_any = true;
  }
  if (has_any) graph.prune_and_sort();
}

std::vector<Rule> tied_weight_rules() {
  const Pattern x = any_value();
  const Pattern table = constant_value().where([](const Graph& graph, ValueId value) {
    const Value& held = graph[value];
    return is_float(held.type.dtype) && held.type.shape.rank() == 2 && held.readers.size() > 1;
  });
  const Pattern transposed = op<ops::Transpose>(table).with<ops::Transpose>(
      [](const ops::Transpose& op) { return op.order.empty() || op.order == Axes{1, 0}; });
  return {{.name = "keep-tied-weights",
           .pattern = op<ops::MatMul>(x, transposed).where(formulas::is_bare_matmul),
           .to = [=](const Match& match, Builder& builder) {
             return builder.add(ops::MatMul{.transposed_b = true}, {match[x], match[table]},
                                builder.type(match.root()));
           }}};
}

}  // namespace rq
