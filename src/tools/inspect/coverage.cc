#include "tools/inspect/coverage.h"

#include <map>

#include "base/checked.h"
#include "ir/solver.h"
#include "plan/node_names.h"
#include "tools/inspect/coverage_obstacles.h"

namespace rq {
namespace {

int64_t work_of(const Graph& graph, const Node& node) {
  int64_t work = macs_of(graph, node);
  if (work > 0) return work;
  for (const ValueId result : node.results) work = std::max(work, graph.type(result).element_count());
  // Picking a few rows from a table costs no more for a longer table.
  if (node.op.kind() == Kind::movement) return work;
  for (const ValueId operand : node.reads()) work = std::max(work, graph.type(operand).element_count());
  return work;
}

struct ObstacleGroup {
  Obstacle obstacle;
  std::vector<const FloatOperator*> operators{};
  int64_t work = 0;
};

std::vector<ObstacleGroup> grouped_by_obstacle(const std::vector<FloatOperator>& operators) {
  std::vector<ObstacleGroup> groups;
  for (const FloatOperator& each : operators) {
    auto group = std::find_if(groups.begin(), groups.end(), [&](const ObstacleGroup& other) {
      return other.obstacle.reason == each.obstacle.reason;
    });
    if (group == groups.end()) group = groups.insert(group, {each.obstacle});
    group->operators.push_back(&each);
    group->work = checked_add(group->work, each.work);
  }
  // Equals stay in running order, which is that of the addresses.
  std::sort(groups.begin(), groups.end(), [](const ObstacleGroup& a, const ObstacleGroup& b) {
    return std::pair(b.work, a.operators[0]) < std::pair(a.work, b.operators[0]);
  });
  for (ObstacleGroup& group : groups) {
    std::sort(group.operators.begin(), group.operators.end(),
              [](const FloatOperator* a, const FloatOperator* b) {
                return std::pair(b->work, a) < std::pair(a->work, b);
              });
  }
  return groups;
}

}  // namespace

Coverage coverage_of(const Graph& graph) {
  const ObstacleFinder obstacles(graph);
  Coverage coverage;
  // One node of the file may have become several here.
  std::map<Origin, size_t> listed;
  int64_t total_work = 0;
  int64_t float_work = 0;
  bool all_static = true;
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if (!computes(node)) continue;
    const bool known = is_static(graph, node);
    const int64_t work = known ? work_of(graph, node) : 0;
    all_static &= known;
    total_work = checked_add(total_work, work);
    if (!uses_floats(graph, node)) continue;

    float_work += work;
    const Origin origin = principal_origin(graph, node);
    std::vector<FloatOperator>& operators = coverage.float_operators;
    const auto [entry, is_new] = listed.try_emplace(origin, operators.size());
    if (is_new) operators.push_back({origin, obstacles.of(node)});
    operators[entry->second].work += work;
  }
  if (all_static) {
    coverage.integer_share =
        float_work == 0 ? 1 : 1 - static_cast<double>(float_work) / static_cast<double>(total_work);
  }
  return coverage;
}

std::string to_text(const std::vector<FloatOperator>& operators, Style style) {
  constexpr size_t most_listed = 8;
  std::string text;
  for (const auto& [obstacle, members, work] : grouped_by_obstacle(operators)) {
    const std::string heading =
        rq::format("{} in float: {}", counted(members.size(), "operator"), obstacle.reason);
    text += rq::format("\n{}\n", style.bold(heading));
    for (size_t i = 0; i < std::min(members.size(), most_listed); ++i) {
      text +=
          rq::format("  {} {}\n", escape(members[i]->origin.op), quote_node_name(members[i]->origin.name));
    }
    if (members.size() > most_listed) {
      text += rq::format("  and {} more, which --json lists\n", members.size() - most_listed);
    }
    text += rq::format("  Remedy: {}.\n", obstacle.remedy);
  }
  return text;
}

void require_integers(const Coverage& coverage) {
  if (coverage.float_operators.empty()) return;
  const auto& [origin, obstacle, work] = coverage.float_operators.front();
  fail("expected integer operators only, found {} in float. The first is node {} ({}): {}. Remedy: {}",
       coverage.float_operators.size(), quote_node_name(origin.name), escape(origin.op), obstacle.reason,
       obstacle.remedy);
}

Json to_json(const FloatOperator& node) {
  return Json::object({{"node", node.origin.name},
                       {"op", node.origin.op},
                       {"reason", node.obstacle.reason},
                       {"remedy", node.obstacle.remedy}});
}

}  // namespace rq
