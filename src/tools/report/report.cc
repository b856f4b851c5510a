#include "tools/report/report.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "tools/inputs/made_up_inputs.h"
#include "tools/report/page.h"
#include "tools/text/json_output.h"

namespace rq {
namespace report {
namespace {

/// Without its folders, which a bug report should not give away, unless the name alone says nothing.
std::string title_of(const std::string& path) {
  size_t slash = path.rfind('/');
  const bool is_generic = path.compare(slash + 1, 6, "model.") == 0;
  if (is_generic && slash != std::string::npos && slash > 0) slash = path.rfind('/', slash - 1);
  return escape(path.substr(slash + 1));
}

std::string bytes_for_people(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (bytes < 1024) return rq::format("{} B", bytes);
  return bytes < (1 << 20) ? rq::format("{:.1f} KiB", size / 1024)
                           : rq::format("{:.1f} MiB", size / (1 << 20));
}

std::string count_for_people(int64_t count) {
  const auto size = static_cast<double>(count);
  if (size < 1e6) return grouped(count);
  return size < 1e9 ? rq::format("{:.1f} M", size / 1e6) : rq::format("{:.2f} G", size / 1e9);
}

Benchmark profile_of(const std::shared_ptr<const Model>& model, std::span<const Tensor> inputs) {
  Context context(model);
  return bench(context, inputs, {.runs = 7, .profile = true}, [](double /*done*/) {});
}

/// A model that cannot run here still gets the rest of its page.
std::optional<Benchmark> add_profile(Page& page, ReportNote note, FunctionRef<Benchmark()> measure) {
  try {
    Benchmark benchmark = measure();
    page.add_timing(benchmark, rq::format("{}, {}", benchmark.backend, counted(benchmark.threads, "thread")));
    return benchmark;
  } catch (const Error& error) {
    note(rq::format("the report has no times: {}", error.what()));
    page.add_list("No times or arena", {error.what()});
    return std::nullopt;
  }
}

void add_time_figure(Page& page, const Benchmark& benchmark) {
  const double milliseconds = benchmark.milliseconds(0.5);
  page.add_figure(rq::format("{:.{}f} ms", milliseconds, milliseconds < 1 ? 3 : 1), "for one run");
}

/// An accelerator runs each of its regions as one step.
void mark_regions(Page& page, const Graph& graph, const Model& model, const Benchmark& benchmark) {
  const std::string& backend = model.options().backend;
  if (backend == "cpu" || backend == "reference") return;
  for (const NodeId id : graph.nodes()) {
    if (const std::optional<size_t> index = page.card_of(graph[id].result()))
      page.card(*index).backend = "cpu";
  }
  for (const StepTime& time : benchmark.steps) {
    if (time.step.op != "region") continue;
    for (const Origin& origin : time.step.origins) {
      for (const size_t index : page.cards_of(origin)) page.card(index).backend = escape(backend);
    }
  }
}

void add_float_operators(Page& page, const std::vector<FloatOperator>& operators) {
  std::map<std::pair<std::string_view, std::string_view>, std::set<size_t>> by_obstacle;
  for (const auto& [origin, obstacle, work] : operators) {
    const std::vector<size_t> cards = page.cards_of(origin);
    by_obstacle[{obstacle.reason, obstacle.remedy}].insert(cards.begin(), cards.end());
  }
  for (const auto& [obstacle, cards] : by_obstacle)
    page.add_finding({"In float", std::string(obstacle.first), std::string(obstacle.second)},
                     {cards.begin(), cards.end()});
}

void add_partitions(Page& page, const Explanation& explanation) {
  const Graph& graph = explanation.graph;
  for (int number = 1; const Partition& part : explanation.partitioning.partitions) {
    for (const NodeId id : part.nodes) {
      const std::optional<size_t> index = page.card_of(graph[id].result());
      if (!index) continue;
      page.card(*index).backend = part.offloaded ? explanation.backend : "cpu";
      page.card(*index).facts.emplace_back("partition", std::to_string(number));
    }
    number += 1;
  }

  std::map<std::string, size_t> group_of_reason;
  std::vector<std::pair<Diagnostic, std::vector<size_t>>> groups;
  for (const auto& [id, refusal] : explanation.partitioning.refused) {
    const auto [entry, is_new] = group_of_reason.try_emplace(refusal.reason, groups.size());
    if (is_new) groups.push_back({{"Refused: " + refusal.code, refusal.reason, refusal.remedy}, {}});
    if (const std::optional<size_t> index = page.card_of(graph[id].result()))
      groups[entry->second].second.push_back(*index);
  }
  for (const auto& [advice, cards] : groups) page.add_finding(advice, cards);
}

void add_repairs(Page& page, const std::vector<MadeRepair>& repairs) {
  for (const auto& [repair, nodes] : repairs) {
    std::set<size_t> cards;
    for (const Origin& origin : nodes) {
      for (const size_t index : page.cards_of(origin)) cards.insert(index);
    }
    const std::string error =
        repair.error_bound.empty() ? "no byte changes" : rq::format("the error is {}", repair.error_bound);
    page.add_finding(
        {rq::format("Repaired: {}", repair.name), rq::format("the repair {}; {}", repair.summary, error), ""},
        {cards.begin(), cards.end()});
  }
}

/// An exact layer has an infinite SNR, which is written as null. The page's script shows that as exact.
Json error_to_json(const LayerError& layer, size_t rank) {
  return Json::object({{"rank", layer.cause ? Json(rank + 1) : Json()},
                       {"share", layer.effect_snr ? Json(layer.effect_share) : Json()},
                       {"effect", layer.effect_snr},
                       {"own", layer.own_snr},
                       {"total", layer.total_snr},
                       {"clipped", layer.clipped},
                       {"rangeUsed", layer.range_used},
                       {"partner", escape(layer.baseline_tensor)}});
}

void add_layer_errors(Page& page, const Comparison& comparison) {
  for (size_t rank = 0; rank < comparison.layers.size(); ++rank) {
    const LayerError& layer = comparison.layers[rank];
    const std::optional<size_t> index = page.card_of(layer.principal);
    // A node with several results shows the worst.
    if (!index || !page.card(*index).error.is_null()) continue;
    page.card(*index).error = error_to_json(layer, rank);
    if (!layer.cause) continue;
    const bool is_major = rank < comparison.culprit_count();
    const Diagnostic& advice = *layer.cause;
    is_major ? page.add_finding(advice, {*index}) : page.card(*index).advice.push_back(advice);
  }
}

void add_outputs(Page& page, const Comparison& comparison) {
  const OutputError* worst = nullptr;
  std::vector<std::string> lines;
  for (const OutputError& output : comparison.outputs) {
    std::string line = rq::format("{} against {}", quote(output.name), quote(output.baseline_tensor));
    if (output.other_sizes < comparison.samples) {
      line += ": " + decibels_in_words(output.snr);
      if (worst == nullptr || output.snr < worst->snr) worst = &output;
    }
    if (output.top1_agreement) line += ", same top-1 in " + share_rounded_down(*output.top1_agreement);
    if (output.other_sizes > 0) line += ", of another size in " + counted(output.other_sizes, "sample");
    lines.push_back(std::move(line));
  }
  page.add_list("Outputs", lines);
  if (worst == nullptr) return;
  page.add_figure(decibels_in_words(worst->snr), lines.size() > 1 ? "worst output's SNR" : "output SNR");
  if (worst->top1_agreement) page.add_figure(share_rounded_down(*worst->top1_agreement), "same top-1");
}

void add_unpaired(Page& page, const Comparison& comparison) {
  std::vector<std::string> lines;
  lines.reserve(comparison.unpaired.size());
  for (const UnpairedTensor& tensor : comparison.unpaired) {
    lines.push_back(rq::format("{} ({}) of the {}, {}", quote(tensor.name), escape(tensor.origin.op),
                               tensor.in_baseline ? "baseline" : "candidate",
                               tensor.layer ? "counted in the next layer" : "left out"));
  }
  page.add_list("Unpaired tensors", lines);
}

}  // namespace
}  // namespace report

void check_report_path(const std::string& path) {
  struct stat status = {};
  const bool holds_data = stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0;
  if (!holds_data) return;
  const Bytes old = read_file(path);
  // A link or a model may be named like a page too.
  std::error_code ignored;
  const std::filesystem::path extension = std::filesystem::canonical(path, ignored).extension();
  const bool is_text = std::ranges::none_of(old.text().substr(0, 1024), [](unsigned char c) {
    return c < ' ' && c != '\n' && c != '\r' && c != '\t';
  });
  require(
      old.text().starts_with("<!doctype html>") || (is_text && (extension == ".html" || extension == ".htm")),
      "expected a name for the report, found {}, which is another kind of file", quote(path));
}

void write_report(const std::string& path, std::string_view html) {
  check_report_path(path);
  write_file(path, html);
}

std::string html_report(const std::string& path, const std::shared_ptr<const Model>& model,
                        const Inspection& inspection, ReportNote note) {
  using namespace report;
  const Graph graph = graph_for_assumed_inputs(*model);
  Page page("inspect", title_of(path), graph);
  page.set_verdict(
      rq::format("{}, with {}.", escape(inspection.format), counted(graph.nodes().size(), "node")));
  if (inspection.macs) page.add_figure(count_for_people(*inspection.macs), "multiply-adds");
  if (const std::optional<double> share = inspection.coverage.integer_share)
    page.add_figure(share_rounded_down(*share), "in integers");
  page.add_figure(bytes_for_people(inspection.weight_bytes), "of weights");
  if (inspection.arena_bytes) page.add_figure(bytes_for_people(*inspection.arena_bytes), "of arena");
  if (const auto benchmark =
          add_profile(page, note, [&] { return profile_of(model, made_up_inputs(*model)); })) {
    add_time_figure(page, *benchmark);
    mark_regions(page, graph, *model, *benchmark);
  }
  add_float_operators(page, inspection.coverage.float_operators);
  page.add_list("Warnings", model->warnings());
  for (const auto& [node, channels] : inspection.large_biases) {
    page.add_finding({"Large bias",
                      rq::format("in {}, the bias reaches the int32 range for {}", quote(node),
                                 counted(channels.size(), "channel")),
                      "set a floor under the weights' scales"},
                     {});
  }
  return page.html(note);
}

std::string html_report(const std::string& path, const Explanation& explanation, ReportNote note) {
  using namespace report;
  Page page("explain", rq::format("{} on {}", title_of(path), escape(explanation.target)), explanation.graph);
  page.set_verdict(explanation.verdict);
  page.add_figure(share_rounded_down(explanation.offloaded_share), "on " + explanation.backend);
  page.add_figure(grouped(std::ssize(explanation.partitioning.partitions)), "partitions");
  page.add_figure(grouped(std::ssize(explanation.partitioning.refused)), "nodes refused");
  page.add_figure(grouped(std::ssize(explanation.repairs)), "repairs");
  add_partitions(page, explanation);
  add_repairs(page, explanation.repairs);
  add_float_operators(page, explanation.float_operators);
  page.add_list("Not checked", explanation.unchecked);
  add_profile(page, note, [&] {
    const auto model = std::make_shared<const Model>(ModelFile{explanation.graph, ""}, Options{});
    return profile_of(model, made_up_inputs(*model));
  });
  return page.html(note);
}

std::string html_report(const Comparison& comparison, ReportNote note) {
  using namespace report;
  const Comparison::Side& baseline = comparison.baseline;
  const Comparison::Side& candidate = comparison.candidate;
  const std::string title =
      comparison.one_model
          ? rq::format("{} on {} against {}", title_of(candidate.path), candidate.backend, baseline.backend)
          : rq::format("{} against {}", title_of(candidate.path), title_of(baseline.path));
  Page page("compare", title, comparison.graph);
  page.set_verdict(verdict_of(comparison));
  add_outputs(page, comparison);
  page.add_figure(grouped(comparison.samples), comparison.samples == 1 ? "sample" : "samples");
  add_layer_errors(page, comparison);
  add_unpaired(page, comparison);
  page.add_list("Warnings", comparison.model->warnings());
  const auto side = [](const char* role, const Comparison::Side& each) {
    return rq::format("{}: {} ({}) on {}", role, title_of(each.path), escape(each.format), each.backend);
  };
  page.add_list("What ran", {side("Baseline", baseline), side("Candidate", candidate)});
  if (const auto benchmark =
          add_profile(page, note, [&] { return profile_of(comparison.model, comparison.first_inputs); })) {
    add_time_figure(page, *benchmark);
    mark_regions(page, comparison.graph, *comparison.model, *benchmark);
  }
  return page.html(note);
}

}  // namespace rq
