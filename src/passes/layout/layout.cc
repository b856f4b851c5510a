// The transpose optimizer. It walks the graph once, producers first. A convolution that gets the new layout
// leaves a transpose back to the old one behind it. A later node that can work on the operand of that
// transpose does so, and leaves its own. For example, with T from NCHW to NHWC and T' back,
//
//   conv, relu, conv   becomes   T, conv, T', relu, T, conv, T'   and then   T, conv, relu, conv, T'
//
// Each operator says itself whether and how it can do so: see `Op::permuted`.
#include "passes/layout/layout.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "ir/builder.h"
#include "ir/type_inference.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/transpose.h"
#include "passes/layout/permutations.h"

namespace rq {
namespace {

using layout::Permuted;

/// The order that takes an image in `layout` to the other layout.
Axes order_out_of(ops::Layout layout, int rank) {
  Axes to_last = Axes::iota(rank);
  if (rank > 2) std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  return layout == ops::Layout::channels_first ? to_last : inverse_permutation(to_last);
}

/// The operands whose axes move with those of the result.
std::vector<size_t> laid_out_operands(const Node& node) {
  std::vector<size_t> operands;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Role role = node.op.role(i);
    const bool moves = role == Role::data || node.op.kind() == Kind::elementwise ||
                       (role == Role::weights && node.op.layout() != nullptr);
    if (moves && node.operands[i] != ValueId::none) operands.push_back(i);
  }
  return operands;
}

class TransposeOptimizer {
 public:
  TransposeOptimizer(Graph& graph, LayoutPolicy policy) : graph_(graph), policy_(policy) {
    mark_paths_to_windows();
  }

  void visit(const Node& node) {
    if (!can_move(node)) return;
    if (changes_layout(node.op)) {
      const Axes back = order_out_of(policy_.layout, rank_of(node.result()));
      rebuild(node, {node.op.with_layout(policy_.layout), back}, back);
    } else if (node.op.is<ops::Transpose>()) {
      merge(node);
    } else if (is_reshape(node)) {
      sink_through_reshape(node);
    } else {
      sink(node);
    }
  }

 private:
  bool changes_layout(const Op& op) const { return op.layout() != nullptr && *op.layout() != policy_.layout; }
  bool can_move(const Node& node) const {
    return layout::can_move_dynamic(graph_, node) && (policy_.keeps_bytes || node.attribute_inputs.empty());
  }
  bool is_reshape(const Node& node) const {
    if (policy_.keeps_bytes) return layout::is_reshape(graph_, node);
    return node.op.kind() == Kind::view && !node.op.is<ops::Reinterpret>() &&
           graph_.type(node.result()).quantization.size() <= 1;
  }
  int rank_of(ValueId value) const { return graph_.type(value).shape.rank(); }
  /// For weighing moves, with 2 for each dynamic dimension.
  Extents extents_of(ValueId value) const {
    Extents extents;
    for (const Dim& dim : graph_.type(value).shape.dims()) extents.push_back(dim.known() ? dim.extent() : 2);
    return extents;
  }
  ValueId operand_of(ValueId value) const { return graph_.producer(value)->operands[0]; }

  /// A transpose of the model's own is worth sinking only if it would then meet one of ours. Any other, such
  /// as that between a transformer's tokens and features, is where the model wants it.
  void mark_paths_to_windows() {
    std::vector<NodeId> nodes = graph_.nodes();
    std::ranges::reverse(nodes);
    for (const NodeId id : nodes) {
      const Node& node = graph_[id];
      const bool blocks =
          node.op.is<ops::Transpose>() || node.op.kind() == Kind::gemm ||
          (policy_.keeps_bytes && node.op.kind() == Kind::view && !node.op.is<ops::Reinterpret>());
      if (!changes_layout(node.op) && (blocks || !to_sink_.contains(node.result()))) continue;
      for (const ValueId operand : node.reads()) to_sink_.insert(operand);
    }
  }

  /// Empty unless the value is the result of a transpose that may be moved.
  Axes order_of(ValueId value) const {
    const Node* producer = graph_.producer(value);
    const auto* transpose = producer != nullptr ? producer->op.as<ops::Transpose>() : nullptr;
    return transpose != nullptr && can_move(*producer) ? transpose->order_for(rank_of(value)) : Axes();
  }

  /// The order of the transpose to sink. One that moves no data must not make the other operands move theirs.
  Axes order_to_sink(const Node& node, const std::vector<size_t>& operands, bool takes_any) const {
    Axes idle;
    for (const size_t i : operands) {
      const ValueId operand = node.operands[i];
      const Axes order = takes_any || to_sink_.contains(operand) ? order_of(operand) : Axes();
      if (order.empty() || (operands.size() > 1 && order.size() != rank_of(node.result()))) continue;
      if (policy_.keeps_bytes && order != order_out_of(policy_.layout, order.size())) continue;
      if (policy_.keeps_bytes || operands.size() == 1 || layout::moves_data(extents_of(operand), order))
        return order;
      if (!layout::moves_data(extents_of(node.result()), order)) idle = order;
    }
    return idle;
  }

  void sink(const Node& node) {
    const std::vector<size_t> operands = laid_out_operands(node);
    if (std::ranges::all_of(operands, [&](size_t i) { return order_of(node.operands[i]).empty(); }))
      return change_layout_early(node, operands);
    const NodeTypes types(graph_, node);
    const AxisMap map = node.attribute_inputs.empty() ? node.op.axis_map(types) : AxisMap(types);
    // A writer gains from moving any transpose behind a node that works along an axis and leaves no more to
    // move.
    const bool takes_any = !policy_.keeps_bytes && operands.size() == 1 && !map.maps_first_operand(types) &&
                           node.results.size() == 1 &&
                           extents_of(node.result()).product() <= extents_of(node.operands[0]).product();
    const Axes order = order_to_sink(node, operands, takes_any);
    // An operand with several scales could not be given the axes that it lacks.
    const auto is_stuck = [&](size_t i) {
      return rank_of(node.operands[i]) != order.size() &&
             graph_.type(node.operands[i]).quantization.size() > 1;
    };
    if (order.empty() || std::ranges::any_of(operands, is_stuck)) return;

    const auto [op, how] = node.op.permuted(types, order);
    if (how == Permutes::no) return;
    const Permuted permuted{
        op, rank_of(node.result()) == order.size() ? order : layout::order_of_kept_axes(order, map[0])};
    if (is_allowed(how, order, permuted.order)) rebuild(node, permuted, order);
  }

  /// An operator on images, such as a resize, runs better in the new layout. If its result is to get that
  /// layout anyway, its operand does instead.
  void change_layout_early(const Node& node, const std::vector<size_t>& operands) {
    constexpr int image_rank = 4;
    if (!policy_.keeps_bytes || operands.size() != 1 || !to_sink_.contains(node.result()) ||
        rank_of(node.result()) != image_rank || rank_of(node.operands[operands[0]]) != image_rank)
      return;
    const Axes order = order_out_of(policy_.layout, image_rank);
    const auto [op, how] = node.op.permuted(NodeTypes(graph_, node), order);
    if (how == Permutes::between_layouts) rebuild(node, {op, order}, order);
  }

  bool is_allowed(Permutes how, const Axes& order, const Axes& result_order) const {
    if (how == Permutes::between_layouts) return order == order_out_of(policy_.layout, order.size());
    if (!policy_.keeps_bytes) return how != Permutes::no;
    return how == Permutes::exactly && (result_order == order || std::ranges::is_sorted(result_order));
  }

  void sink_through_reshape(const Node& node) {
    const ValueId x = node.operands[0];
    const Axes order = order_of(x);
    if (policy_.keeps_bytes || order.empty() || !to_sink_.contains(x)) return;
    const Permuted permuted =
        layout::reshape_before_transpose(graph_.type(x).shape, order, graph_.type(node.result()).shape);
    if (permuted.op)
      replace(node.result(), Builder(graph_, node.origins).add(permuted.op, {operand_of(x)}), permuted.order);
  }

  /// Makes a transpose one with any that it follows.
  void merge(const Node& node) {
    const ValueId x = node.operands[0];
    if (order_of(x).empty()) return;
    const bool sinks = to_sink_.contains(node.result()) || (!policy_.keeps_bytes && to_sink_.contains(x));
    const ValueId merged = transposed(x, order_of(node.result()), node.origins);
    if (sinks) to_sink_.insert(merged);
    graph_.replace(node.result(), merged);
  }

  /// Repeats the node, as `permuted`, on what its operands would be transposes of by `order`.
  void rebuild(const Node& node, const Permuted& permuted, const Axes& order) {
    std::vector<ValueId> operands = node.operands;
    for (const size_t i : laid_out_operands(node)) {
      const int missing = order.size() - rank_of(operands[i]);
      if (missing != 0 && graph_.type(operands[i]).shape.element_count().is(1)) continue;
      if (missing != 0) operands[i] = Builder(graph_).add(ops::Unsqueeze{Axes::iota(missing)}, {operands[i]});
      operands[i] = transposed(operands[i], inverse_permutation(order));
    }

    std::vector<Type> declared;
    for (const ValueId result : node.results) {
      Type type = graph_.type(result);
      if (type.shape.rank() == permuted.order.size())
        type.shape = type.shape.permuted(inverse_permutation(permuted.order));
      if (type.quantization.is_per_axis())
        type.quantization =
            type.quantization.on_axis(static_cast<int>(permuted.order[type.quantization.axis()]));
      declared.push_back(std::move(type));
    }
    // Replacing the last of them removes the node.
    const std::vector<ValueId> old_results = node.results;
    const std::vector<ValueId> results =
        Builder(graph_, node.origins)
            .add_multi(permuted.op, std::move(operands), declared, node.attribute_inputs);
    for (size_t i = 0; i < results.size(); ++i) replace(old_results[i], results[i], permuted.order);
  }

  /// `moved` takes the name of `old`, and its transpose the readers.
  void replace(ValueId old, ValueId moved, const Axes& order) {
    if (graph_[old].use_count() == 0) return;
    graph_.set_name(moved, graph_[old].name);
    graph_.set_name(old, {});
    // The scale and the zero point of a `DynamicQuantize` have no layout.
    const ValueId back = rank_of(moved) == order.size() ? transposed(moved, order) : moved;
    to_sink_.insert(back);
    graph_.replace(old, back);
  }

  /// Merges with a transpose before it, and with an equal one made earlier.
  ValueId transposed(ValueId value, Axes order, const Origins& origins = {}) {
    if (const Axes earlier = order_of(value); !earlier.empty()) {
      order = earlier.permuted(order);
      value = operand_of(value);
    }
    if (std::ranges::is_sorted(order)) return value;
    auto [entry, is_new] = made_.try_emplace({value, std::vector(order.begin(), order.end())});
    if (is_new || !graph_.is_live(graph_[entry->second].producer))
      entry->second = Builder(graph_, origins).add(ops::Transpose{order}, {value});
    return entry->second;
  }

  Graph& graph_;
  LayoutPolicy policy_;
  /// Where one of these is the result of a transpose, that transpose sinks.
  std::unordered_set<ValueId> to_sink_;
  std::map<std::pair<ValueId, std::vector<int64_t>>, ValueId> made_;
};

}  // namespace

void change_layout(Graph& graph, LayoutPolicy policy) {
  TransposeOptimizer optimizer(graph, policy);
  for (const NodeId id : graph.nodes()) {
    if (graph.is_live(id)) optimizer.visit(graph[id]);
  }
}

}  // namespace rq
