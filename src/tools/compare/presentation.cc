// A comparison as text and as JSON.

#include <algorithm>
#include <cmath>

#include "tools/compare/compare.h"
#include "tools/graph_queries.h"
#include "tools/text/json_output.h"

namespace rq {
namespace {

constexpr size_t most_ranked = 10;
constexpr size_t most_listed = 6;

std::string share_in_words(std::optional<double> share) {
  if (!share) return "";
  return *share > 0 && *share < 0.0005 ? "<0.1%" : rq::format("{:.1f}%", 100 * *share);
}

std::string layer_in_words(const Origin& origin) {
  return rq::format("'{}' ({})", brief_name(origin.name), escape(origin.op));
}

std::vector<const LayerError*> in_running_order(const Comparison& comparison) {
  std::vector<const LayerError*> layers(comparison.layers.size());
  for (const LayerError& layer : comparison.layers) layers[layer.position] = &layer;
  return layers;
}

std::string sides_table(const Comparison& comparison, Style style) {
  Table table{{""}, {""}};
  const auto add = [&](const char* role, const Comparison::Side& side) {
    table.add({role, rq::format("{} ({}) on {}", escape(side.path), escape(side.format), side.backend)});
  };
  add("baseline", comparison.baseline);
  add("candidate", comparison.candidate);
  table.add({"samples", grouped(comparison.samples)});
  return table.render(style);
}

std::string outputs_table(const Comparison& comparison, Style style) {
  if (comparison.outputs.empty()) return "No output could be paired.\n";
  const bool has_classes = std::any_of(comparison.outputs.begin(), comparison.outputs.end(),
                                       [](const OutputError& output) { return output.top1_agreement; });
  using enum Table::Align;
  Table table{{"output"}, {"against"}, {"SNR", right}, {has_classes ? "same top-1" : "", right}, {""}};
  for (const OutputError& output : comparison.outputs) {
    table.add({brief_name(output.name), brief_name(output.baseline_tensor),
               output.other_sizes < comparison.samples ? decibels_in_words(output.snr) : "",
               output.top1_agreement ? share_rounded_down(*output.top1_agreement) : "",
               output.other_sizes > 0 ? "of another size in " + counted(output.other_sizes, "sample") : ""});
  }
  return table.render(style);
}

std::string ranking_table(const Comparison& comparison, Style style) {
  using enum Table::Align;
  Table table{{"", right},    {"layer"},        {"operator"},       {"share", right},      {"effect", right},
              {"own", right}, {"total", right}, {"clipped", right}, {"range used", right}, {"cause"}};
  size_t erring = 0;
  for (const LayerError& layer : comparison.layers) {
    if (!layer.cause || ++erring > most_ranked) continue;
    table.add({std::to_string(erring), brief_name(layer.origin.name), escape(layer.origin.op),
               layer.effect_snr ? share_in_words(layer.effect_share) : "",
               layer.effect_snr ? decibels_in_words(*layer.effect_snr) : "", decibels_in_words(layer.own_snr),
               decibels_in_words(layer.total_snr), share_in_words(layer.clipped),
               share_in_words(layer.range_used), layer.cause->code});
  }
  if (erring == 0) return "";
  std::string text = "\n" + table.render(style);
  if (erring > most_ranked)
    text += rq::format("and {} more, which --json and --html list\n", erring - most_ranked);
  return text +
         style.dim(
             "SNR, so higher is better. own: the layer by itself; total: with all before it; "
             "effect: the outputs, if it alone erred.") +
         "\n";
}

std::string causes_in_words(const Comparison& comparison, Style style) {
  std::string text;
  for (size_t rank = 0; rank < comparison.culprit_count(); ++rank) {
    const LayerError& layer = comparison.layers[rank];
    text += rq::format("\n{} {}.\n   Remedy: {}.\n",
                       style.bold(rq::format("{}. {}:", rank + 1, layer_in_words(layer.origin))),
                       layer.cause->reason, layer.cause->remedy);
  }
  return text;
}

std::string unpaired_in_words(const Comparison& comparison, bool in_baseline, bool included) {
  std::vector<std::string> names;
  size_t count = 0;
  for (const UnpairedTensor& tensor : comparison.unpaired) {
    if (tensor.in_baseline != in_baseline || tensor.layer.has_value() != included) continue;
    if (++count <= most_listed) names.push_back(rq::format("'{}'", brief_name(tensor.name)));
  }
  if (count == 0) return "";
  return rq::format("{} of the {}, {}: {}{}\n", counted(count, "unpaired tensor"),
                    in_baseline ? "baseline" : "candidate",
                    included ? "counted in the next layer" : "left out", join(names),
                    count > most_listed ? ", ... (--json lists all)" : "");
}

/// How many layers it takes to make up this much of the outputs' error.
size_t layers_making_up(const Comparison& comparison, double share) {
  std::vector<double> shares;
  shares.reserve(comparison.layers.size());
  for (const LayerError& layer : comparison.layers) shares.push_back(layer.effect_share);
  std::ranges::sort(shares, std::greater());
  size_t count = 0;
  while (count < shares.size() && share > 0) share -= shares[count++];
  return count;
}

std::string blame_in_words(const Comparison& comparison) {
  constexpr size_t many = 5;
  const LayerError& first = comparison.layers.front();
  const LayerError& culprit = comparison.likeliest_culprit();
  std::string text = rq::format("The likeliest culprit is {}, with {} of the outputs' error.",
                                layer_in_words(culprit.origin), share_in_words(culprit.effect_share));
  const auto erased = std::ranges::count(comparison.layers, ErrorSeverity::erasure, &LayerError::severity);
  if (erased > 0) {
    return text + rq::format(" A scale erases {}, ranked first.", counted(erased, "tensor"));
  }
  if (const size_t count = layers_making_up(comparison, 0.8); count >= many)
    text += rq::format(" But the error is spread over many layers: it takes {} to make up 80% of it.", count);
  if (&first != &culprit)
    text += rq::format(" {} ranks first for its fault, {}.", layer_in_words(first.origin), first.cause->code);
  return text;
}

Json side_to_json(const Comparison::Side& side) {
  return Json::object({{"model", side.path},
                       {"format", side.format},
                       {"backend", side.backend.name},
                       {"backend_description", side.backend.description}});
}

Json layer_to_json(const Graph& graph, const LayerError& layer) {
  const std::optional<Diagnostic>& cause = layer.cause;
  return Json::object({{"node", layer.origin.name},
                       {"op", layer.origin.op},
                       {"position", layer.position},
                       {"tensor", comparing::name_of(graph, layer.tensor)},
                       {"baseline_tensor", layer.baseline_tensor},
                       {"own_snr_db", snr_to_json(layer.own_snr)},
                       {"total_snr_db", snr_to_json(layer.total_snr)},
                       {"effect_snr_db", layer.effect_snr ? snr_to_json(*layer.effect_snr) : Json()},
                       {"effect_share", layer.effect_share},
                       {"clipped_share", layer.clipped},
                       {"range_used", layer.range_used},
                       {"cause", cause ? Json(cause->code) : Json()},
                       {"reason", cause ? Json(cause->reason) : Json()},
                       {"remedy", cause ? Json(cause->remedy) : Json()}});
}

}  // namespace

std::string verdict_of(const Comparison& comparison) {
  const std::string extent = rq::format("{} on {}", counted(comparison.layers.size(), "paired tensor"),
                                        counted(comparison.samples, "sample"));
  const LayerError* first = comparison.first_difference();
  if (first == nullptr) {
    const bool outputs_agree = std::all_of(
        comparison.outputs.begin(), comparison.outputs.end(),
        [](const OutputError& output) { return std::isinf(output.snr) && output.other_sizes == 0; });
    if (comparison.outputs.empty())
      return rq::format("No difference in {}, but no output is among them.", extent);
    return rq::format("{} in {}.",
                      outputs_agree ? "No difference" : "The outputs differ, though no layer does by itself,",
                      extent);
  }
  const LayerError& worst = comparison.layers.front();
  std::string verdict;
  if (comparison.one_model)
    verdict = rq::format("The first layer that differs is {}. ", layer_in_words(first->origin));
  if (comparison.has_unexplained_error()) {
    return verdict + rq::format("An output is at {}, far worse than the layers' own errors explain{}.",
                                decibels_in_words(*comparison.bad_output_snr()),
                                comparison.one_model ? ", so run this model on cpu" : "");
  }
  if (comparison.likeliest_culprit().effect_share == 0)
    return verdict + rq::format("{} errs most, but no layer's error reaches the outputs by itself.",
                                layer_in_words(worst.origin));
  return verdict + blame_in_words(comparison);
}

std::string ranking_text(const Comparison& comparison, Style style) {
  return ranking_table(comparison, style);
}

std::string to_text(const Comparison& comparison, Style style) {
  std::string unpaired;
  for (const bool included : {false, true})
    unpaired +=
        unpaired_in_words(comparison, false, included) + unpaired_in_words(comparison, true, included);
  return rq::format("{}\n{}{}{}{}{}\n{}\n", sides_table(comparison, style), outputs_table(comparison, style),
                    ranking_table(comparison, style), causes_in_words(comparison, style),
                    unpaired.empty() ? "" : "\n", unpaired, style.bold(verdict_of(comparison)));
}

Json to_json(const Comparison& comparison) {
  const std::vector<const LayerError*> ordered = in_running_order(comparison);
  const auto output = [&](const OutputError& each) {
    return Json::object({{"name", each.name},
                         {"baseline_tensor", each.baseline_tensor},
                         {"snr_db", each.other_sizes < comparison.samples ? snr_to_json(each.snr) : Json()},
                         {"top1_agreement", each.top1_agreement},
                         {"other_sizes", each.other_sizes}});
  };
  const auto layer = [&](const LayerError& each) { return layer_to_json(comparison.graph, each); };
  const auto unpaired = [&](const UnpairedTensor& each) {
    return Json::object({{"side", each.in_baseline ? "baseline" : "candidate"},
                         {"tensor", each.name},
                         {"node", each.origin.name},
                         {"op", each.origin.op},
                         {"counted_in", each.layer ? Json(ordered[*each.layer]->origin.name) : Json()}});
  };
  const LayerError* first = comparison.first_difference();
  return Json::object({{"baseline", side_to_json(comparison.baseline)},
                       {"candidate", side_to_json(comparison.candidate)},
                       {"samples", comparison.samples},
                       {"verdict", verdict_of(comparison)},
                       {"outputs", json_array(comparison.outputs, output)},
                       {"first_difference", first != nullptr ? Json(first->origin.name) : Json()},
                       {"layers", json_array(comparison.layers, layer)},
                       {"unpaired", json_array(comparison.unpaired, unpaired)}});
}

}  // namespace rq
