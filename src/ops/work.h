// Telling work that takes a moment from work that takes a day.
#pragma once

#include "ir/graph.h"

namespace rq::ops {

/// Roughly the steps that the node's definition takes, right to an order of magnitude: the elements that it
/// reads and writes, its multiply-adds, and the cells of its windows. 0 while the node is not static.
double work_of(const Graph& graph, const Node& node);

/// The part of that which is not in proportion to the size of its tensors. 0 for most operators.
double inner_work_of(const Graph& graph, const Node& node);

}  // namespace rq::ops
