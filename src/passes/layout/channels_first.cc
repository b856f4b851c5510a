// One walk, producers first. A node that is made channels-first leaves a transpose back behind it. A later
// node that can work on the operand of such a transpose does so and leaves its own, so that transposes sink
// until they cancel, vanish into weights or reach an output.
#include "passes/layout/channels_first.h"

#include <map>

#include "ir/builder.h"
#include "ops/math/binary.h"
#include "ops/math/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/transpose.h"
#include "passes/fold_constants.h"
#include "passes/layout/permutations.h"
#include "passes/lowering/editing.h"

namespace rq {
namespace {

using namespace ops;
using layout::Permuted;

/// The channels-first form of a channels-last convolution or pool. Otherwise empty.
Op channels_first_form(const Op& op) {
  bool moves = false;
  const Op moved = op.edited<Conv, ConvTranspose, MaxPool, AveragePool>([&](auto& each) {
    moves = std::exchange(each.layout, Layout::channels_first) != Layout::channels_first;
  });
  return moves ? moved : Op();
}

bool can_move(const Graph& graph, const Node& node) {
  const auto is_plain_enough = [&](ValueId value) {
    const Type& type = graph.type(value);
    return type.is_static() && type.element_count() > 0 && !type.quantization.is_blocked();
  };
  const std::vector<ValueId> reads = node.reads();
  return !node.operands.empty() && node.late.empty() &&
         std::all_of(reads.begin(), reads.end(), is_plain_enough) &&
         std::all_of(node.results.begin(), node.results.end(), is_plain_enough);
}

bool is_reshape(const Graph& graph, const Node& node) {
  return node.op.kind() == Kind::view && !node.op.is<Reinterpret>() && can_move(graph, node) &&
         graph.type(node.result()).quantization.size() <= 1;
}

/// A transpose that moves only axes of extent 1 becomes a reshape, and reshapes in a row become one.
void simplify_reshapes(Graph& graph) {
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if (!graph.is_live(id) || !can_move(graph, node) || graph.type(node.result()).quantization.size() > 1)
      continue;
    ValueId source = node.operands[0];
    const Extents shape = graph.type(node.result()).extents();
    const auto* transpose = node.op.as<Transpose>();
    const bool is_idle =
        transpose != nullptr && !layout::moves_data(shape, transpose->order_for(shape.size()));
    if (!is_idle && !is_reshape(graph, node)) continue;
    const Node* earlier = graph.producer(source);
    // A tensor with a name is one that the user may look for.
    const bool merges = earlier != nullptr && is_reshape(graph, *earlier) && graph[source].name.empty();
    if (merges) source = earlier->operands[0];
    if (!is_idle && !merges) continue;
    const bool is_same = graph.type(source).extents() == shape && graph[node.result()].name.empty();
    graph.replace(node.result(),
                  is_same ? source : Builder(graph, node.origins).add(Reshape{shape}, {source}));
  }
}

class TransposeWalk {
 public:
  explicit TransposeWalk(Graph& graph) : graph_(graph) {}

  void visit(const Node& node) {
    if (!can_move(graph_, node)) return;
    if (const Op windowed = channels_first_form(node.op)) {
      Axes order = Axes::iota(rank_of(node.result()));
      std::rotate(order.begin() + 1, order.begin() + 2, order.end());
      rebuild(node, {windowed, order}, order, windowed.is<Conv, ConvTranspose>() ? 2 : 1);
    } else if (const auto* transpose = node.op.as<Transpose>()) {
      if (transposition_of(node.operands[0]).empty()) return;
      const Axes order = transpose->order_for(rank_of(node.result()));
      graph_.replace(node.result(), transposed(node.operands[0], order, node.origins));
    } else if (is_reshape(graph_, node)) {
      sink_through_reshape(node);
    } else if (node.op.is<MatMul>()) {
      fold_into_weights(node);
    } else if (node.op.is<GatherNd>()) {
      gather_from_base(node);
    } else {
      sink(node);
    }
  }

 private:
  int rank_of(ValueId value) const { return graph_.type(value).shape.rank(); }
  Extents extents_of(ValueId value) const { return graph_.type(value).extents(); }
  ValueId operand_of(ValueId value) const { return graph_.producer(value)->operands[0]; }

  /// Empty unless the value is the result of a transpose.
  Axes transposition_of(ValueId value) const {
    const Node* producer = graph_.producer(value);
    const auto* transpose = producer != nullptr ? producer->op.as<Transpose>() : nullptr;
    return transpose != nullptr && can_move(graph_, *producer) ? transpose->order_for(rank_of(value))
                                                               : Axes();
  }

  /// The constant itself, or the one that the value is dequantized from. Otherwise `none`.
  ValueId weights_behind(ValueId value) const {
    const Node* producer = graph_.producer(value);
    if (producer != nullptr && producer->op.is<Dequantize>() && producer->operands.size() == 1 &&
        can_move(graph_, *producer)) {
      value = producer->operands[0];
    }
    return graph_[value].constant ? value : ValueId::none;
  }

  /// What `value` would be if the weights behind it were `weights`.
  ValueId with_weights(ValueId value, ValueId weights) {
    const Node* dequantize = graph_.producer(value);
    return dequantize == nullptr ? weights
                                 : Builder(graph_, dequantize->origins).add(dequantize->op, {weights});
  }

  /// Merges with a transpose before it, and with an equal one made earlier.
  ValueId transposed(ValueId value, Axes order, const Origins& origins = {}) {
    if (const Axes earlier = transposition_of(value); !earlier.empty()) {
      order = earlier.permuted(order);
      value = operand_of(value);
    }
    if (order == Axes::iota(order.size())) return value;
    auto [entry, is_new] = made_.try_emplace({value, std::vector(order.begin(), order.end())});
    if (is_new || !graph_.is_live(graph_[entry->second].producer)) {
      const ValueId weights = weights_behind(value);
      entry->second = weights == ValueId::none
                          ? Builder(graph_, origins).add(Transpose{order}, {value})
                          : with_weights(value, Builder(graph_).add(Transpose{order}, {weights}));
    }
    return entry->second;
  }

  /// The new value takes the name, and its transpose the readers.
  void replace(ValueId old, ValueId moved, const Axes& order) {
    if (graph_[old].use_count() == 0) return;
    graph_.set_name(moved, graph_[old].name);
    graph_.set_name(old, {});
    graph_.replace(old, transposed(moved, order));
  }

  /// Repeats the node on what its first `count` operands would be transposes of, by `order`.
  void rebuild(const Node& node, const Permuted& permuted, const Axes& order, size_t count) {
    std::vector<ValueId> operands = node.operands;
    for (size_t i = 0; i < count; ++i) {
      const int missing = order.size() - rank_of(operands[i]);
      if (missing != 0 && graph_.type(operands[i]).element_count() == 1) continue;
      if (missing != 0) operands[i] = Builder(graph_).add(Unsqueeze{Axes::iota(missing)}, {operands[i]});
      operands[i] = transposed(operands[i], inverse_permutation(order));
    }
    std::vector<Type> declared;
    for (const ValueId result : node.results) {
      Type type = graph_.type(result).encoding();
      if (type.quantization.is_per_axis())
        type.quantization =
            type.quantization.on_axis(static_cast<int>(permuted.order[type.quantization.axis()]));
      declared.push_back(std::move(type));
    }
    const std::vector<ValueId> old_results = node.results;
    const std::vector<ValueId> results =
        Builder(graph_, node.origins).add_multi(permuted.op, operands, declared);
    for (size_t i = 0; i < results.size(); ++i) replace(old_results[i], results[i], permuted.order);
  }

  /// The order of the transpose to sink. One that moves no data must not make the other operands move theirs.
  Axes leading_order(const Node& node, size_t count) const {
    Axes idle;
    for (size_t i = 0; i < count; ++i) {
      const Axes order = transposition_of(node.operands[i]);
      if (order.empty() || (count > 1 && order.size() != rank_of(node.result()))) continue;
      if (count == 1 || layout::moves_data(extents_of(node.operands[i]), order)) return order;
      if (!layout::moves_data(extents_of(node.result()), order)) idle = order;
    }
    return idle;
  }

  void sink(const Node& node) {
    const bool is_elementwise = node.op.kind() == Kind::elementwise;
    const size_t count = is_elementwise || node.op.is<Concat>() ? node.operands.size() : 1;
    const Axes order = leading_order(node, count);
    if (order.empty()) return;
    for (size_t i = 0; i < count; ++i) {
      // Such an operand could not be given the missing axes.
      if (rank_of(node.operands[i]) != order.size() && graph_.type(node.operands[i]).quantization.size() > 1)
        return;
    }
    const bool maps =
        is_elementwise || (node.results.size() == 1 && lowering::maps_first_operand(graph_, node));
    const Permuted permuted = maps ? Permuted{node.op, order} : layout::before_transpose(node.op, order);
    if (permuted.op) rebuild(node, permuted, order, count);
  }

  void sink_through_reshape(const Node& node) {
    const ValueId x = node.operands[0];
    const Axes order = transposition_of(x);
    if (order.empty()) return;
    const Permuted permuted =
        layout::reshape_before_transpose(extents_of(x), order, extents_of(node.result()));
    if (!permuted.op) return;
    replace(node.result(), Builder(graph_, node.origins).add(permuted.op, {operand_of(x)}), permuted.order);
  }

  /// A product whose rows are flattened from a transpose reads them as they were before it, with the weights
  /// in the same order.
  void fold_into_weights(const Node& node) {
    const ValueId rows = node.operands[0];
    const ValueId weights = weights_behind(node.operands[1]);
    ValueId source = rows;
    constexpr int most_reshapes = 32;
    for (int depth = 0; depth < most_reshapes && graph_.producer(source) != nullptr &&
                        is_reshape(graph_, *graph_.producer(source));
         ++depth) {
      source = operand_of(source);
    }
    const Axes order = transposition_of(source);
    if (source == rows || order.empty() || weights == ValueId::none || rank_of(weights) != 2) return;
    const int depth_axis = node.op.as<MatMul>()->transposed_b ? 1 : 0;
    const Quantization& pairs = graph_.type(weights).quantization;
    if (pairs.is_per_axis() && pairs.axis() == depth_axis) return;
    const std::vector<int64_t> positions =
        layout::row_before_transpose(extents_of(source), order, extents_of(rows).back());
    if (positions.empty()) return;

    const ValueId reordered = graph_.add_constant(
        layout::scattered(*graph_.constant(weights), depth_axis, positions), graph_[weights].name);
    const ValueId flat =
        Builder(graph_, graph_.producer(rows)->origins).add(Reshape{extents_of(rows)}, {operand_of(source)});
    std::vector<ValueId> operands = node.operands;
    operands[0] = flat;
    operands[1] = with_weights(operands[1], reordered);
    graph_.replace(node.result(),
                   Builder(graph_, node.origins).add(node.op, operands, graph_.type(node.result())));
  }

  /// A few elements of a transpose are picked from its operand instead, each by all its coordinates there:
  /// those that the indices give, reordered, and its position within its slice.
  void gather_from_base(const Node& node) {
    const ValueId x = node.operands[0];
    const Axes order = transposition_of(x);
    const Type& result = graph_.type(node.result());
    if (order.empty() || node.op.as<GatherNd>()->batch_axes != 0 || result.shape.rank() >= limits::rank ||
        result.element_count() * order.size() > graph_.type(x).element_count())
      return;
    const Extents indices = extents_of(node.operands[1]);
    const layout::Coordinates moved =
        layout::coordinates_before_transpose(extents_of(x), order, indices.back());
    Extents spread = indices.slice(0, indices.size() - 1);
    while (spread.size() < result.shape.rank()) spread.push_back(1);
    spread.push_back(indices.back());

    Builder builder(graph_);
    ValueId all = builder.add(Reshape{spread}, {builder.add(Cast{Element::i64}, {node.operands[1]})});
    all = builder.add(Gather{-1}, {all, builder.constant(moved.columns)});
    all = builder.add(Binary{BinaryFunction::mul}, {all, builder.constant(moved.is_given)});
    all = builder.add(Binary{BinaryFunction::add}, {all, builder.constant(moved.within_slice)});
    graph_.replace(node.result(), Builder(graph_, node.origins).add(node.op, {operand_of(x), all}));
  }

  Graph& graph_;
  std::map<std::pair<ValueId, std::vector<int64_t>>, ValueId> made_;
};

}  // namespace

void to_channels_first(Graph& graph) {
  const std::vector<NodeId> nodes = graph.nodes();
  const auto is_channels_last = [&](NodeId id) {
    return static_cast<bool>(channels_first_form(graph[id].op));
  };
  if (std::none_of(nodes.begin(), nodes.end(), is_channels_last)) return;
  TransposeWalk walk(graph);
  for (const NodeId id : nodes) {
    if (graph.is_live(id)) walk.visit(graph[id]);
  }
  graph.tidy();
  fold_constants_except_dequantize(graph);
  simplify_reshapes(graph);
  graph.tidy();
}

}  // namespace rq
