#include "tools/quantize/row_scaling.h"

#include "ops/composer.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"

namespace rq::quantizing {
namespace {

/// The largest weight of such a row is at least 1 over its length, so dividing by it is safe.
bool are_softmax_rows(const Graph& graph, ValueId value) {
  const Node* producer = graph.producer(value);
  const auto* softmax = producer != nullptr ? producer->op.as<ops::Softmax>() : nullptr;
  const Shape& shape = graph.type(value).shape;
  return softmax != nullptr && !softmax->logarithm && shape.ranked() && shape.rank() >= 2 &&
         (softmax->axis == -1 || softmax->axis == shape.rank() - 1);
}

}  // namespace

std::optional<Graph> with_scaled_rows(const Graph& graph, const Layers& layers) {
  std::optional<Graph> scaled;
  for (const auto& [id, layer] : layers) {
    const Node& node = graph[id];
    if (layer.weights != ValueId::none || !are_softmax_rows(graph, node.operands[0]) ||
        graph.type(node.operands[1]).shape.rank() < 2)
      continue;
    if (!scaled) scaled = graph;
    ops::Composer in(*scaled, node.origins);
    // An earlier replacement may have changed the operands.
    const std::vector<ValueId> operands = (*scaled)[id].operands;
    const ValueId peaks =
        in.add(ops::Reduce{.function = ops::Reduction::max, .axes = {-1}, .keep_axes = true}, {operands[0]});
    scaled->replace(node.result(),
                    in.times(in.add(node.op, {in.over(operands[0], peaks), operands[1]}), peaks));
  }
  if (scaled) scaled->prune_and_sort();
  return scaled;
}

}  // namespace rq::quantizing
