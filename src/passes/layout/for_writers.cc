// What the writers do around a change of layout, so that a file is left with as few moves as possible.
#include <algorithm>

#include "ir/builder.h"
#include "ir/regions.h"
#include "ir/rewrite.h"
#include "ops/math/binary.h"
#include "ops/math/unary.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/transpose.h"
#include "passes/fold_constants.h"
#include "passes/layout/layout.h"
#include "passes/layout/permutations.h"
#include "passes/pass.h"

namespace rq {
namespace layout {
namespace {

using namespace ops;

/// A transpose that moves only axes of extent 1 becomes a reshape, and reshapes in a row become one.
void simplify_reshapes(Graph& graph) {
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if (!graph.is_live(id) || !can_move(graph, node) || graph.type(node.result()).quantization.size() > 1)
      continue;
    ValueId source = node.operands[0];
    const Extents shape = graph.type(node.result()).extents();
    const auto* transpose = node.op.as<Transpose>();
    const bool is_idle = transpose != nullptr && !moves_data(shape, transpose->order_for(shape.size()));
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

/// A few elements of a transpose are picked from its operand instead, each by all its coordinates there:
/// those that the indices give, reordered, and its position within its slice.
void gather_before_transpose(Graph& graph, const Node& node) {
  const ValueId x = node.operands[0];
  const Node* transpose = graph.producer(x);
  if (transpose == nullptr || !transpose->op.is<Transpose>() || !can_move(graph, *transpose)) return;
  const Axes order = transpose->op.as<Transpose>()->order_for(graph.type(x).shape.rank());
  const Type& result = graph.type(node.result());
  if (node.op.as<GatherNd>()->batch_axes != 0 || result.shape.rank() >= limits::rank ||
      result.element_count() * order.size() > graph.type(x).element_count())
    return;
  const Extents indices = graph.type(node.operands[1]).extents();
  const GatherCoordinates moved =
      coordinates_before_transpose(graph.type(x).extents(), order, indices.back());
  Extents spread = indices.slice(0, indices.size() - 1);
  while (spread.size() < result.shape.rank()) spread.push_back(1);
  spread.push_back(indices.back());

  Builder builder(graph);
  ValueId all = builder.add(Reshape{spread}, {builder.add(Cast{DType::i64}, {node.operands[1]})});
  all = builder.add(Gather{-1}, {all, builder.constant(moved.columns)});
  all = builder.add(Binary{BinaryFunction::mul}, {all, builder.constant(moved.is_given)});
  all = builder.add(Binary{BinaryFunction::add}, {all, builder.constant(moved.within_slice)});
  graph.replace(node.result(), Builder(graph, node.origins).add(node.op, {transpose->operands[0], all}));
}

/// A whole chain of bounds joins its layer at once. One by one, the origins would be copied for each.
void move_bounds_into_layers(Graph& graph) {
  for (const NodeId id : graph.nodes()) {
    const Node& layer = graph[id];
    if (!graph.is_live(id) || !is_float(graph.type(layer.result()).dtype)) continue;
    if (layer.op.kind() != Kind::gemm && layer.op.layout() == nullptr) continue;
    ValueId last = layer.result();
    Origins origins = layer.origins;
    Clamp clamp = *layer.op.clamp();
    for (const Node* clip = graph.sole_reader(last); clip != nullptr && clip->op.is<Clip>();
         clip = graph.sole_reader(last)) {
      clamp = clamp.then(*clip->op.clamp());
      origins.insert(origins.end(), clip->origins.begin(), clip->origins.end());
      last = clip->result();
    }
    if (last != layer.result())
      graph.replace(last, Builder(graph, std::move(origins)).add(layer.op.with_clamp(clamp), layer.operands));
  }
}

/// As transposes, they merge with the changes of layout around them.
void expand_moves(Graph& graph) {
  expand_nodes(graph, [](const Node& node) { return node.op.kind() == Kind::movement; });
}

void fold_moved_constants(Graph& graph, bool keeps_integers) {
  if (keeps_integers) {
    transpose_before_dequantizing(graph);
    graph.prune_and_sort();
  }
  keeps_integers ? fold_constants_except_dequantize(graph) : fold_constants(graph);
}

}  // namespace
}  // namespace layout

void to_channels_first(Graph& graph) {
  rewrite_regions(graph, [](Graph& region) { to_channels_first(region); });
  const auto is_channels_last = [&](NodeId id) {
    return graph[id].op.layout() != nullptr && *graph[id].op.layout() == ops::Layout::channels_last;
  };
  if (std::ranges::none_of(graph.nodes(), is_channels_last)) return;

  change_layout(graph, {ops::Layout::channels_first, false});
  for (const NodeId id : graph.nodes()) {
    if (graph.is_live(id) && graph[id].op.is<ops::GatherNd>() && layout::can_move(graph, graph[id]))
      layout::gather_before_transpose(graph, graph[id]);
  }
  graph.prune_and_sort();
  layout::fold_moves_into_weights(graph);
  layout::transpose_before_dequantizing(graph);
  fold_constants_except_dequantize(graph);
  layout::simplify_reshapes(graph);
  graph.prune_and_sort();
}

void arrange_for_tflite(Graph& graph, layout::CanCopy can_copy, bool keeps_integers) {
  const Pass passes[] = {
      {"bounds-into-layers", layout::move_bounds_into_layers},
      {"expand-moves", layout::expand_moves},
      {"channels-last", [](Graph& each) { change_layout(each, {ops::Layout::channels_last, false}); }},
      {"fold-moved-weights", [=](Graph& each) { layout::fold_moved_constants(each, keeps_integers); }}};
  run_passes(graph, passes);
  layout::merge_transposes(graph, can_copy);
  layout::fold_moves_into_weights(graph);
}

}  // namespace rq
