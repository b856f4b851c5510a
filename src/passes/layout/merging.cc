#include "passes/layout/merging.h"

#include <set>

#include "ir/rewrite.h"
#include "ir/subgraph.h"
#include "ir/type_inference.h"
#include "ops/nn/matmul.h"
#include "ops/quant/lookup.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/transpose.h"
#include "passes/layout/permutations.h"
#include "passes/lowering/lowering.h"

namespace rq::layout {
namespace {

using namespace ops;

/// Its elements can move without any scale having to follow.
bool has_movable_elements(const Graph& graph, ValueId value) {
  const Type& type = graph.type(value);
  return type.is_static() && type.quantization.size() <= 1 && type.element_count() > 0;
}

bool reorders(const Node& node) { return node.op.is<Transpose, StridedCopy>(); }

/// A value as one copy from another.
struct MergedMoves {
  ValueId source;
  StridedCopy copy;
};

/// `chain` has the values that lead to one, the last first.
std::optional<MergedMoves> as_one_copy(const Graph& graph, std::span<const ValueId> chain) {
  const ValueId source = graph.producer(chain.back())->operands[0];
  Graph moves;
  Extractor copier(graph, moves);
  copier.add_input(source, "x");
  for (size_t i = chain.size(); i-- > 0;) copier.add_node(*graph.producer(chain[i]));
  moves.add_output("y", copier.copy_of(chain.front()));
  moves.prune_and_sort();
  merge_moves(moves);

  const int64_t size = graph.type(source).element_count();
  StridedCopy copy{0, {size}, {1}};
  int copies = 0;
  for (const NodeId id : moves.nodes()) {
    if (moves[id].op.kind() == Kind::view) continue;
    const auto* only = moves[id].op.as<StridedCopy>();
    if (only == nullptr || ++copies > 1) return std::nullopt;
    copy = *only;
  }
  copy.shape = graph.type(chain.front()).extents();
  return MergedMoves{source, copy};
}

/// The longest run of moves up to `last` that starts with a reordering, is at least `fewest` long, and is one
/// copy that `can_copy` allows.
std::optional<MergedMoves> merged_moves(const Graph& graph, ValueId last, size_t fewest, CanCopy can_copy) {
  constexpr size_t most_moves = 12;
  std::vector<ValueId> chain;
  for (ValueId value = last; chain.size() < most_moves; value = graph.producer(value)->operands[0]) {
    const Node* node = graph.producer(value);
    if (node == nullptr || (node->op.kind() != Kind::movement && !is_reshape(graph, *node)) ||
        !can_move(graph, *node) || !has_movable_elements(graph, value) ||
        !has_movable_elements(graph, node->operands[0])) {
      break;
    }
    chain.push_back(value);
  }
  for (; chain.size() >= fewest; chain.pop_back()) {
    const std::optional<MergedMoves> merged =
        reorders(*graph.producer(chain.back())) ? as_one_copy(graph, chain) : std::nullopt;
    if (merged && can_copy(merged->copy, graph.type(merged->source).element_count())) return merged;
  }
  return std::nullopt;
}

Rule merge_reorderings(CanCopy can_copy) {
  return {
      "merge-reorderings", either({op<Transpose>(), op<StridedCopy>()}), {}, [=](const Match& m, Builder& b) {
        const std::optional<MergedMoves> merged = merged_moves(m.graph(), m.root(), 2, can_copy);
        return merged ? b.add(merged->copy, {merged->source}) : m.root();
      }};
}

bool maps_first_operand(const Graph& graph, const Node& node) {
  const NodeTypes types(graph, node);
  return node.op.axis_map(types).maps_first_operand(types);
}

// A change of scale between two reorderings would keep them from merging.
Rule reorder_before_rescaling(CanCopy can_copy) {
  const Pattern x = any_value().where(has_movable_elements);
  const Pattern rescaled = either({op<Requantize>(x), op<Lookup>(x)});
  const Pattern transposition = op<Transpose>(rescaled);
  return {
      "reorder-before-rescaling", transposition,
      [=](const Match& m) {
        return m.graph()[m[rescaled]].use_count() == 1 && maps_first_operand(m.graph(), m.node(rescaled)) &&
               merged_moves(m.graph(), m[x], 1, can_copy).has_value();
      },
      [=](const Match& m, Builder& b) {
        const Node& node = m.node(rescaled);
        std::vector<ValueId> operands = node.operands;
        operands[0] =
            Builder(b.graph(), m.node(transposition).origins).add(m.get<Transpose>(transposition), {m[x]});
        const ValueId result =
            Builder(b.graph(), node.origins).add(node.op, operands, m.type(rescaled).encoding());
        b.graph().set_name(result, m.graph()[m[rescaled]].name);
        return result;
      }};
}

/// If `copy` only reorders the elements within rows of `depth`, and in each alike: where each comes from.
std::optional<std::vector<int64_t>> places_within_rows(const StridedCopy& copy, int64_t depth) {
  std::vector<int64_t> places;
  bool holds = true;
  for_each_position(copy.counts, [&](const Extents& position, int64_t index) {
    const int64_t column = copy.offset + offset_of(position, copy.strides) - index / depth * depth;
    if (index < depth) places.push_back(column);
    holds = holds && column >= 0 && column < depth && places[static_cast<size_t>(index % depth)] == column;
  });
  return holds && std::set(places.begin(), places.end()).size() == places.size()
             ? std::optional(std::move(places))
             : std::nullopt;
}

// A dense layer behind a flattened image reads it in any order, once its weights are in that order.
ValueId fold_into_weights(const Match& m, Builder& b) {
  Graph& graph = b.graph();
  const Node& node = *graph.producer(m.root());
  const ValueId weights = weights_behind(graph, node.operands[1]);
  if (weights == ValueId::none || graph.type(weights).shape.rank() != 2) return m.root();
  const int depth_axis = node.op.as<MatMul>()->transposed_b ? 1 : 0;
  const Quantization& scales = graph.type(weights).quantization;
  if (scales.is_blocked() || (scales.is_per_axis() && scales.axis() == depth_axis)) return m.root();

  const std::optional<MergedMoves> before =
      merged_moves(graph, node.operands[0], 1, [](const StridedCopy&, int64_t) { return true; });
  if (!before) return m.root();
  const Extents rows = graph.type(node.operands[0]).extents();
  const bool keeps_size = b.type(before->source).element_count() == rows.product();
  const auto places = keeps_size ? places_within_rows(before->copy, rows.back()) : std::nullopt;
  if (!places) return m.root();

  std::vector<ValueId> operands = node.operands;
  operands[0] = Builder(graph, graph.producer(operands[0])->origins).add(Reshape{rows}, {before->source});
  operands[1] =
      graph.add_constant(scattered(*graph.constant(weights), depth_axis, *places), graph[weights].name);
  if (const Node* dequantize = graph.producer(node.operands[1]))
    operands[1] = Builder(graph, dequantize->origins).add(dequantize->op, {operands[1]});
  return b.add(node.op, operands, b.type(m.root()));
}

}  // namespace

void merge_transposes(Graph& graph, CanCopy can_copy) {
  const Rule merging[] = {merge_reorderings(can_copy), reorder_before_rescaling(can_copy)};
  apply_rules(graph, merging);
}

ValueId weights_behind(const Graph& graph, ValueId value) {
  const Node* producer = graph.producer(value);
  if (producer != nullptr && producer->op.is<ops::Dequantize>() && producer->operands.size() == 1)
    value = producer->operands[0];
  return graph[value].constant ? value : ValueId::none;
}

void fold_moves_into_weights(Graph& graph) {
  static const Rule rules[] = {{"moves-into-weights", op<MatMul>(), {}, fold_into_weights}};
  apply_rules(graph, rules);
}

}  // namespace rq::layout
