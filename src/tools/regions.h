// How the tools see inside control flow: as one graph without scopes.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "tools/probe.h"

namespace rq {

/// The graph with one copy of each region's nodes beside its own, for counting and judging them. The regions'
/// outputs become further outputs, and what changes between iterations further inputs. It is not for running.
Graph with_regions_flattened(Graph graph);

/// What each `If` and `Loop` did in one run, in the order in which they began: the index of the branch, or
/// the number of iterations.
using Trace = std::vector<int64_t>;

/// A loop of more iterations stays one node, and has this in the trace.
inline constexpr int64_t most_followed_iterations = 64;
inline constexpr int64_t closed_loop = -1;

/// Finds the trace that a graph takes, by running it on `cpu`.
class Tracer {
 public:
  explicit Tracer(Graph graph) : graph_(std::move(graph)) {}
  Trace trace_for(std::span<const Tensor> inputs);
  /// The graph as straight-line code, which is right for all inputs that take this trace.
  Graph along(const Trace& trace) const;

 private:
  /// Returns the outputs.
  std::vector<Tensor> follow(const Graph& graph, std::span<const Tensor> inputs, Trace& trace);
  void follow_loop(const Node& node, std::span<const Tensor> operands, Trace& trace);

  Graph graph_;
  /// For the graph and each region. It shows the outputs, and then the operands of all control flow.
  std::map<const Graph*, Probe> probes_;
};

}  // namespace rq
