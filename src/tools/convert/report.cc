// A conversion, for people and for programs.
#include <algorithm>
#include <map>

#include "tools/convert/convert.h"
#include "tools/explain.h"
#include "tools/text/json_output.h"

namespace rq {
namespace {

struct Heading {
  std::string_view code;
  std::string_view text;
};

const Heading* heading_of(const Diagnostic& each) {
  static constexpr std::array<Heading, 5> headings = {{{departure::rounding, "Rounds differently"},
                                                       {departure::rescale, "Added rescales"},
                                                       {departure::float_island, "Float islands"},
                                                       {departure::interface, "Inputs and outputs"},
                                                       {departure::runtime, "Runtimes"}}};
  return std::ranges::find(headings, each.code, &Heading::code);
}

/// A line for each operator: "CONV_2D: 'conv1' and 13 more".
std::string nodes_by_operator(const Origins& nodes) {
  std::vector<std::pair<Origin, int64_t>> kinds;
  for (const Origin& node : nodes) {
    auto kind =
        std::find_if(kinds.begin(), kinds.end(), [&](const auto& each) { return each.first.op == node.op; });
    if (kind == kinds.end()) kind = kinds.emplace(kind, node, 0);
    ++kind->second;
  }
  return join(kinds, "", [](const auto& kind) {
    const auto& [first, count] = kind;
    return rq::format("    {}: {}{}\n", escape(first.op), quote(first.name),
                      count > 1 ? rq::format(" and {} more", count - 1) : "");
  });
}

std::string departures_text(const Diagnostics& departures, Style style) {
  std::string text;
  for (size_t i = 0; i < departures.size(); ++i) {
    const Diagnostic& each = departures[i];
    if (i == 0 || departures[i - 1].code != each.code)
      text += rq::format("\n{}\n", style.bold(heading_of(each)->text));
    text += rq::format("  {}\n{}", each.reason, nodes_by_operator(each.nodes));
  }
  return text;
}

std::string largest_difference(const OutputDifference& output) {
  if (output.differing == 0) {
    const bool is_constant = output.values > 1 && output.lowest == output.highest;
    return is_constant ? "none, but these inputs leave it constant" : "none";
  }
  if (output.in_steps) return rq::format("{:.0f} step{}", output.largest, output.largest == 1 ? "" : "s");
  return rq::format("{:.3g}, in values up to {:.3g}", output.largest,
                    std::max({0.0, -output.lowest, output.highest}));
}

std::string check_text(const ConversionCheck& check, Style style) {
  if (check.runs == 0) {
    return rq::format("{} It loads, but the original did not run on made-up inputs: {}\n",
                      style.alarm("Not compared."), check.skipped);
  }
  Table table{{"Output"}, {"Values that differ", Table::Align::right}, {"Largest difference"}};
  for (const OutputDifference& output : check.outputs) {
    table.add({escape(output.name), rq::format("{} of {}", grouped(output.differing), grouped(output.values)),
               largest_difference(output)});
  }
  const std::string accepted = join(check.excesses, "", [&](const std::string& excess) {
    return rq::format("{} {}.\n", style.alarm("Past the bound:"), excess);
  });
  return rq::format("{} {}{}\n{}{}", style.bold("Compared with the original"),
                    rq::format("over {}", counted(check.runs, "run")),
                    check.made_up_inputs ? " on made-up inputs; -i or --data gives real ones" : "",
                    table.render(style), accepted);
}

Json difference_json(const OutputDifference& output) {
  return Json::object({{"name", output.name},
                       {"values", output.values},
                       {"differing", output.differing},
                       {"max_difference", output.largest},
                       {"in_steps", output.in_steps}});
}

}  // namespace

void sort_by_kind(Diagnostics& departures) {
  // Equal keys keep their order in a multimap.
  std::multimap<decltype(heading_of({})), Diagnostic> by_heading;
  for (const Diagnostic& each : departures) by_heading.emplace(heading_of(each), each);
  departures.clear();
  for (const auto& entry : by_heading) departures.push_back(entry.second);
}

std::string files_text(const Conversion& conversion, Style style) {
  std::string text =
      rq::format("Wrote {} ({}, {} bytes) from {} ({}).\n", style.bold(escape(conversion.output)),
                 conversion.output_format, grouped(conversion.output_bytes), escape(conversion.input),
                 conversion.input_format);
  if (!conversion.data_file.empty()) {
    text += rq::format("Its weights are in {} ({} bytes), which must stay beside it.\n",
                       style.bold(escape(conversion.data_file)), grouped(conversion.data_bytes));
  }
  if (!conversion.target.empty() && conversion.repairs.empty())
    text += rq::format("No repair applies for {}.\n", conversion.target);
  for (const MadeRepair& made : conversion.repairs) text += "\n" + to_text(made, style);
  return text;
}

std::string to_text(const Conversion& conversion, Style style) {
  return files_text(conversion, style) + departures_text(conversion.departures, style) + "\n" +
         check_text(conversion.check, style);
}

Json to_json(const Diagnostics& departures) {
  return json_array(departures, [](const Diagnostic& each) {
    return Json::object({{"kind", each.code},
                         {"what", each.reason},
                         {"nodes", json_array(each.nodes, [](const Origin& node) { return node.name; })}});
  });
}

Json to_json(const Conversion& conversion) {
  const ConversionCheck& check = conversion.check;
  return Json::object(
      {{"model", conversion.input},
       {"output", conversion.output},
       {"format", conversion.output_format},
       {"file_bytes", conversion.output_bytes},
       {"external_data", conversion.data_file.empty() ? Json() : Json(conversion.data_file)},
       {"external_data_bytes", conversion.data_bytes},
       {"target", conversion.target.empty() ? Json() : Json(conversion.target)},
       {"repairs", json_array(conversion.repairs, [](const MadeRepair& made) { return to_json(made); })},
       {"departures", to_json(conversion.departures)},
       {"check", Json::object({{"passed", check.passed()},
                               {"runs", check.runs},
                               {"made_up_inputs", check.made_up_inputs},
                               {"skipped", check.skipped.empty() ? Json() : Json(check.skipped)},
                               {"outputs", json_array(check.outputs, difference_json)}})}});
}

}  // namespace rq
