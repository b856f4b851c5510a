// The walk of layout/transposes.h, through only those nodes that give the same bytes in either layout.
#include <algorithm>

#include "ops/math/reduce.h"
#include "ops/nn/matmul.h"
#include "ops/nn/resize.h"
#include "ops/quant/table_softmax.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"
#include "passes/layout/transposes.h"
#include "passes/lowering/editing.h"
#include "passes/lowering/lowering.h"

namespace rq {
namespace {

using namespace ops;

/// For an operator that names axes.
bool works_channels_last(const Graph& graph, const Node& node) {
  const Type& x = graph.type(node.operands[0]);
  if (const auto* arg = node.op.as<ArgExtreme>())
    return arg->keep_axis || normalize_axis(arg->axis, x.shape.rank()) == 1;
  // Float sums follow the order of the axes, so they keep their layout wherever it would change that order.
  if (node.op.is<Resize>()) return x.shape[1] == graph.type(node.result()).shape[1];
  if (const auto* reduce = node.op.as<Reduce>()) {
    const Axes axes = reduce->axes_for(x.shape.rank());
    // Without its reduced axes, a result is the same in both layouts only if it has no space or no channels.
    const bool drops_space = axes.size() == x.shape.rank() - 2 && !axes.contains(0) && !axes.contains(1);
    const bool drops_channels = axes == Axes{1};
    // Of equal zeros an extreme takes the first, so its cells must stay in their order.
    const bool is_extreme = reduce->function == Reduction::max || reduce->function == Reduction::min;
    const bool keeps_bytes = !is_float(x.element) || (is_extreme && (drops_channels || !axes.contains(1)));
    return keeps_bytes && !axes.empty() && (reduce->keep_axes || drops_space || drops_channels);
  }
  return node.op.is<Concat, Split, Pad, Slice, TableSoftmax>();
}

/// Marks the values of three axes that reach no convolution or pool with their axes in place. A transpose
/// that gives one looks like the way back to channels-first, but is a transformer's, and should stay where it
/// is.
std::vector<bool> find_sequences(const Graph& graph) {
  std::vector<bool> is_sequence(graph.value_count());
  for (size_t i = 0; i < is_sequence.size(); ++i)
    is_sequence[i] = graph.type(static_cast<ValueId>(i)).shape.rank() == 3;
  std::vector<NodeId> nodes = graph.nodes();
  std::reverse(nodes.begin(), nodes.end());
  for (const NodeId id : nodes) {
    const Node& node = graph[id];
    const bool passes_on = graph.type(node.result()).shape.rank() == 3 &&
                           !is_sequence[index_of(node.result())] && !node.op.is<Transpose, MatMul>() &&
                           node.op.kind() != Kind::view;
    if (!passes_on && !layout::in_layout(node.op, Layout::channels_last)) continue;
    for (const ValueId operand : node.reads()) is_sequence[index_of(operand)] = false;
  }
  return is_sequence;
}

void make_channels_last(const Graph& graph, const Node& node, const std::vector<bool>& is_sequence,
                        layout::Transposes& transposes) {
  const auto is_blocked = [&](ValueId value) { return graph.type(value).quantization.is_blocked(); };
  const bool is_elementwise = node.op.kind() == Kind::elementwise;
  const int rank = graph.type(is_elementwise ? node.result() : node.operands[0]).shape.rank();
  if (rank < 3 || is_blocked(node.operands[0]) || is_blocked(node.result())) return;

  const Axes back = inverse_permutation(layout::channels_last_order(rank));
  layout::Permuted permuted{layout::in_layout(node.op, Layout::channels_last), back};
  if (!permuted.op) {
    const std::span operands = std::span(node.operands).first(layout::Transposes::laid_out_operands(node));
    const auto was_channels_last = [&](ValueId operand) {
      // The values past the list are those that this walk has made.
      return transposes.order_of(operand) == back &&
             (index_of(operand) >= is_sequence.size() || !is_sequence[index_of(operand)]);
    };
    if (std::none_of(operands.begin(), operands.end(), was_channels_last)) return;
    if (is_elementwise || lowering::maps_first_operand(graph, node)) {
      permuted.op = node.op;
    } else if (works_channels_last(graph, node)) {
      permuted = layout::before_transpose(node.op, back);
    }
  }
  if (permuted.op) transposes.rebuild(node, permuted, back);
}

}  // namespace

void to_channels_last(Graph& graph) {
  layout::Transposes transposes(graph);
  const std::vector<bool> is_sequence = find_sequences(graph);
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if (!graph.is_live(id) || node.operands.empty() || touches_empty_tensor(graph, node)) continue;
    if (node.op.is<Transpose>()) {
      transposes.merge(node);
    } else {
      make_channels_last(graph, node, is_sequence, transposes);
    }
  }
}

}  // namespace rq
