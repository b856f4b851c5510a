#include "tools/convert/to_tflite_layout.h"

#include "formats/tflite/writer/moves.h"
#include "ir/rewrite.h"
#include "ir/subgraph.h"
#include "ops/layout/strided_copy.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/math/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/quant/lookup.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/blocks.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/transpose.h"
#include "passes/fold_constants.h"
#include "passes/lowering/editing.h"
#include "passes/lowering/lowering.h"
#include "passes/pass.h"

namespace rq::tflite_layout {
namespace {

using namespace ops;

/// Its elements can move without any scale having to follow.
bool is_movable(const Graph& graph, ValueId value) {
  return graph.type(value).quantization.size() <= 1 && graph.type(value).element_count() > 0;
}

Rule bounds_into_layer() {
  const Pattern layer = result_of(nullptr, {}).where([](const Graph& graph, ValueId value) {
    return is_float(graph.type(value).element) && graph[value].use_count() == 1 &&
           graph.producer(value)->op.is<Conv, ConvTranspose, MatMul, AveragePool, MaxPool>();
  });
  const Pattern clip = op<Clip>(layer);
  return {"bounds-into-layer", clip, {}, [=](const Match& m, Builder& b) {
            const Op bounded = m.node(layer).op.edited<Conv, ConvTranspose, MatMul, AveragePool, MaxPool>(
                [&](auto& each) { each.clamp = each.clamp.then(m.get<Clip>(clip).clamp); });
            Origins origins = m.node(layer).origins;
            origins.insert(origins.end(), m.node(clip).origins.begin(), m.node(clip).origins.end());
            return Builder(b.graph(), origins).add(bounded, m.node(layer).operands);
          }};
}

// As transposes, these merge with the changes of layout around them.
Rule blocks_as_transposes() {
  const Pattern x = any_value().where(is_movable);
  return {"blocks-as-transposes",
          either({op<DepthToSpace>(x), op<SpaceToDepth>(x)}),
          {},
          [=](const Match& m, Builder& b) {
            const Op& op = m.graph().producer(m.root())->op;
            const bool spreads = op.is<DepthToSpace>();
            const PixelBlock block = spreads ? op.as<DepthToSpace>()->block : op.as<SpaceToDepth>()->block;
            const Extents image = b.type(spreads ? m.root() : m[x]).extents();
            const Extents spread = {
                image[0], image[1], image[2] / block.size, block.size, image[3] / block.size, block.size};
            const Axes stacking = block.cells_last ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4};
            const ValueId cells = b.add(Reshape{spreads ? spread.permuted(stacking) : spread}, {m[x]});
            const ValueId moved =
                b.add(Transpose{spreads ? inverse_permutation(stacking) : stacking}, {cells});
            return b.add(Reshape{b.type(m.root()).extents()}, {moved});
          }};
}

/// Does the root's work on the operand of the transposition. Its result keeps the rank.
ValueId before_transposition(const Match& m, Builder& builder, const Pattern& transposition) {
  const Node& node = *m.graph().producer(m.root());
  const Axes order = m.get<Transpose>(transposition).order_for(m.type(transposition).shape.rank());
  const auto moved = [&](int64_t axis) { return order[normalize_axis(axis, order.size())]; };
  Op op;
  if (const auto* reduce = node.op.as<Reduce>();
      reduce != nullptr && !reduce->axes_for(order.size()).empty()) {
    op = Reduce{.function = reduce->function,
                .axes = order.permuted(reduce->axes_for(order.size())),
                .keep_axes = true,
                .rescale = reduce->rescale,
                .clamp = reduce->clamp};
  } else if (const auto* softmax = node.op.as<Softmax>();
             softmax != nullptr && !softmax->through_last && moved(softmax->axis) == order.size() - 1) {
    op = Softmax{.logarithm = softmax->logarithm, .beta = softmax->beta};
  } else if (const auto* gather = node.op.as<Gather>();
             gather != nullptr && builder.type(node.operands[1]).shape.rank() == 1) {
    op = Gather{moved(gather->axis)};
  } else {
    return m.root();
  }
  std::vector<ValueId> operands = node.operands;
  operands[0] = m.node(transposition).operands[0];
  const Type& type = builder.type(m.root());
  const ValueId result = Builder(builder.graph(), node.origins).add(op, operands, type.encoding());
  builder.graph().set_name(result, m.graph()[m.root()].name);
  const ValueId back =
      Builder(builder.graph(), m.node(transposition).origins).add(Transpose{order}, {result});
  return builder.type(back).shape == type.shape ? back : builder.add(Reshape{type.extents()}, {back});
}

Rule sink_transpose() {
  const Pattern transposition = op<Transpose>(any_value().where(is_movable)).shared();
  return {"sink-transpose",
          either({op<Reduce>(transposition), op<Softmax>(transposition), op<Gather>(transposition)}),
          [](const Match& m) { return is_movable(m.graph(), m.root()); },
          [=](const Match& m, Builder& b) { return before_transposition(m, b, transposition); }};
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
  moves.tidy();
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
/// copy that both runtimes can do.
std::optional<MergedMoves> merged_moves(const Graph& graph, ValueId last, size_t fewest) {
  constexpr size_t most_moves = 12;
  constexpr int most_axes_in_micro = 5;
  std::vector<ValueId> chain;
  for (ValueId value = last; chain.size() < most_moves; value = graph.producer(value)->operands[0]) {
    const Node* node = graph.producer(value);
    if (node == nullptr ||
        !node->op.is<Transpose, StridedCopy, Reshape, Flatten, Squeeze, Unsqueeze, Slice, Split, Gather>() ||
        !is_movable(graph, value) || !is_movable(graph, node->operands[0])) {
      break;
    }
    chain.push_back(value);
  }
  for (; chain.size() >= fewest; chain.pop_back()) {
    const std::optional<MergedMoves> merged =
        reorders(*graph.producer(chain.back())) ? as_one_copy(graph, chain) : std::nullopt;
    if (merged && merged->copy.counts.size() <= most_axes_in_micro &&
        tflite::Rearrangement::of(merged->copy, graph.type(merged->source).element_count())) {
      return merged;
    }
  }
  return std::nullopt;
}

Rule merge_reorderings() {
  return {
      "merge-reorderings", either({op<Transpose>(), op<StridedCopy>()}), {}, [](const Match& m, Builder& b) {
        const std::optional<MergedMoves> merged = merged_moves(m.graph(), m.root(), 2);
        return merged ? b.add(merged->copy, {merged->source}) : m.root();
      }};
}

// A change of scale between two reorderings would keep them from merging.
Rule reorder_before_rescaling() {
  const Pattern x = any_value().where(is_movable);
  const Pattern rescaled = either({op<Requantize>(x), op<Lookup>(x)});
  const Pattern transposition = op<Transpose>(rescaled);
  return {
      "reorder-before-rescaling", transposition,
      [=](const Match& m) {
        return m.graph()[m[rescaled]].use_count() == 1 &&
               lowering::maps_first_operand(m.graph(), m.node(rescaled)) &&
               merged_moves(m.graph(), m[x], 1).has_value();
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

/// If `copy` only reorders the elements within rows of `depth`, and in each alike: where each element goes.
std::optional<std::vector<int64_t>> places_within_rows(const StridedCopy& copy, int64_t depth) {
  std::vector<int64_t> places(static_cast<size_t>(depth));
  bool holds = true;
  for_each_position(copy.counts, [&](const Extents& position, int64_t index) {
    const int64_t column = offset_of(position, copy.strides) - index / depth * depth;
    holds = holds && column >= 0 && column < depth &&
            (index < depth || places[static_cast<size_t>(column)] == index % depth);
    if (holds) places[static_cast<size_t>(column)] = index % depth;
  });
  return holds ? std::optional(std::move(places)) : std::nullopt;
}

// A dense layer behind a flattened image reads it in any order, once its weights are in that order.
Rule transpose_into_weights() {
  const Pattern x = any_value();
  const Pattern weights = constant_value();
  const Pattern product = op<MatMul>(x, weights);
  return {"transpose-into-weights", product,
          [=](const Match& m) {
            return m.type(weights).shape.rank() == 2 && !m.type(weights).quantization.is_blocked();
          },
          [=](const Match& m, Builder& b) {
            const Extents extents = m.type(x).extents();
            const std::optional<MergedMoves> before = merged_moves(m.graph(), m[x], 1);
            if (!before || b.type(before->source).element_count() != extents.product()) return m.root();
            const std::optional<std::vector<int64_t>> places =
                places_within_rows(before->copy, extents.back());
            if (!places) return m.root();
            const Node& node = m.node(product);
            std::vector<ValueId> operands = node.operands;
            operands[0] = b.add(Reshape{extents}, {before->source});
            // Each channel keeps its scale, so only the stored values move.
            const Type& type = m.type(weights);
            const Tensor moved = tflite::evaluated(
                Gather{m.get<MatMul>(product).transposed_b ? 1 : 0},
                {m.constant(weights).retyped({type.element, type.shape}), Tensor::list(*places)});
            operands[1] = b.graph().add_constant(moved.retyped(type), m.graph()[m[weights]].name);
            return Builder(b.graph(), node.origins).add(node.op, operands, b.type(m.root()));
          }};
}

void simplify(Graph& graph) {
  static const Rule rules[] = {bounds_into_layer(), blocks_as_transposes()};
  apply_rules(graph, rules);
}

// Swapping tokens and features looks like the change of layout of a window on one axis. Without such a window
// it is none, and as a strided copy it is not carried through the nodes behind it.
void pin_sequence_transposes(Graph& graph) {
  const std::vector<NodeId> nodes = graph.nodes();
  const auto has_three_axes = [&](NodeId id) { return graph.type(graph[id].result()).shape.rank() == 3; };
  const auto is_line_window = [&](NodeId id) {
    return graph[id].op.is<Conv, ConvTranspose, AveragePool, MaxPool>() && has_three_axes(id);
  };
  if (std::any_of(nodes.begin(), nodes.end(), is_line_window)) return;
  for (const NodeId id : nodes) {
    const Node& node = graph[id];
    const auto* transpose = node.op.as<Transpose>();
    if (transpose == nullptr || !has_three_axes(id) || !is_movable(graph, node.result())) continue;
    const Extents extents = graph.type(node.result()).extents();
    const Extents strides = strides_of(graph.type(node.operands[0]).extents());
    graph.set_op(id, StridedCopy{0, extents, strides.permuted(transpose->order_for(3)), extents});
  }
}

/// Moved weights keep their name.
void fold_moved_constants(Graph& graph) {
  std::vector<bool> is_moved_constant(graph.value_count());
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if (node.op.kind() != Kind::movement && node.op.kind() != Kind::view) continue;
    const ValueId source = node.operands[0];
    if (!graph[source].constant && !is_moved_constant[index_of(source)]) continue;
    is_moved_constant[index_of(node.result())] = true;
    if (graph[node.result()].name.empty()) graph.set_name(node.result(), graph[source].name);
  }
  fold_constants(graph);
}

void sink_transposes(Graph& graph) {
  static const Rule rules[] = {sink_transpose()};
  // Each round carries the layout further, and real models need two.
  constexpr int most_rounds = 8;
  for (int round = 0; round < most_rounds && apply_rules(graph, rules) > 0; ++round) {
    to_channels_last(graph);
    graph.tidy();
  }
}

void merge_transposes(Graph& graph) {
  static const Rule merging[] = {merge_reorderings(), reorder_before_rescaling()};
  static const Rule folding[] = {transpose_into_weights()};
  apply_rules(graph, merging);
  apply_rules(graph, folding);
}

}  // namespace
}  // namespace rq::tflite_layout

void rq::arrange_for_tflite(Graph& graph) {
  using namespace tflite_layout;
  static constexpr Pass passes[] = {{"simplify-for-tflite", simplify},
                                    {"pin-sequence-transposes", pin_sequence_transposes},
                                    {"channels-last", to_channels_last},
                                    {"sink-transposes", sink_transposes},
                                    {"fold-moved-weights", fold_moved_constants},
                                    {"merge-transposes", merge_transposes}};
  run_passes(graph, passes);
}
