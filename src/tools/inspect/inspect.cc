#include "tools/inspect/inspect.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/checked.h"
#include "ir/text_form.h"
#include "ir/type_inference.h"
#include "plan/node_names.h"
#include "runtime/context.h"
#include "tools/inputs/made_up_inputs.h"
#include "tools/inspect/large_biases.h"
#include "tools/regions.h"
#include "tools/text/json_output.h"

namespace rq {
namespace {

std::vector<OperatorUse> operator_uses(const Graph& graph) {
  std::map<std::string_view, OperatorUse> by_name;
  for (const NodeId id : graph.nodes()) {
    OperatorUse& use = by_name[graph[id].op.name()];
    use.op = graph[id].op.name();
    use.count += 1;
    use.macs = checked_add(use.macs, macs_of(graph, graph[id]));
  }
  std::vector<OperatorUse> uses;
  uses.reserve(by_name.size());
  for (auto& [name, use] : by_name) uses.push_back(std::move(use));
  std::sort(uses.begin(), uses.end(), [](const OperatorUse& a, const OperatorUse& b) {
    return std::tie(b.macs, b.count, a.op) < std::tie(a.macs, a.count, b.op);
  });
  return uses;
}

/// Constants that share their bytes count once.
int64_t stored_weight_bytes(const Graph& graph) {
  std::set<const std::byte*> seen;
  int64_t total = 0;
  const auto count = [&](const Bytes& bytes) {
    total += seen.insert(bytes.data()).second ? std::ssize(bytes) : 0;
  };
  for (size_t index = 0; index < graph.value_count(); ++index) {
    const Constant& constant = graph[static_cast<ValueId>(index)].constant;
    if (!constant) continue;
    count(constant.stored());
    if (constant.palette() != nullptr) count(constant.palette()->tables.bytes());
  }
  return total;
}

std::vector<LargeBias> large_biases(const Graph& graph) {
  std::vector<LargeBias> found;
  for (const NodeId id : graph.nodes()) {
    std::vector<int64_t> channels = channels_with_large_bias(graph, graph[id]);
    if (!channels.empty()) found.push_back({principal_origin(graph, graph[id]).name, std::move(channels)});
  }
  return found;
}

std::string large_biases_in_words(const std::vector<LargeBias>& biases) {
  std::string text =
      biases.empty() ? "" : "\nBiases that reach the int32 range, as a tiny weight scale makes them:\n";
  for (const auto& [node, channels] : biases) {
    constexpr size_t shown = 8;
    text += rq::format("  {}, {}: {}{}\n", quote_node_name(node), counted(channels.size(), "channel"),
                       join(std::span(channels).first(std::min(channels.size(), shown))),
                       channels.size() > shown ? ", ..." : "");
  }
  return text;
}

std::string board_differences_in_words(const std::vector<BoardDifference>& differences) {
  std::string text =
      differences.empty()
          ? ""
          : "\nA board that runs TFLite Micro will differ, because that does not follow the file:\n";
  for (const auto& [node, reason] : differences)
    text += rq::format("  {} ({}): {}\n", quote_node_name(node.name), escape(node.op), reason);
  return text;
}

/// Empty if the model refuses the made-up inputs.
std::optional<int64_t> planned_arena_bytes(const std::shared_ptr<const Model>& model) {
  // Only a small input is likely to decide a shape. A large one stays zero, and its pages untouched.
  constexpr int64_t most_filled_bytes = 64 << 10;
  std::vector<Tensor> tensors;
  for (const PortInfo& input : model->inputs()) {
    const Type type = assumed_type(input);
    tensors.push_back(type.byte_count() <= most_filled_bytes ? made_up_input(input)
                                                             : Tensor::make(type, [](const View&) {}));
  }
  std::vector<Input> inputs(tensors.size());
  std::transform(tensors.begin(), tensors.end(), inputs.begin(), Input::of);
  Context context(model);
  try {
    context.bind(inputs);
  } catch (const Error&) {
    return std::nullopt;
  }
  return context.arena_bytes();
}

std::string quantization_in_words(const Quantization& quantization) {
  if (!quantization) return "";
  if (quantization.is_per_tensor()) {
    return rq::format("scale {}, zero point {}", quantization.scale(), quantization.zero_point());
  }
  return rq::format("{} along axis {}{}", counted(quantization.size(), "scale"), quantization.axis(),
                    quantization.is_blocked() ? rq::format(", in blocks of {}", quantization.block()) : "");
}

std::string port_table(const Inspection& inspection, Style style) {
  Table table{{""}, {"name"}, {"type"}, {"shape"}, {"quantization"}};
  const auto add = [&](const char* role, const std::vector<PortInfo>& ports) {
    for (const auto& [name, type, signature, signature_name] : ports) {
      table.add({role, escape(name), to_text(type.dtype), to_text(type.shape),
                 quantization_in_words(type.quantization)});
    }
  };
  add("input", inspection.inputs);
  add("output", inspection.outputs);
  add("state", inspection.states);
  return table.render(style);
}

}  // namespace

Inspection inspect(const std::shared_ptr<const Model>& model) {
  Inspection inspection{model->format(), backend_in_use(*model), model->inputs(), model->outputs(),
                        model->states()};
  inspection.weight_bytes = stored_weight_bytes(with_regions_flattened(model->graph()));
  const Graph graph = with_regions_flattened(graph_for_assumed_inputs(*model));
  inspection.operators = operator_uses(graph);
  inspection.coverage = coverage_of(graph);
  inspection.large_biases = large_biases(graph);
  inspection.metadata = {model->description(), model->metadata()};
  inspection.signatures = {model->signatures(), model->signature_name()};
  inspection.board_differences = model->board_differences();
  if (assumed_input_shapes(*model)) {
    int64_t macs = 0;
    for (const OperatorUse& use : inspection.operators) macs = checked_add(macs, use.macs);
    inspection.arena_bytes = planned_arena_bytes(model);
    if (inspection.arena_bytes) inspection.macs = macs;
  }
  return inspection;
}

std::string to_text(const Inspection& inspection, Style style) {
  using enum Table::Align;
  Table operators{{"operator"}, {"count", right}, {"MACs", right}};
  for (const auto& [op, count, macs] : inspection.operators) {
    operators.add({op, grouped(count), macs > 0 ? grouped(macs) : ""});
  }

  const bool open_batch = std::any_of(inspection.inputs.begin(), inspection.inputs.end(),
                                      [](const PortInfo& input) { return !input.type.shape.is_static(); });
  const std::string batch = open_batch ? ", for a batch of 1" : "";
  const std::string unknown = open_batch ? "unknown until --shape fixes the inputs" : "depends on the data";
  const std::optional<double> share = inspection.coverage.integer_share;
  Table totals{{""}, {""}};
  totals.add({"format", escape(inspection.format)});
  for (const PortInfo& input : inspection.inputs) {
    if (input.signature.ranked())
      totals.add({"open axes", rq::format("{} may be {}", quote(input.name), input.signature)});
  }
  totals.add({"MACs", inspection.macs ? grouped(*inspection.macs) + batch : unknown});
  totals.add({"in integers", share ? share_rounded_down(*share) + " of the work" : unknown});
  totals.add({"weights", grouped(inspection.weight_bytes) + " bytes"});
  int64_t state_bytes = 0;
  for (const PortInfo& state : inspection.states) state_bytes += state.type.byte_count();
  if (!inspection.states.empty()) totals.add({"state", grouped(state_bytes) + " bytes"});
  totals.add({"arena", inspection.arena_bytes
                           ? rq::format("{} bytes on {}{}", grouped(*inspection.arena_bytes),
                                        inspection.backend, batch)
                           : unknown});
  return rq::format(
      "{}{}{}\n{}\n{}{}{}{}", port_table(inspection, style), to_text(inspection.signatures, style),
      to_text(inspection.metadata, style), operators.render(style), totals.render(style),
      to_text(inspection.coverage.float_operators, style), large_biases_in_words(inspection.large_biases),
      board_differences_in_words(inspection.board_differences));
}

std::string ir_text(const Model& model, Stage stage, FunctionRef<void(const std::string&)> note) {
  constexpr PrintOptions briefly{.longest_list = 8};
  if (stage == Stage::normalized) return print_graph(model.graph(), briefly);
  try {
    const std::optional<std::vector<Extents>> shapes = assumed_input_shapes(model);
    if (!shapes) fail("the shape of an input is unknown, which --shape would fix");
    return print_graph(model.lowered(*shapes), briefly);
  } catch (const Error& error) {
    note(rq::format("showing the normalized graph: {}", error.what()));
    return print_graph(model.graph(), briefly);
  }
}

Json to_json(const Inspection& inspection) {
  const auto parameters = [](const Quantization& quantization) {
    return Json::object({{"scales", quantization.scales()},
                         {"zero_points", quantization.zero_points()},
                         {"axis", quantization.is_per_tensor() ? Json() : Json(quantization.axis())},
                         {"block_size", quantization.is_blocked() ? Json(quantization.block()) : Json()}});
  };
  const auto port = [&](const PortInfo& info) {
    return Json::object(
        {{"name", info.name},
         {"signature_name", info.signature_name.empty() ? Json() : Json(info.signature_name)},
         {"type", to_text(info.type.dtype)},
         {"shape", info.type.shape},
         {"shape_signature", info.open_shape()},
         {"quantization", info.type.quantization ? parameters(info.type.quantization) : Json()}});
  };
  const auto use = [&](const OperatorUse& each) {
    return Json::object(
        {{"op", each.op}, {"count", each.count}, {"macs", inspection.macs ? Json(each.macs) : Json()}});
  };
  const auto in_float = [](const FloatOperator& node) { return to_json(node); };
  const auto bias = [](const LargeBias& each) {
    return Json::object({{"node", each.node}, {"channels", each.channels}});
  };
  const auto difference = [](const BoardDifference& each) {
    return Json::object({{"node", each.node.name}, {"op", each.node.op}, {"reason", each.reason}});
  };
  return Json::object(
      {{"format", inspection.format},
       {"backend", inspection.backend.name},
       {"backend_description", inspection.backend.description},
       {"metadata", to_json(inspection.metadata)},
       {"signature", inspection.signatures.chosen.empty() ? Json() : Json(inspection.signatures.chosen)},
       {"signatures", to_json(inspection.signatures)},
       {"inputs", json_array(inspection.inputs, port)},
       {"outputs", json_array(inspection.outputs, port)},
       {"states", json_array(inspection.states, port)},
       {"operators", json_array(inspection.operators, use)},
       {"macs", inspection.macs},
       {"integer_share", inspection.coverage.integer_share},
       {"float_operators", json_array(inspection.coverage.float_operators, in_float)},
       {"large_biases", json_array(inspection.large_biases, bias)},
       {"board_differences", json_array(inspection.board_differences, difference)},
       {"weight_bytes", inspection.weight_bytes},
       {"arena_bytes", inspection.arena_bytes}});
}

}  // namespace rq
