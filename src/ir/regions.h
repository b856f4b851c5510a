// Making the regions of control flow, and taking them apart.
//
// A region is first built in the graph around it, where it can read any value, and is then cut out. For the
// body of a loop that adds the outer value %step to a total:
//
//   DraftRegion body(graph, {iteration_type, total_type});
//   body.outputs = {go_on, builder.add(Binary{}, {body.inputs[1], step})};
//   const auto [regions, captures] = close_regions(graph, {&body, 1});     // captures is {%step}
//
// Nothing reads the draft's nodes, so the next `prune_and_sort` drops them. It must come before
// `infer_types`.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace rq {

/// Values that stand for something else while a graph is built. No output of the graph may depend on them.
std::vector<ValueId> add_placeholders(Graph& graph, const std::vector<Type>& types);

struct DraftRegion {
  /// Every node that is added from now on belongs to it, if its outputs need that node.
  DraftRegion(Graph& graph, const std::vector<Type>& input_types);

  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  size_t first_node;
};

struct ClosedRegions {
  /// The inputs of each are its draft's, followed by one for each capture.
  std::vector<Graph> regions;
  /// The outer values that any of them reads, apart from constants, of which they hold copies.
  std::vector<ValueId> captures;
};

/// The regions also get copies of the outer nodes whose results `is_copied` picks.
ClosedRegions close_regions(
    const Graph& graph, std::span<const DraftRegion> drafts,
    FunctionRef<bool(ValueId)> is_copied = [](ValueId) { return false; });

/// Copies a region's nodes into a graph, any number of times. The copies share their constants.
class Inliner {
 public:
  Inliner(const Graph& region, Graph& into);
  /// Returns the values of the region's outputs.
  std::vector<ValueId> operator()(std::span<const ValueId> inputs) const;

 private:
  const Graph& region_;
  Graph& graph_;
  std::vector<std::pair<ValueId, ValueId>> constants_;
};

/// The type that a value has as an input of a region. Inputs that share a dimension's name must agree at run
/// time, so a name is kept only on the outer graph's own inputs, where that is checked already.
class ArgumentTypes {
 public:
  explicit ArgumentTypes(const Graph& graph);
  Type operator()(ValueId value) const;

 private:
  const Graph& graph_;
  bool names_agree_ = true;
};

bool has_control_flow(const Graph& graph);

/// Visits the graph, and then each of its regions in the same way.
void for_each_graph(const Graph& graph, FunctionRef<void(const Graph&)> visit);
/// Replaces each region of the graph's own nodes by a copy that `rewrite` has edited.
void rewrite_regions(Graph& graph, FunctionRef<void(Graph&)> rewrite);

}  // namespace rq
