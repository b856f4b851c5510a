// One walk, producers first. A node that is made channels-last leaves a transpose back to channels-first
// behind it. A later node that can work in either layout looks through that transpose and leaves its own.
#include <map>
#include <optional>

#include "ops/math/reduce.h"
#include "ops/nn/conv.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/quant/table_softmax.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"
#include "passes/lowering/editing.h"
#include "passes/lowering/lowering.h"

namespace rq {
namespace {

using namespace ops;

/// [0, 2, 3, ..., 1]
Axes channels_last_order(int rank) {
  Axes order = Axes::iota(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

/// The operator for channels-last operands, and how many of its operands change layout.
struct Relaid {
  Op op;
  size_t operands = 1;
};

template <class... Windowed>
std::optional<Relaid> relay_windowed(const Op& op, size_t operands) {
  bool moves = false;
  const Op relaid = op.edited<Windowed...>([&](auto& each) {
    moves = std::exchange(each.layout, Layout::channels_last) != Layout::channels_last;
  });
  return moves ? std::optional(Relaid{relaid, operands}) : std::nullopt;
}

/// Rewrites the attributes that name axes.
class AxisRenamer {
 public:
  AxisRenamer(const Graph& graph, const Node& node)
      : input_(graph.type(node.operands[0])),
        result_(graph.type(node.result())),
        rank_(input_.shape.rank()),
        new_axes_(inverse_permutation(channels_last_order(rank_))) {}

  std::optional<Relaid> relay(const Node& node) const {
    const Op& op = node.op;
    if (const auto* concat = op.as<Concat>()) return Relaid{on_new_axis(*concat), node.operands.size()};
    if (const auto* split = op.as<Split>()) return Relaid{on_new_axis(*split)};
    if (const auto* pad = op.as<Pad>()) return Relaid{on_new_axes(*pad, rank_)};
    if (const auto* slice = op.as<Slice>()) return Relaid{on_new_axes(*slice, slice->starts.size())};
    if (const auto* softmax = op.as<TableSoftmax>(); softmax != nullptr && !softmax->through_last)
      return Relaid{on_new_axis(*softmax)};
    if (const auto* arg = op.as<ArgExtreme>(); arg != nullptr && arg->keep_axis)
      return Relaid{on_new_axis(*arg)};
    // Float sums follow the order of the axes, so they keep their layout wherever it would change that order.
    if (const auto* resize = op.as<Resize>(); resize != nullptr && input_.shape[1] == result_.shape[1])
      return Relaid{on_new_axes(*resize, rank_)};
    if (const auto* reduce = op.as<Reduce>(); reduce != nullptr && !is_float(input_.element))
      return relay_reduce(*reduce);
    return std::nullopt;
  }

 private:
  template <class T>
  T on_new_axis(T op) const {
    op.axis = new_axes_[normalize_axis(op.axis, rank_)];
    return op;
  }

  template <class T>
  T on_new_axes(T op, int default_count) const {
    op.axes =
        new_axes_.permuted(op.axes.empty() ? Axes::iota(default_count) : normalize_axes(op.axes, rank_));
    return op;
  }

  std::optional<Relaid> relay_reduce(Reduce reduce) const {
    const Axes axes = reduce.axes_for(rank_);
    // Without its reduced axes, a result is the same in both layouts only if no spatial axis is left.
    const bool drops_space = axes.size() == rank_ - 2 && !axes.contains(0) && !axes.contains(1);
    if (axes.empty() || !(reduce.keep_axes || drops_space)) return std::nullopt;
    reduce.axes = new_axes_.permuted(axes);
    reduce.all_but = false;
    return Relaid{std::move(reduce)};
  }

  const Type& input_;
  const Type& result_;
  int rank_;
  Axes new_axes_;
};

class LayoutWalk {
 public:
  explicit LayoutWalk(Graph& graph) : graph_(graph) {}

  void visit(NodeId id) {
    const Node& node = graph_[id];
    if (node.operands.empty() || touches_empty_tensor(graph_, node)) return;
    if (const auto* transpose = node.op.as<Transpose>()) {
      if (transposition_of(node.operands[0]) == nullptr) return;
      graph_.replace(node.result(), transposed(node.operands[0], transpose->order_for(rank_of(node.result())),
                                               node.origins));
    } else if (const std::optional<Relaid> relaid = relay(node)) {
      rebuild(node, *relaid);
    }
  }

 private:
  int rank_of(ValueId value) const { return graph_.type(value).shape.rank(); }
  const Transpose* transposition_of(ValueId value) const {
    const Node* producer = graph_.producer(value);
    return producer != nullptr ? producer->op.as<Transpose>() : nullptr;
  }

  /// Whether the value exists in channels-last form already.
  bool is_channels_last_inside(ValueId value, int rank) const {
    const Transpose* transpose = transposition_of(value);
    return transpose != nullptr && rank >= 3 && rank_of(value) == rank &&
           inverse_permutation(transpose->order_for(rank)) == channels_last_order(rank);
  }

  std::optional<Relaid> relay(const Node& node) const {
    const auto is_blocked = [&](ValueId value) { return graph_.type(value).quantization.is_blocked(); };
    if (is_blocked(node.operands[0]) || is_blocked(node.result())) return std::nullopt;
    if (auto relaid = relay_windowed<Conv, ConvTranspose>(node.op, 2)) return relaid;
    if (auto relaid = relay_windowed<MaxPool, AveragePool>(node.op, 1)) return relaid;

    const bool is_elementwise = node.op.kind() == Kind::elementwise;
    const int rank = rank_of(is_elementwise ? node.result() : node.operands[0]);
    const size_t candidates = is_elementwise || node.op.is<Concat>() ? node.operands.size() : 1;
    if (std::none_of(node.operands.begin(), node.operands.begin() + static_cast<ptrdiff_t>(candidates),
                     [&](ValueId operand) { return is_channels_last_inside(operand, rank); })) {
      return std::nullopt;
    }
    if (is_elementwise || lowering::maps_first_operand(graph_, node)) return Relaid{node.op, candidates};
    return AxisRenamer(graph_, node).relay(node);
  }

  void rebuild(const Node& node, const Relaid& relaid) {
    const int rank = rank_of(node.op.kind() == Kind::elementwise ? node.result() : node.operands[0]);
    const Axes order = channels_last_order(rank);
    const Axes back = inverse_permutation(order);
    Builder builder(graph_, node.origins);
    std::vector<ValueId> operands = node.operands;
    for (size_t i = 0; i < relaid.operands; ++i) {
      const int missing = rank - rank_of(operands[i]);
      if (missing != 0 && graph_.type(operands[i]).element_count() == 1) continue;
      if (missing != 0) operands[i] = Builder(graph_).add(Unsqueeze{Axes::iota(missing)}, {operands[i]});
      operands[i] = transposed(operands[i], order);
    }
    std::vector<Type> declared;
    for (const ValueId result : node.results) {
      Type type = graph_.type(result).encoding();
      if (rank_of(result) == rank)
        type.quantization = type.quantization.on_axis(static_cast<int>(back[type.quantization.axis()]));
      declared.push_back(std::move(type));
    }
    const std::vector<ValueId> old_results = node.results;
    const std::vector<ValueId> results = builder.add_multi(relaid.op, std::move(operands), declared);
    for (size_t i = 0; i < results.size(); ++i) {
      if (graph_[old_results[i]].use_count() == 0) continue;
      graph_.set_name(results[i], graph_[old_results[i]].name);
      graph_.replace(old_results[i], rank_of(results[i]) == rank ? transposed(results[i], back) : results[i]);
    }
  }

  /// Merges with a transpose before it, and with an equal one made earlier.
  ValueId transposed(ValueId value, Axes order, const Origins& origins = {}) {
    if (const Transpose* earlier = transposition_of(value)) {
      order = earlier->order_for(order.size()).permuted(order);
      value = graph_.producer(value)->operands[0];
    }
    if (order == Axes::iota(order.size())) return value;
    auto [entry, is_new] = made_.try_emplace({value, std::vector(order.begin(), order.end())});
    if (is_new || !graph_.is_live(graph_[entry->second].producer))
      entry->second = Builder(graph_, origins).add(Transpose{order}, {value});
    return entry->second;
  }

  Graph& graph_;
  std::map<std::pair<ValueId, std::vector<int64_t>>, ValueId> made_;
};

}  // namespace

void to_channels_last(Graph& graph) {
  LayoutWalk walk(graph);
  for (const NodeId id : graph.nodes()) {
    if (graph.is_live(id)) walk.visit(id);
  }
}

}  // namespace rq
