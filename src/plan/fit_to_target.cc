#include "plan/fit_to_target.h"

#include <tuple>

#include "base/checked.h"
#include "ir/solver.h"
#include "ir/subgraph.h"
#include "passes/fold_constants.h"
#include "plan/partition.h"

namespace rq {
namespace {

using MadeRepairs = std::vector<MadeRepair>;
/// Of nodes in the file, each with its operator.
using Names = std::set<std::pair<std::string, std::string>>;

void settle(Graph& graph) {
  graph.tidy();
  fold_constants(graph);
}

void note_repair(MadeRepairs& made, const Repair& repair, const Origin& node) {
  auto entry = std::find_if(made.begin(), made.end(),
                            [&](const MadeRepair& each) { return each.repair.name == repair.name; });
  if (entry == made.end()) entry = made.insert(entry, {repair});
  if (entry->nodes.empty() || entry->nodes.back() != node) entry->nodes.push_back(node);
}

/// A graph after its nodes have been repaired, and what is still refused in it.
struct Outcome {
  Graph graph;
  MadeRepairs made{};
  std::vector<NodeId> refused{};

  /// Less is better. Nodes that a repair added count last, since they replace none of the user's.
  std::tuple<int64_t, int64_t, size_t> loss() const {
    int64_t macs = 0;
    int64_t named = 0;
    for (const NodeId id : refused) {
      macs = checked_add(macs, macs_of(graph, graph[id]));
      named += graph[id].origins.empty() ? 0 : 1;
    }
    return {macs, named, refused.size()};
  }
};

class Repairer {
 public:
  explicit Repairer(const Target& target, Names kept_exact = {})
      : target_(target), repairs_(target.repairs()), kept_exact_(std::move(kept_exact)) {}

  MadeRepairs repair(Graph& graph) const {
    Outcome best = repair_nodes(graph, {});
    MadeRepairs of_graph;
    for (const Repair& repair : repairs_) {
      if (repair.of_graph == nullptr || best.refused.empty()) continue;
      Graph rewritten = graph;
      repair.of_graph(rewritten);
      settle(rewritten);
      Outcome outcome = repair_nodes(rewritten, {});
      if (outcome.loss() >= best.loss()) continue;
      of_graph.push_back({repair, rescued(best, outcome)});
      graph = std::move(rewritten);
      best = std::move(outcome);
    }
    graph = std::move(best.graph);
    of_graph.insert(of_graph.end(), best.made.begin(), best.made.end());
    return of_graph;
  }

 private:
  using Used = std::vector<const Repair*>;

  static Origins rescued(const Outcome& before, const Outcome& after) {
    Names passed_over;
    const auto is_new = [&](const Origin& origin) {
      return passed_over.emplace(origin.name, origin.op).second;
    };
    for (const NodeId id : after.refused) is_new(principal_origin(after.graph, after.graph[id]));
    Origins nodes;
    for (const NodeId id : before.refused) {
      if (Origin origin = principal_origin(before.graph, before.graph[id]); is_new(origin))
        nodes.push_back(std::move(origin));
    }
    return nodes;
  }

  /// No repair applies to what it has built itself, so the recursion is as deep as their list is long.
  Outcome repair_nodes(Graph graph, const Used& used) const {
    Outcome outcome{std::move(graph)};
    Graph& edited = outcome.graph;
    const auto judge_all = [&] {
      outcome.refused = edited.nodes();
      std::erase_if(outcome.refused, [&](NodeId id) { return !target_.judge(edited, edited[id]); });
    };
    judge_all();
    for (const NodeId id : outcome.refused) {
      if (edited.is_live(id) && edited[id].results.size() == 1) repair_node(edited, id, used, outcome.made);
    }
    if (outcome.made.empty()) return outcome;
    settle(edited);
    judge_all();
    return outcome;
  }

  void repair_node(Graph& graph, NodeId id, const Used& used, MadeRepairs& made) const {
    const Origin origin = principal_origin(graph, graph[id]);
    const bool stays_exact = kept_exact_.contains({origin.name, origin.op});
    Subgraph alone = extract(graph, std::array{id});
    for (const Repair& repair : repairs_) {
      if (repair.of_node == nullptr || std::find(used.begin(), used.end(), &repair) != used.end()) continue;
      if (stays_exact && !repair.error_bound.empty()) continue;
      Graph trial = alone.graph;
      const Node& node = trial[trial.nodes().front()];
      Builder builder(trial, node.origins);
      const ValueId replacement = repair.of_node(node, builder);
      if (replacement == ValueId::none) continue;
      trial.replace(node.result(), replacement);
      settle(trial);
      Used now_used = used;
      now_used.push_back(&repair);
      Outcome outcome = repair_nodes(std::move(trial), now_used);
      if (!outcome.refused.empty()) continue;

      note_repair(made, repair, origin);
      for (const MadeRepair& further : outcome.made) note_repair(made, further.repair, origin);
      alone.graph = std::move(outcome.graph);
      splice(graph, alone);
      return;
    }
  }

  const Target& target_;
  std::vector<Repair> repairs_;
  Names kept_exact_;
};

Names left_behind(const Graph& graph, const Target& target, std::optional<int64_t> min_macs) {
  Names names;
  for (const RefusedNode& refused : partition(graph, target, min_macs).refused) {
    if (refused.refusal.rule != region_size_rule) continue;
    const Origin origin = principal_origin(graph, graph[refused.node]);
    names.emplace(origin.name, origin.op);
  }
  return names;
}

MadeRepairs repair_what_is_offloaded(Graph& graph, const Target& target, std::optional<int64_t> min_macs) {
  const Graph before = graph;
  MadeRepairs made = Repairer(target).repair(graph);
  if (made.empty() || min_macs == 0) return made;
  const Names left = left_behind(graph, target, min_macs);
  const auto is_left = [&](const Origin& node) { return left.contains({node.name, node.op}); };
  const auto errs_in_vain = [&](const MadeRepair& each) {
    return !each.repair.error_bound.empty() && std::any_of(each.nodes.begin(), each.nodes.end(), is_left);
  };
  if (std::any_of(made.begin(), made.end(), errs_in_vain)) {
    graph = before;
    made = Repairer(target, left).repair(graph);
  }
  for (MadeRepair& each : made) std::erase_if(each.nodes, is_left);
  std::erase_if(made, [](const MadeRepair& each) { return each.nodes.empty(); });
  return made;
}

/// A target sees only static types, so where some are open it is given the part before them.
MadeRepairs on_known_shapes(Graph& graph, FunctionRef<MadeRepairs(Graph&)> edit) {
  const std::vector<bool> known = nodes_with_known_shapes(graph);
  std::vector<NodeId> nodes = graph.nodes();
  if (std::erase_if(nodes, [&](NodeId id) { return !known[index_of(id)]; }) == 0) return edit(graph);
  Subgraph part = extract(graph, nodes);
  MadeRepairs made = edit(part.graph);
  splice(graph, part);
  graph.tidy();
  return made;
}

}  // namespace

std::vector<MadeRepair> repair_for_target(Graph& graph, const Target& target) {
  return on_known_shapes(graph, [&](Graph& part) { return Repairer(target).repair(part); });
}

std::vector<MadeRepair> fit_to_target(Graph& graph, const Target& target, std::optional<int64_t> min_macs) {
  return on_known_shapes(graph, [&](Graph& part) {
    target.prepare(part);
    settle(part);
    return repair_what_is_offloaded(part, target, min_macs);
  });
}

}  // namespace rq
