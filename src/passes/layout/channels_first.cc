// The walk of transposes.h. Here transposes also sink through reshapes, and vanish into weights.
#include "passes/layout/channels_first.h"

#include <algorithm>

#include "ir/builder.h"
#include "ops/math/binary.h"
#include "ops/math/unary.h"
#include "ops/nn/matmul.h"
#include "ops/nn/resize.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/transpose.h"
#include "passes/fold_constants.h"
#include "passes/layout/transposes.h"
#include "passes/lowering/editing.h"

namespace rq {
namespace {

using namespace ops;
using layout::Permuted;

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

/// The value itself if it is a constant, or the constant that it is dequantized from. Otherwise `none`.
ValueId weights_behind(const Graph& graph, ValueId value) {
  const Node* producer = graph.producer(value);
  if (producer != nullptr && producer->op.is<Dequantize>() && producer->operands.size() == 1)
    value = producer->operands[0];
  return graph[value].constant ? value : ValueId::none;
}

/// Weights are then transposed as integers, and stay quantized in the file.
void transpose_before_dequantizing(Graph& graph) {
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if (!graph.is_live(id) || !node.op.is<Transpose>() || !can_move(graph, node)) continue;
    const Node* dequantize = graph.producer(node.operands[0]);
    const ValueId weights = weights_behind(graph, node.operands[0]);
    if (dequantize == nullptr || weights == ValueId::none || !can_move(graph, *dequantize)) continue;
    const ValueId moved = Builder(graph).add(node.op, {weights});
    graph.replace(node.result(), Builder(graph, dequantize->origins).add(dequantize->op, {moved}));
  }
}

class TransposeWalk {
 public:
  explicit TransposeWalk(Graph& graph) : graph_(graph), transposes_(graph) {}

  void visit(const Node& node) {
    if (!can_move(graph_, node)) return;
    if (const Op windowed = layout::in_layout(node.op, Layout::channels_first)) {
      const Axes order = layout::channels_last_order(rank_of(node.result()));
      transposes_.rebuild(node, {windowed, order}, order);
    } else if (node.op.is<Transpose>()) {
      transposes_.merge(node);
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

  /// The order of the transpose to sink. One that moves no data must not make the other operands move theirs.
  Axes leading_order(const Node& node, size_t count) const {
    Axes idle;
    for (size_t i = 0; i < count; ++i) {
      const Axes order = transposes_.order_of(node.operands[i]);
      if (order.empty() || (count > 1 && order.size() != rank_of(node.result()))) continue;
      if (count == 1 || layout::moves_data(extents_of(node.operands[i]), order)) return order;
      if (!layout::moves_data(extents_of(node.result()), order)) idle = order;
    }
    return idle;
  }

  void sink(const Node& node) {
    const size_t count = layout::Transposes::laid_out_operands(node);
    const Axes order = leading_order(node, count);
    if (order.empty()) return;
    for (size_t i = 0; i < count; ++i) {
      // Such an operand could not be given the missing axes.
      if (rank_of(node.operands[i]) != order.size() && graph_.type(node.operands[i]).quantization.size() > 1)
        return;
    }
    // Runtimes interpolate only along the spatial axes of a picture.
    const auto* resize = node.op.as<Resize>();
    if (resize != nullptr && resize->mode != ResizeMode::nearest && order != Axes{0, 2, 3, 1}) return;
    const bool maps = node.op.kind() == Kind::elementwise ||
                      (node.results.size() == 1 && lowering::maps_first_operand(graph_, node));
    const Permuted permuted = maps ? Permuted{node.op, order} : layout::before_transpose(node.op, order);
    if (permuted.op) transposes_.rebuild(node, permuted, order);
  }

  void sink_through_reshape(const Node& node) {
    const ValueId x = node.operands[0];
    const Axes order = transposes_.order_of(x);
    if (order.empty()) return;
    const Permuted permuted =
        layout::reshape_before_transpose(extents_of(x), order, extents_of(node.result()));
    if (!permuted.op) return;
    transposes_.replace(node.result(), Builder(graph_, node.origins).add(permuted.op, {operand_of(x)}),
                        permuted.order);
  }

  /// A product whose rows are flattened from a transpose reads them as they were before it, with the weights
  /// in the same order.
  void fold_into_weights(const Node& node) {
    const ValueId rows = node.operands[0];
    const ValueId weights = weights_behind(graph_, node.operands[1]);
    ValueId source = rows;
    constexpr int most_reshapes = 32;
    for (int depth = 0; depth < most_reshapes && graph_.producer(source) != nullptr &&
                        is_reshape(graph_, *graph_.producer(source));
         ++depth) {
      source = operand_of(source);
    }
    const Axes order = transposes_.order_of(source);
    if (source == rows || order.empty() || weights == ValueId::none || rank_of(weights) != 2) return;
    const int depth_axis = node.op.as<MatMul>()->transposed_b ? 1 : 0;
    const Quantization& pairs = graph_.type(weights).quantization;
    if (pairs.is_blocked() || (pairs.is_per_axis() && pairs.axis() == depth_axis)) return;
    const std::vector<int64_t> positions =
        layout::row_before_transpose(extents_of(source), order, extents_of(rows).back());
    if (positions.empty()) return;

    const ValueId reordered = graph_.add_constant(
        layout::scattered(*graph_.constant(weights), depth_axis, positions), graph_[weights].name);
    const ValueId flat =
        Builder(graph_, graph_.producer(rows)->origins).add(Reshape{extents_of(rows)}, {operand_of(source)});
    std::vector<ValueId> operands = node.operands;
    operands[0] = flat;
    const Node* dequantize = graph_.producer(operands[1]);
    operands[1] = dequantize == nullptr
                      ? reordered
                      : Builder(graph_, dequantize->origins).add(dequantize->op, {reordered});
    graph_.replace(node.result(),
                   Builder(graph_, node.origins).add(node.op, operands, graph_.type(node.result())));
  }

  /// A few elements of a transpose are picked from its operand instead, each by all its coordinates there:
  /// those that the indices give, reordered, and its position within its slice.
  void gather_from_base(const Node& node) {
    const ValueId x = node.operands[0];
    const Axes order = transposes_.order_of(x);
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
  layout::Transposes transposes_;
};

}  // namespace

void to_channels_first(Graph& graph) {
  const std::vector<NodeId> nodes = graph.nodes();
  const auto is_channels_last = [&](NodeId id) {
    return static_cast<bool>(layout::in_layout(graph[id].op, Layout::channels_first));
  };
  if (std::none_of(nodes.begin(), nodes.end(), is_channels_last)) return;
  TransposeWalk walk(graph);
  for (const NodeId id : nodes) {
    if (graph.is_live(id)) walk.visit(graph[id]);
  }
  transpose_before_dequantizing(graph);
  graph.tidy();
  fold_constants_except_dequantize(graph);
  simplify_reshapes(graph);
  graph.tidy();
}

}  // namespace rq
