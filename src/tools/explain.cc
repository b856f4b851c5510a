#include "tools/explain.h"

#include <cmath>

#include "base/files.h"
#include "ir/type_inference.h"
#include "passes/fold_constants.h"
#include "runtime/backends.h"
#include "runtime/normalized_model.h"
#include "tools/regions.h"
#include "tools/targets.h"
#include "tools/text/json_output.h"

namespace rq {
namespace {

/// The graph with an open first dimension as 1 and any other as `extent`, if the model allows that.
std::optional<Graph> with_assumed_extents(Graph graph, int64_t extent) {
  try {
    for (const Port& input : graph.inputs()) {
      const Shape& shape = graph.type(input.value).shape;
      if (!shape.ranked()) return std::nullopt;
      Extents extents;
      for (const Dim& dim : shape.dims())
        extents.push_back(dim.known() ? dim.extent() : extents.empty() ? 1 : extent);
      graph.refine(input.value, {.shape = extents});
    }
    fold_constants(graph);
  } catch (const Error&) {
    return std::nullopt;
  }
  return graph;
}

/// A target that compiles for the shapes that arrive is judged on likely ones.
void assume_shapes(Explanation& explanation) {
  Graph& graph = explanation.graph;
  std::vector<size_t> open;
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    if (!graph.type(graph.inputs()[i].value).is_static()) open.push_back(i);
  }
  if (open.empty()) return;
  // Try the usual size of a picture first, then sizes that a small network or a fixed reshape may allow.
  for (const int64_t extent : {224, 32, 1}) {
    std::optional<Graph> assumed = with_assumed_extents(graph, extent);
    if (!assumed) continue;
    graph = std::move(*assumed);
    const auto described = [&](size_t index) {
      const Port& input = graph.inputs()[index];
      return rq::format("{} as {}", quote(input.name), graph.type(input.value).shape);
    };
    explanation.unchecked.push_back(
        rq::format("Other input shapes: this takes {}. --shape chooses.", join(open, " and ", described)));
    return;
  }
}

bool multiplies(const Partitioning& partitioning) {
  return std::any_of(partitioning.partitions.begin(), partitioning.partitions.end(),
                     [](const Partition& part) { return part.macs > 0; });
}

double offloaded_share(const Partitioning& partitioning) {
  const bool counts_macs = multiplies(partitioning);
  double offloaded = 0;
  double all = 0;
  for (const Partition& part : partitioning.partitions) {
    const auto work = static_cast<double>(counts_macs ? part.macs : std::ssize(part.nodes));
    offloaded += part.offloaded ? work : 0;
    all += work;
  }
  return all == 0 ? 1 : offloaded / all;
}

std::vector<FloatOperator> offloaded_among(std::vector<FloatOperator> operators,
                                           const Explanation& explanation) {
  std::set<Origin> refused;
  for (const RefusedNode& each : explanation.partitioning.refused)
    refused.insert(principal_origin(explanation.graph, explanation.graph[each.node]));

  std::erase_if(operators, [&](const FloatOperator& each) { return refused.contains(each.origin); });
  return operators;
}

/// It rounds down, so that only the whole model shows as 100%.
std::string percent(double share) { return rq::format("{}%", std::floor(share * 1000) / 10); }

std::string verdict_on(const Explanation& explanation, const Target& target) {
  const auto& [partitions, refused] = explanation.partitioning;
  const std::string& name = explanation.target;
  if (refused.empty()) {
    const size_t repairs = explanation.repairs.size();
    return rq::format("{} takes the whole model{}{}.", name,
                      repairs == 0 ? "" : " after " + counted(repairs, "repair"),
                      explanation.unchecked.empty() ? "" : ", by the rules that could be checked");
  }
  if (explanation.has_open_inputs)
    return rq::format("{} cannot be judged until the inputs' shapes are fixed: give them with --shape.",
                      name);
  if (!target.has_fallback())
    return rq::format("{} cannot take this model: it refuses {}.", name, counted(refused.size(), "node"));
  const auto regions = std::count_if(partitions.begin(), partitions.end(),
                                     [](const Partition& part) { return part.offloaded; });
  if (regions == 0) return rq::format("{} takes none of this model; it all falls back to cpu.", name);
  return rq::format("{} takes {} of the {} in {}; {} back to cpu.", name,
                    percent(explanation.offloaded_share),
                    multiplies(explanation.partitioning) ? "MACs" : "nodes", counted(regions, "region"),
                    counted(refused.size(), "node") + (refused.size() == 1 ? " falls" : " fall"));
}

/// The file's nodes in a partition, each once. With `all`, also those that a QDQ group has absorbed.
Origins file_nodes(const Graph& graph, const Partition& part, bool all) {
  Origins nodes;
  std::set<Origin> seen;
  const auto add = [&](const Origin& origin) {
    if (seen.insert(origin).second) nodes.push_back(origin);
  };
  for (const NodeId id : part.nodes) {
    const Node& node = graph[id];
    if (!node.origins.empty()) std::for_each_n(node.origins.begin(), all ? node.origins.size() : 1, add);
  }
  if (nodes.empty()) {
    for (const Origin& origin : principal_origins(graph, part.nodes)) add(origin);
  }
  return nodes;
}

std::string partition_table(const Explanation& explanation, Style style) {
  constexpr auto right = Table::Align::right;
  Table table({{"Partition", right},
               {"Runs on"},
               {"Nodes", right},
               {"MACs", right},
               {"Bytes in", right},
               {"Bytes out", right},
               {"Starts at"}});
  for (int number = 1; const Partition& part : explanation.partitioning.partitions) {
    table.add({std::to_string(number++), part.offloaded ? explanation.backend : "cpu",
               grouped(std::ssize(part.nodes)), grouped(part.macs), grouped(part.input_bytes),
               grouped(part.output_bytes), list_nodes({file_nodes(explanation.graph, part, false).front()})});
  }
  return table.render(style);
}

MadeRepair fixed_shapes_repair(const Graph& graph, const NamedShapes& shapes) {
  MadeRepair made{{.name = "fix-shape", .summary = "fixes the dynamic dimensions as --shape gives them"}};
  for (const Port& input : graph.inputs()) {
    const std::vector<Dim>& dims = graph.type(input.value).shape.dims();
    const bool is_given = std::ranges::any_of(shapes, [&](const auto& shape) {
      return shape.first == input.name || std::ranges::count(dims, shape.first, &Dim::name) != 0;
    });
    if (is_given && !graph.type(input.value).is_static()) made.nodes.push_back({input.name, "input"});
  }
  return made;
}

}  // namespace

Explanation explain(const ModelFile& model, const Target& target, std::optional<int64_t> min_partition_macs) {
  Explanation explanation{target.name(), target.backend(), model.graph};
  explanation.unchecked = target.unchecked_rules();
  if (!target.needs_fixed_shapes()) assume_shapes(explanation);
  explanation.has_open_inputs = std::ranges::any_of(explanation.graph.inputs(), [&](const Port& input) {
    return !explanation.graph.type(input.value).is_static();
  });
  explanation.graph = with_regions_flattened(std::move(explanation.graph));
  std::vector<FloatOperator> in_float = coverage_of(explanation.graph).float_operators;
  explanation.repairs = fit_to_target(explanation.graph, target, min_partition_macs);
  explanation.partitioning = partition(explanation.graph, target, min_partition_macs);
  explanation.float_operators = offloaded_among(std::move(in_float), explanation);
  explanation.offloaded_share = offloaded_share(explanation.partitioning);
  const std::vector<bool> known = nodes_with_static_shapes(explanation.graph);
  if (target.has_fallback() && std::find(known.begin(), known.end(), false) != known.end()) {
    explanation.unchecked.emplace_back(
        "The nodes with dynamic shapes, which count as refused here. A run judges them for the shapes that "
        "it meets, and compiles again for each.");
  }
  explanation.verdict = verdict_on(explanation, target);
  return explanation;
}

Explanation explain(const std::string& path, const std::string& target, const Options& options,
                    FunctionRef<void(const std::string&)> warn) {
  const std::unique_ptr<Target> rules = make_target(target, options.settings);
  const Bytes bytes = read_file(path);
  const EntryPoint entry{.signature = options.signature,
                         .follows_given_shapes = is_backend(rules->backend())};
  return in_context([&] { return escape(path); },
                    [&] {
                      ModelFile model = read_model(bytes, DataFolder(path), entry);
                      MadeRepair fixed = fixed_shapes_repair(model.graph, options.shapes);
                      normalize_model(model, options.shapes);
                      for (const std::string& warning : model.warnings) warn(warning);
                      Explanation explanation = explain(model, *rules, options.min_partition_macs);
                      if (!fixed.nodes.empty() && rules->needs_fixed_shapes()) {
                        explanation.repairs.insert(explanation.repairs.begin(), std::move(fixed));
                        explanation.verdict = verdict_on(explanation, *rules);
                      }
                      return explanation;
                    });
}

std::string to_text(const Explanation& explanation, Style style) {
  std::string text = partition_table(explanation, style);
  for (const auto& [refusal, nodes] : grouped_refusals(explanation.graph, explanation.partitioning)) {
    text +=
        rq::format("\n{} {}\n  {}.\n  Remedy: {}.\n", style.alarm("Refused by rule " + refusal.code + ":"),
                   list_nodes(nodes), refusal.reason, refusal.remedy);
  }
  for (const MadeRepair& made : explanation.repairs) text += "\n" + to_text(made, style);
  text += to_text(explanation.float_operators, style);
  if (!explanation.unchecked.empty()) text += rq::format("\n{}\n", style.bold("Not checked"));
  for (const std::string& sentence : explanation.unchecked) text += rq::format("  {}\n", sentence);
  return rq::format("{}\n{}\n", text, style.bold(explanation.verdict));
}

std::string to_text(const MadeRepair& made, Style style) {
  const Repair& repair = made.repair;
  return rq::format("{} {}\n  It {}. {}.\n", style.bold(rq::format("Repaired by {}:", repair.name)),
                    list_nodes(made.nodes), repair.summary,
                    repair.is_exact() ? "Exact" : rq::format("Error: {}", repair.error_bound));
}

Json to_json(const MadeRepair& made) {
  const Repair& repair = made.repair;
  return Json::object({{"repair", repair.name},
                       {"summary", repair.summary},
                       {"exact", repair.is_exact()},
                       {"error_bound", repair.is_exact() ? Json() : Json(repair.error_bound)},
                       {"nodes", json_array(made.nodes, [](const Origin& node) { return node.name; })}});
}

Json to_json(const Explanation& explanation) {
  const Graph& graph = explanation.graph;
  const auto partition = [&](const Partition& part) {
    return Json::object(
        {{"backend", part.offloaded ? explanation.backend : "cpu"},
         {"nodes", json_array(file_nodes(graph, part, true), [](const Origin& node) { return node.name; })},
         {"macs", part.macs},
         {"input_bytes", part.input_bytes},
         {"output_bytes", part.output_bytes}});
  };
  Json refused = Json::array();
  std::set<std::pair<Origin, std::string>> listed;
  for (const auto& [id, refusal] : explanation.partitioning.refused) {
    const Origin origin = principal_origin(graph, graph[id]);
    if (!listed.emplace(origin, refusal.code).second) continue;
    refused.push_back(Json::object({{"node", origin.name},
                                    {"op", origin.op},
                                    {"rule", refusal.code},
                                    {"reason", refusal.reason},
                                    {"remedy", refusal.remedy}}));
  }
  const auto as_json = [](const auto& each) { return to_json(each); };
  return Json::object({{"target", explanation.target},
                       {"verdict", explanation.verdict},
                       {"offloaded_share", explanation.offloaded_share},
                       {"partitions", json_array(explanation.partitioning.partitions, partition)},
                       {"refused", std::move(refused)},
                       {"repairs", json_array(explanation.repairs, as_json)},
                       {"float_operators", json_array(explanation.float_operators, as_json)},
                       {"unchecked", explanation.unchecked}});
}

}  // namespace rq
