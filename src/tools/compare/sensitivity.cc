#include "tools/compare/sensitivity.h"

#include "ops/math/unary.h"
#include "ops/tensor/concat.h"
#include "tools/compare/mask.h"
#include "tools/graph_queries.h"

namespace rq::comparing {
namespace {

bool is_sigmoid(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(source_of_copies(graph, value));
  const auto* unary = node != nullptr ? node->op.as<ops::Unary>() : nullptr;
  return unary != nullptr && unary->function == ops::UnaryFunction::sigmoid;
}

}  // namespace

SensitivityAnalyzer::SensitivityAnalyzer(NodeProbes& probes, const std::vector<ValueId>& outputs)
    : probes_(probes), graph_(probes.graph()), watched_(outputs.begin(), outputs.end()) {
  for (const ValueId output : outputs) {
    const Node* node = graph_.producer(source_of_copies(graph_, output));
    if (node != nullptr && node->op.is<ops::Concat>()) watched_.insert(node->result());
    watched_.insert(logits_of(graph_, output));
  }
  std::erase_if(watched_, [&](ValueId value) { return static_cast<bool>(graph_[value].constant); });
}

SensitivityAnalyzer::OutputNoise SensitivityAnalyzer::noise_at(ValueId value, const Tensors& plain,
                                                               const Tensor* changed) const {
  RealValues expected = RealView(*plain[index_of(value)]).all();
  // A result of another size, or none, is as bad as zeros.
  const bool comparable = changed != nullptr && changed->type().element_count() == std::ssize(expected);
  RealValues found = comparable ? RealView(*changed).all() : RealValues(expected.size());
  AttentionMask(expected).remove(expected, found);

  const Node* node = graph_.producer(value);
  const auto* concat = node != nullptr ? node->op.as<ops::Concat>() : nullptr;
  const std::vector<ValueId> parts = concat != nullptr ? node->operands : std::vector{value};
  // In memory, the parts alternate in runs of these lengths.
  std::vector<int64_t> runs;
  for (const ValueId part : parts) {
    const Extents extents =
        (graph_[part].constant ? graph_.type(part) : plain[index_of(part)]->type()).extents();
    const int axis = concat != nullptr ? normalize_axis(concat->axis, extents.size()) : 0;
    runs.push_back(extents.slice(axis, extents.size()).product());
  }
  OutputNoise output_noise(parts.size());
  for (size_t index = 0, part = 0; index < expected.size(); part = (part + 1) % parts.size()) {
    for (int64_t i = 0; i < runs[part]; ++i, ++index) output_noise[part].add(expected[index], found[index]);
  }
  // A detector that sees nothing gives tiny scores, whose rounding to zero is harmless.
  for (size_t part = 0; part < parts.size(); ++part) {
    if (is_sigmoid(graph_, parts[part])) output_noise[part].signal = std::max(output_noise[part].signal, 1.0);
  }
  return output_noise;
}

void SensitivityAnalyzer::try_change(const Tensors& plain, ValueId value, const Tensor& changed,
                                     OutputNoise& output_noise) {
  WhatIf run(probes_, plain);
  run.replace({value, value}, changed);
  size_t index = 0;
  for (const ValueId watched : watched_) {
    for (const SignalAndNoise& part : noise_at(watched, plain, run[watched])) {
      if (index == output_noise.size()) output_noise.emplace_back();
      output_noise[index].signal += part.signal;
      output_noise[index++].noise += part.noise;
    }
  }
}

double SensitivityAnalyzer::relative_noise(const OutputNoise& output_noise) {
  double sum = 0;
  for (const SignalAndNoise& part : output_noise) {
    if (part.noise > 0) sum += part.signal > 0 ? part.noise / part.signal : 1;
  }
  return output_noise.empty() ? 0 : sum / static_cast<double>(output_noise.size());
}

}  // namespace rq::comparing
