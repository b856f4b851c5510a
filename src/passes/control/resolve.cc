// Control flow whose course is known at load becomes straight-line code, which every back end and writer
// takes.
#include <algorithm>
#include <map>

#include "ir/builder.h"
#include "ir/interpreter.h"
#include "ir/regions.h"
#include "ir/subgraph.h"
#include "ir/type_inference.h"
#include "ops/control/control_flow.h"
#include "ops/tensor/concat.h"
#include "ops/work.h"
#include "passes/control/control.h"
#include "passes/fold_constants.h"

namespace rq {
namespace {

using ops::Loop;

// A loop is unrolled only within the first two limits. Unrolling stops once the graph has reached the third,
// so that a small file cannot grow without bound.
constexpr int64_t most_unrolled_iterations = 256;
constexpr int64_t most_unrolled_nodes = 1 << 14;
constexpr size_t most_nodes_after_unrolling = 1 << 18;

/// The part of a loop's body that decides whether it goes on: the condition, and the counters behind it. Its
/// inputs are the iteration and those counters, and its outputs the condition and their next values.
struct LoopCounters {
  Graph graph;
  std::vector<Tensor> initial = {Tensor::scalar(int64_t{0})};
};

/// The carried values that the body's condition follows from, by their indices. Empty if it needs a capture.
std::optional<std::vector<size_t>> counter_indices(const Loop& loop, std::vector<NodeId>& nodes) {
  const Graph& body = loop.region();
  std::map<ValueId, size_t> unread;
  for (size_t i = 1; i < body.inputs().size(); ++i) unread[body.inputs()[i].value] = i - 1;
  std::vector<size_t> indices;
  std::vector<ValueId> wanted = {body.outputs()[0].value};
  for (size_t known = 0; std::exchange(known, wanted.size()) != wanted.size();) {
    const size_t before = indices.size();
    nodes = nodes_needed(body, wanted, [&](ValueId value) {
      if (const auto input = unread.extract(value)) indices.push_back(input.mapped());
      return false;
    });
    constexpr size_t most_counters = 8;
    for (const size_t index : std::span(indices).subspan(before)) {
      if (index >= loop.carried_count() || indices.size() > most_counters) return std::nullopt;
      wanted.push_back(body.outputs()[1 + index].value);
    }
  }
  return indices;
}

/// Empty if the condition depends on data, or on more than a little arithmetic.
std::optional<LoopCounters> counters_of(const Graph& graph, const Node& node) {
  const Loop& loop = *node.op.as<Loop>();
  const Graph& body = loop.region();
  std::vector<NodeId> nodes;
  const std::optional<std::vector<size_t>> indices = counter_indices(loop, nodes);
  const auto is_small = [&](NodeId id) {
    constexpr double most_work = 256;
    return is_static(body, body[id]) && body[id].op.kind() != Kind::shape_query &&
           ops::work_of(body, body[id]) <= most_work;
  };
  if (!indices || !std::ranges::all_of(nodes, is_small)) return std::nullopt;
  LoopCounters counters;
  Extractor copier(body, counters.graph);
  copier.add_input(body.inputs()[0].value, {});
  for (const size_t index : *indices) {
    const Tensor* initial = graph.constant(node.operands[Loop::first_carried + index]);
    if (initial == nullptr) return std::nullopt;
    counters.initial.push_back(*initial);
    copier.add_input(body.inputs()[1 + index].value, {});
  }
  for (const NodeId id : nodes) copier.add_node(body[id]);
  counters.graph.add_output({}, copier.copy_of(body.outputs()[0].value));
  for (const size_t index : *indices)
    counters.graph.add_output({}, copier.copy_of(body.outputs()[1 + index].value));
  counters.graph.prune_and_sort();
  return counters;
}

/// Runs the counters alone. Empty unless that shows the loop to be short.
std::optional<int64_t> iterations_if_short(const Graph& graph, const Node& node) {
  const std::optional<int64_t> count = known_scalar(graph, node.operands[Loop::count]);
  const std::optional<int64_t> starts = known_scalar(graph, node.operands[Loop::condition]);
  if (starts == 0 || count.value_or(1) <= 0) return 0;
  const std::optional<LoopCounters> counters = count && starts ? counters_of(graph, node) : std::nullopt;
  if (!counters) return std::nullopt;
  const auto nodes = static_cast<int64_t>(node.op.regions()[0]->node_count());
  std::vector<Tensor> values = counters->initial;
  for (int64_t done = 1; done <= std::min(most_unrolled_iterations, most_unrolled_nodes / (nodes + 1));
       ++done) {
    values = interpret(counters->graph, values);
    ops::require_one_element("body's condition", values[0].type().extents());
    if (values[0].view().integer(0) == 0 || done == *count) return done;
    values[0] = Tensor::scalar(done);
  }
  return std::nullopt;
}

/// What takes the place of the node's results. Empty if it stays.
std::vector<ValueId> resolved(Graph& graph, const Node& node, bool unrolls) {
  if (const auto* branches = node.op.as<ops::If>()) {
    const std::optional<int64_t> condition = known_scalar(graph, node.operands[0]);
    if (!condition) return {};
    return Inliner(*branches->regions[branches->taken(*condition != 0)],
                   graph)(std::span(node.operands).subspan(1));
  }
  if (!unrolls || graph.node_count() > most_nodes_after_unrolling) return {};
  const std::optional<int64_t> iterations = iterations_if_short(graph, node);
  return iterations ? unrolled(graph, node, *iterations, Inliner(*node.op.regions()[0], graph))
                    : std::vector<ValueId>();
}

// Each round uncovers the next level of nesting, and constants that may settle further conditions. Whatever
// is left after the last is decided at run time.
void resolve_in_rounds(Graph& graph, bool unrolls) {
  constexpr int most_rounds = 32;
  for (int round = 0; round < most_rounds && has_control_flow(graph); ++round) {
    bool has_changed = false;
    for (const NodeId id : graph.nodes()) {
      if (!graph.is_live(id)) continue;
      if (has_changed) infer_node(graph, id);
      if (graph[id].op.kind() != Kind::control) continue;
      const Node node = graph[id];
      const std::vector<ValueId> results =
          in_context([&] { return describe(node); }, [&] { return resolved(graph, node, unrolls); });
      for (size_t i = 0; i < results.size(); ++i) graph.replace(node.results[i], results[i]);
      has_changed |= !results.empty();
    }
    if (!has_changed) return;
    fold_constants_except_dequantize(graph);
  }
}

}  // namespace

std::vector<ValueId> unrolled(Graph& graph, const Node& node, int64_t iterations,
                              FunctionRef<std::vector<ValueId>(std::span<const ValueId>)> inline_body) {
  const Loop& loop = *node.op.as<Loop>();
  Builder builder(graph, node.origins);
  std::vector<ValueId> inputs(node.operands.begin() + Loop::condition, node.operands.end());
  std::vector<std::vector<ValueId>> pieces(node.results.size());
  for (int64_t iteration = 0; iteration < iterations; ++iteration) {
    inputs[0] = builder.constant(Tensor::scalar(iteration));
    const std::vector<ValueId> outputs = inline_body(inputs);
    std::copy_n(outputs.begin() + 1, loop.carried, inputs.begin() + 1);
    for (size_t i = loop.carried_count(); i < pieces.size(); ++i) pieces[i].push_back(outputs[1 + i]);
  }
  std::vector<ValueId> results(inputs.begin() + 1, inputs.begin() + 1 + loop.carried);
  for (size_t i = loop.carried_count(); i < pieces.size(); ++i) {
    results.push_back(iterations == 0
                          ? builder.constant(Tensor::make(loop.empty_result(i), [](const View&) {}))
                          : builder.add(ops::Concat{0}, pieces[i]));
  }
  return results;
}

void inline_known_branches(Graph& graph) { resolve_in_rounds(graph, false); }

void resolve_control_flow(Graph& graph) { resolve_in_rounds(graph, true); }

}  // namespace rq
