// A selection runs on the stored integers, and whatever was done to its operands is done to its results.
// Every rule here is exact, but for the largest or smallest of no values, which has no stored form.

#include "ir/interpreter.h"
#include "ir/type_inference.h"
#include "ops/tensor/transpose.h"
#include "passes/qdq/float_reasons.h"
#include "passes/qdq/group.h"
#include "passes/qdq/rules.h"
#include "passes/qdq/selection.h"

namespace rq::qdq {
namespace {

/// The quantized value that a `Reinterpret` made plain, or `none`.
ValueId integers_stripped_to(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  const bool strips = node != nullptr && node->op.is<ops::Reinterpret>() && !graph.type(value).quantization;
  return strips ? node->operands[0] : ValueId::none;
}

/// The encoding that the values of a selection share behind `source`, if the selection can work in it.
std::optional<Type> common_encoding(Graph& graph, const Node& node, const Selection& selection,
                                    FunctionRef<ValueId(ValueId)> source) {
  std::optional<Type> common;
  for (size_t i = selection.first; i < selection.last; ++i) {
    const ValueId integers = source(node.operands[i]);
    if (integers == ValueId::none) return std::nullopt;
    const Type& type = graph.type(integers);
    if (!type.quantization.is_per_tensor() || (selection.compares && !is_activation(type)))
      return decline(graph, node.result(), FloatReason::wide_tensor);
    if (selection.compares && !keeps_order(type))
      return decline(graph, node.result(), FloatReason::reversed_order);
    if (common && *common != type.encoding()) {
      // A float result could still be quantized, and each operand requantized to match.
      return decline(graph, node.result(),
                     is_float(graph.type(node.result()).dtype) ? FloatReason::float_result
                                                               : FloatReason::unequal_scales);
    }
    common = type.encoding();
  }
  return common;
}

/// Weights and biases have to be constants by the time their product's QDQ group is formed.
ValueId folded_if_constant(Graph& graph, ValueId value) {
  const Node& node = *graph.producer(value);
  const auto is_constant = [&](ValueId operand) { return static_cast<bool>(graph[operand].constant); };
  const std::vector<ValueId> reads = node.reads();
  if (node.results.size() != 1 || !std::all_of(reads.begin(), reads.end(), is_constant) ||
      !is_static(graph, node)) {
    return value;
  }
  const ValueId constant = graph.add_constant(evaluate_node(graph, node).front());
  graph.replace(value, constant);
  return constant;
}

/// Repeats the root's node on `operands`, and puts `finisher`'s operator after each quantized result.
ValueId select_on_integers(Graph& graph, ValueId root, std::vector<ValueId> operands, const Node& finisher) {
  const Node& node = *graph.producer(root);
  std::vector<Type> declared;
  declared.reserve(node.results.size());
  for (const ValueId result : node.results) declared.push_back({.shape = graph.type(result).shape});
  const std::vector<ValueId> results =
      Builder(graph, node.origins).add_multi(node.op, std::move(operands), declared, node.attribute_inputs);

  // All are built before any is replaced, since replacing removes what it leaves unused.
  std::vector<std::pair<ValueId, ValueId>> replacements;
  Builder finish(graph, finisher.origins);
  for (size_t i = 0; i < results.size(); ++i) {
    if (graph[node.results[i]].use_count() == 0) continue;
    const ValueId selected = folded_if_constant(graph, results[i]);
    replacements.emplace_back(
        node.results[i], graph.type(selected).quantization ? finish.add(finisher.op, {selected}) : selected);
  }
  ValueId for_root = root;
  for (const auto& [from, to] : replacements) {
    if (from == root) {
      for_root = to;
    } else {
      graph.replace(from, to);
    }
  }
  return for_root;
}

/// A value whose node selects, and whose first value operand has something behind `source`.
Pattern selection_after(ValueId (*source)(const Graph&, ValueId)) {
  return any_value().where([source](const Graph& graph, ValueId value) {
    const Node& node = *graph.producer(value);
    const std::optional<Selection> selection = selection_of(node);
    return selection && source(graph, node.operands[selection->first]) != ValueId::none;
  });
}

ValueId sink_dequantize(const Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  const Node& node = *graph.producer(match.root());
  const Selection selection = *selection_of(node);
  const auto source = [&](ValueId value) { return quantized_source(graph, value); };
  const ValueId first = source(node.operands[selection.first]);
  if (selection.compares && graph.type(first).shape.is_empty()) return match.root();
  const bool moves_axis =
      node.op.is<ops::Transpose>() && graph[first].constant && graph.type(first).quantization.is_per_axis();
  if (!moves_axis && !common_encoding(graph, node, selection, source)) return match.root();

  std::vector<ValueId> operands = node.operands;
  for (size_t i = selection.first; i < selection.last; ++i) operands[i] = source(operands[i]);
  return select_on_integers(graph, match.root(), std::move(operands),
                            *graph.producer(node.operands[selection.first]));
}

ValueId carry_quantization(const Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  const Node& node = *graph.producer(match.root());
  const Selection selection = *selection_of(node);
  const ValueId first = integers_stripped_to(graph, node.operands[selection.first]);
  const auto source = [&](ValueId value) {
    return graph[value].constant && !graph.type(value).quantization ? first
                                                                    : integers_stripped_to(graph, value);
  };
  const std::optional<Type> encoding = common_encoding(graph, node, selection, source);
  // Plain integers are padded with 0, and quantized ones with their zero point.
  if (!encoding || (pads_with_default(node) && encoding->quantization.zero_point() != 0)) return match.root();

  std::vector<ValueId> operands = node.operands;
  for (size_t i = selection.first; i < selection.last; ++i) {
    operands[i] = reinterpreted(builder, operands[i], encoding->quantization);
  }
  return select_on_integers(graph, match.root(), std::move(operands),
                            *graph.producer(node.operands[selection.first]));
}

/// The per-axis quantization of `type` once its elements are regrouped as `to`. Empty if the scales would
/// then vary along more than one axis.
Quantization regrouped(const Type& type, const Extents& to) {
  const Quantization& pairs = type.quantization;
  const int64_t run = strides_of(type.extents())[pairs.axis()];
  const Extents strides = strides_of(to);
  for (int axis = 0; axis < to.size(); ++axis) {
    if (run % strides[axis] != 0 || strides[axis] * to[axis] % (run * pairs.size()) != 0) continue;
    std::vector<float> scales;
    std::vector<int32_t> zero_points;
    for (int64_t position = 0; position < to[axis]; ++position) {
      const int64_t pair = position * strides[axis] / run % pairs.size();
      scales.push_back(pairs.scale(pair));
      zero_points.push_back(pairs.zero_point(pair));
    }
    return Quantization::per_axis(std::move(scales), std::move(zero_points), axis);
  }
  return {};
}

ValueId reshape_weights(const Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  const Node& view = *graph.producer(match.root());
  if (view.op.kind() != Kind::view || !view.attribute_inputs.empty()) return match.root();
  const Value& weights = graph[quantized_source(graph, view.operands[0])];
  const Type& result = graph.type(match.root());
  if (!weights.constant || !weights.type.quantization.is_per_axis() || !result.is_static() ||
      result.element_count() == 0) {
    return match.root();
  }
  const Quantization quantization = regrouped(weights.type, result.extents());
  if (!quantization) return match.root();
  const Node& dequantize = *graph.producer(view.operands[0]);
  const Constant reshaped = weights.constant.retyped({weights.type.dtype, result.shape, quantization});
  return Builder(graph, dequantize.origins).add(dequantize.op, {graph.add_constant(reshaped, weights.name)});
}

bool picks_from_constant(const Graph& graph, const Node& node) {
  return node.op.kind() == Kind::movement && graph[node.operands[0]].constant;
}

/// An embedding table is dequantized only after its rows are picked, but the quantization is the table's.
ValueId quantize_table(const Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  const Type& result = graph.type(match.root());
  if (!result.quantization.is_per_tensor()) return match.root();
  const Node& pick = *graph.producer(graph.producer(match.root())->operands[0]);
  std::vector<ValueId> operands = pick.operands;
  operands[0] = reinterpreted(builder, operands[0], result.quantization);
  return Builder(graph, pick.origins)
      .add_dynamic(pick.op, std::move(operands), pick.attribute_inputs, result);
}

}  // namespace

std::vector<Rule> carrying_rules() {
  return {{.name = "carry-quantization",
           .pattern = selection_after(integers_stripped_to),
           .to = carry_quantization},
          {.name = "quantize-table",
           .pattern = op<ops::Reinterpret>(sole_result(picks_from_constant)),
           .to = quantize_table}};
}

std::vector<Rule> sinking_rules() {
  return {{.name = "sink-dequantize", .pattern = selection_after(quantized_source), .to = sink_dequantize},
          {.name = "reshape-weights", .pattern = selection_after(quantized_source), .to = reshape_weights}};
}

}  // namespace rq::qdq
