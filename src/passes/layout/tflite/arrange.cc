#include "passes/layout/tflite/arrange.h"

#include "ir/rewrite.h"
#include "ops/layout/strided_copy.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/math/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/tensor/blocks.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/transpose.h"
#include "passes/fold_constants.h"
#include "passes/lowering/lowering.h"
#include "passes/pass.h"

namespace rq::layout {
namespace {

using namespace ops;

/// A whole chain of bounds joins its layer at once. One by one, the origins would be copied for each.
void move_bounds_into_layers(Graph& graph) {
  for (const NodeId id : graph.nodes()) {
    const Node& layer = graph[id];
    if (!graph.is_live(id) || !is_float(graph.type(layer.result()).element)) continue;
    ValueId last = layer.result();
    Origins origins;
    const Op bounded = layer.op.edited<Conv, ConvTranspose, MatMul, AveragePool, MaxPool>([&](auto& each) {
      origins = layer.origins;
      for (const Node* clip = graph.sole_reader(last); clip != nullptr && clip->op.is<Clip>();
           clip = graph.sole_reader(last)) {
        each.clamp = each.clamp.then(clip->op.as<Clip>()->clamp);
        origins.insert(origins.end(), clip->origins.begin(), clip->origins.end());
        last = clip->result();
      }
    });
    if (last != layer.result())
      graph.replace(last, Builder(graph, std::move(origins)).add(bounded, layer.operands));
  }
}

// As transposes, these merge with the changes of layout around them.
Rule blocks_as_transposes() {
  const Pattern x = any_value().where(has_movable_elements);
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
  const Pattern transposition = op<Transpose>(any_value().where(has_movable_elements)).shared();
  return {"sink-transpose",
          either({op<Reduce>(transposition), op<Softmax>(transposition), op<Gather>(transposition)}),
          [](const Match& m) { return has_movable_elements(m.graph(), m.root()); },
          [=](const Match& m, Builder& b) { return before_transposition(m, b, transposition); }};
}

void spell_out_blocks(Graph& graph) {
  static const Rule rules[] = {blocks_as_transposes()};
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
    if (transpose == nullptr || !has_three_axes(id) || !has_movable_elements(graph, node.result())) continue;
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

}  // namespace
}  // namespace rq::layout

void rq::arrange_for_tflite(Graph& graph, layout::CanCopy can_copy) {
  using namespace layout;
  static constexpr Pass passes[] = {{"bounds-into-layers", move_bounds_into_layers},
                                    {"spell-out-blocks", spell_out_blocks},
                                    {"pin-sequence-transposes", pin_sequence_transposes},
                                    {"channels-last", to_channels_last},
                                    {"sink-transposes", sink_transposes},
                                    {"fold-moved-weights", fold_moved_constants}};
  run_passes(graph, passes);
  merge_transposes(graph, can_copy);
}
