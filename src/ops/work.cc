#include "ops/work.h"

#include "ir/solver.h"
#include "ops/nn/non_max_suppression.h"
#include "ops/nn/pool.h"
#include "ops/nn/select_boxes.h"

namespace rq::ops {
namespace {

double elements_in(const Graph& graph, ValueId value) {
  return value == ValueId::none ? 0 : static_cast<double>(graph.type(value).element_count());
}

/// Only the cells inside the input are visited.
template <class Pool>
double cells_in_window(const Pool& pool, const Extents& image) {
  double cells = 1;
  for (int axis = 0; axis < pool.kernel.size(); ++axis)
    cells *= static_cast<double>(std::min(pool.kernel[axis], image[first_spatial_axis(pool.layout) + axis]));
  return cells;
}

}  // namespace

double inner_work_of(const Graph& graph, const Node& node) {
  if (!is_static(graph, node)) return 0;
  const double results = elements_in(graph, node.result());
  if (const auto* pool = node.op.as<MaxPool>())
    return results * cells_in_window(*pool, graph.type(node.operands[0]).extents());
  if (const auto* pool = node.op.as<AveragePool>())
    return results * cells_in_window(*pool, graph.type(node.operands[0]).extents());
  // Each score's box may be compared with every box that was kept.
  if (node.op.is<NonMaxSuppression, SelectBoxes>()) return results * elements_in(graph, node.operands[1]);
  return static_cast<double>(macs_of(graph, node));
}

double work_of(const Graph& graph, const Node& node) {
  if (!is_static(graph, node) || node.op.kind() == Kind::shape_query) return 0;
  double work = inner_work_of(graph, node);
  for (const ValueId operand : node.operands) work += elements_in(graph, operand);
  for (const ValueId result : node.results) work += elements_in(graph, result);
  return work;
}

}  // namespace rq::ops
