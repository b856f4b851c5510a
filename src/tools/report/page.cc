#include "tools/report/page.h"

#include <cmath>

#include "ir/type_inference.h"
#include "tools/graph_queries.h"
#include "tools/inspect/coverage.h"
#include "tools/report/graphviz.h"
#include "tools/report/page_files.h"
#include "tools/text/json_output.h"

namespace rq::report {
namespace {

constexpr Point box_size{224, 42};

std::string brief_type(const Type& type) { return escape(to_text(Type{type.dtype, type.shape})); }

std::string quantization_for_people(const Quantization& quantization) {
  if (!quantization) return "";
  if (quantization.is_per_tensor())
    return rq::format("scale {:.6g}, zero point {}", quantization.scale(), quantization.zero_point());
  const auto [least, most] = std::minmax_element(quantization.scales().begin(), quantization.scales().end());
  return rq::format("{} scales along axis {}, {:.3g} to {:.3g}", quantization.size(), quantization.axis(),
                    *least, *most);
}

std::string attribute_for_people(const Attribute& attribute) {
  constexpr size_t most_shown = 6;
  const std::span words(attribute.words);
  if (words.size() > most_shown) return counted(words.size(), "value");
  return escape(join(words));
}

Json advice_to_json(const Diagnostic& advice) {
  return Json::object({{"title", advice.code}, {"reason", advice.reason}, {"remedy", advice.remedy}});
}

Json card_to_json(const Card& card) {
  const auto fact = [](const auto& each) { return std::vector{each.first, each.second}; };
  return Json::object({{"name", card.name},
                       {"op", card.op},
                       {"type", card.type},
                       {"arithmetic", card.arithmetic},
                       {"backend", card.backend},
                       {"facts", json_array(card.facts, fact)},
                       {"advice", json_array(card.advice, advice_to_json)},
                       {"operands", card.operands},
                       {"results", card.results},
                       {"error", card.error}});
}

Json point_to_json(const Point& point) { return std::vector{std::lround(point.x), std::lround(point.y)}; }

}  // namespace

Page::Page(std::string command, std::string title, const Graph& graph)
    : command_(std::move(command)),
      title_(std::move(title)),
      graph_(graph),
      card_of_value_(graph.value_count()) {
  for (const Port& input : graph.inputs()) {
    card_of_value_[index_of(input.value)] = cards_.size();
    Card card{escape(input.name), "input", "input", brief_type(graph.type(input.value))};
    card.results.push_back(describe_tensor(input.value));
    cards_.push_back(std::move(card));
  }
  const std::vector<bool> is_data = comparing::data_values(graph);
  for (const NodeId id : graph.nodes()) {
    const std::vector<ValueId>& results = graph[id].results;
    if (std::any_of(results.begin(), results.end(),
                    [&](ValueId result) { return is_data[index_of(result)]; }))
      add_node(graph[id]);
  }
  for (const Port& output : graph.outputs()) {
    if (const std::optional<size_t> index = card_of(output.value))
      cards_[*index].facts.emplace_back("model output", escape(output.name));
  }
}

void Page::add_node(const Node& node) {
  const size_t index = cards_.size();
  const Origin origin = comparing::origin_of(graph_, node);
  const char* arithmetic = !computes(node) ? "neutral" : uses_floats(graph_, node) ? "float" : "integer";
  Card card{escape(origin.name), escape(origin.op), arithmetic, brief_type(graph_.type(node.result()))};
  card.facts.emplace_back("read as", node.op.name());
  if (const int64_t macs = macs_of(graph_, node)) card.facts.emplace_back("multiply-adds", grouped(macs));
  for (const Attribute& attribute : node.op.set_attributes())
    card.facts.emplace_back(attribute.name, attribute_for_people(attribute));
  if (node.origins.size() > 1) {
    const auto name = [](const Origin& each) { return escape(each.name.empty() ? each.op : each.name); };
    card.facts.emplace_back("includes", join(std::span(node.origins).subspan(1), ", ", name));
  }
  for (const ValueId read : node.reads()) {
    card.operands.push_back(describe_tensor(read));
    if (const std::optional<size_t> source = card_of(read)) edges_.emplace(*source, index);
  }
  for (const ValueId result : node.results) {
    card.results.push_back(describe_tensor(result));
    card_of_value_[index_of(result)] = index;
  }
  cards_by_origin_[principal_origin(graph_, node)].push_back(index);
  cards_.push_back(std::move(card));
}

Json Page::describe_tensor(ValueId value) const {
  const Constant& constant = graph_[value].constant;
  const Palette* palette = constant ? constant.palette() : nullptr;
  const std::string storage = palette != nullptr ? rq::format("constant, {}-bit indices", palette->index_bits)
                              : constant         ? "constant"
                                                 : "";
  return Json::object({{"name", escape(graph_[value].name)},
                       {"type", brief_type(graph_.type(value))},
                       {"quantization", quantization_for_people(graph_.type(value).quantization)},
                       {"storage", storage},
                       {"card", card_of(value)}});
}

std::vector<size_t> Page::cards_of(const Origin& origin) const {
  const auto found = cards_by_origin_.find(origin);
  return found != cards_by_origin_.end() ? found->second : std::vector<size_t>();
}

void Page::add_figure(const std::string& value, const std::string& label) {
  figures_.push_back(Json::object({{"value", value}, {"label", label}}));
}

void Page::add_finding(const Diagnostic& advice, const std::vector<size_t>& cards) {
  Json finding = advice_to_json(advice);
  finding["cards"] = cards;
  findings_.push_back(std::move(finding));
  for (const size_t index : cards) cards_[index].advice.push_back(advice);
}

void Page::add_list(const std::string& title, const std::vector<std::string>& lines) {
  if (!lines.empty()) lists_.push_back(Json::object({{"title", title}, {"lines", lines}}));
}

/// One node of the file may have several cards and several steps, which are then taken in turn.
std::optional<size_t> Page::card_of_step(const StepInfo& step, std::map<size_t, int>& times_used) const {
  if (step.origins.empty()) return std::nullopt;
  const auto found = cards_by_origin_.find(step.origins[0]);
  if (found == cards_by_origin_.end()) return std::nullopt;
  const std::vector<size_t>& cards = found->second;
  return cards[std::min<size_t>(times_used[cards[0]]++, cards.size() - 1)];
}

void Page::add_timing(const Benchmark& benchmark, const std::string& caption) {
  std::map<size_t, int> times_used;
  const auto step = [&](const StepTime& time) {
    return Json::object({{"card", card_of_step(time.step, times_used)},
                         {"op", time.step.op},
                         {"kernel", time.step.kernel},
                         {"ms", time.seconds * 1e3},
                         {"liveBytes", time.step.live_bytes}});
  };
  timing_ = Json::object({{"caption", caption},
                          {"arenaBytes", benchmark.arena_bytes},
                          {"steps", json_array(benchmark.steps, step)}});
}

Json Page::draw(ReportNote note) const {
  std::vector<Edge> edges;
  edges.reserve(edges_.size());
  for (const auto& [from, to] : edges_) edges.push_back({from, to});
  Json json = Json::object({{"box", point_to_json(box_size)}});
  try {
    const Drawing drawing = draw_with_graphviz(cards_.size(), box_size, edges);
    json["size"] = point_to_json(drawing.size);
    json["centres"] = json_array(drawing.centres, point_to_json);
    json["edges"] = json_array(drawing.curves, [](const Drawing::Curve& curve) {
      return Json::object({{"from", curve.edge.from},
                           {"to", curve.edge.to},
                           {"points", json_array(curve.points, point_to_json)}});
    });
  } catch (const Error& error) {
    const std::string sentence =
        rq::format("the graph is drawn as one column in running order, since {}", error.what());
    note(sentence);
    json["notice"] = sentence;
    json["edges"] = json_array(
        edges, [](const Edge& edge) { return Json::object({{"from", edge.from}, {"to", edge.to}}); });
  }
  return json;
}

std::string Page::html(ReportNote note) const {
  return page_with(Json::object({{"command", command_},
                                 {"title", title_},
                                 {"verdict", verdict_},
                                 {"figures", figures_},
                                 {"findings", findings_},
                                 {"lists", lists_},
                                 {"cards", json_array(cards_, card_to_json)},
                                 {"timing", timing_},
                                 {"drawing", draw(note)}}));
}

}  // namespace rq::report
