#include "backends/c/lowering.h"

#include <algorithm>

#include "backends/c/dead_channels.h"
#include "backends/c/emitters/emitters.h"
#include "ir/rewrite.h"
#include "ir/subgraph.h"
#include "ops/quant/quantize.h"
#include "passes/composites/merge.h"
#include "passes/fold_constants.h"
#include "passes/layout/layout.h"
#include "passes/lowering/lowering.h"
#include "passes/pass.h"

namespace rq::c {

namespace {

void expand_operators_without_emitters(Graph& graph) {
  expand_nodes(
      graph, [&](const Node& node) { return !has_emitter(node.op) || is_unrolled_recurrence(graph, node); });
}

}  // namespace

void lower(Graph& graph, bool keeps_channels) {
  static const Pass passes[] = {
      {"expand-composites", expand_composites},
      {"expand-operators", expand_operators_without_emitters},
      {"channels-last", to_channels_last},
      {"simplify-products", simplify_gemms},
      {"fold-constants", fold_constants},
      {"merge-tables", merge_tables},
      {"merge-moves", merge_moves},
  };
  static const Pass pruning[] = {{"remove-dead-channels", remove_dead_channels}};
  run_passes(graph, passes);
  if (!keeps_channels) run_passes(graph, pruning);
}

Graph with_integer_ports(const Graph& graph, size_t state_count) {
  const auto is_plain = [&](const Node* node, ValueId integers) {
    return node->reads().size() == 1 && graph.type(integers).quantization.is_per_tensor();
  };
  Graph copy;
  Extractor extractor(graph, copy);
  std::vector<ValueId> inputs;
  for (const Port& input : graph.inputs()) {
    const Node* reader =
        inputs.size() < graph.inputs().size() - state_count ? graph.sole_reader(input.value) : nullptr;
    const bool is_cut = reader != nullptr && reader->op.is<ops::Quantize>() &&
                        reader->op.clamp()->is_open() && is_plain(reader, reader->result());
    inputs.push_back(is_cut ? reader->result() : input.value);
    extractor.add_input(inputs.back(), input.name);
  }
  std::vector<ValueId> outputs;
  for (const Port& output : graph.outputs()) {
    const Node* writer =
        outputs.size() < graph.outputs().size() - state_count ? graph.producer(output.value) : nullptr;
    const bool is_cut =
        writer != nullptr && writer->op.is<ops::Dequantize>() && is_plain(writer, writer->operands[0]);
    outputs.push_back(is_cut ? writer->operands[0] : output.value);
  }
  const auto is_input = [&](ValueId value) { return std::ranges::find(inputs, value) != inputs.end(); };
  for (const NodeId id : nodes_needed(graph, outputs, is_input)) extractor.add_node(graph[id]);
  for (size_t i = 0; i < outputs.size(); ++i)
    copy.add_output(graph.outputs()[i].name, extractor.copy_of(outputs[i]));
  return copy;
}

}  // namespace rq::c
