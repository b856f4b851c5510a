#include "tools/compress/trial.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace rq::compression {
namespace {

std::string file_with_outputs(tflite::Document document, std::vector<int32_t> tensors) {
  document.subgraphs[0].outputs = std::move(tensors);
  document.trailer = {};
  return tflite::write_document(document);
}

/// Outputs have one scale, or none.
double real_value(const ConstView& view, int64_t index) {
  return (view.number(index) - view.quantization().zero_point()) * view.quantization().scale();
}

struct Energies {
  double signal = 0;
  double error = 0;

  void add(const ConstView& wanted, const ConstView& found) {
    if (wanted.extents() != found.extents()) error = std::numeric_limits<double>::infinity();
    for (int64_t i = 0; i < std::min(wanted.size(), found.size()); ++i) {
      const double a = real_value(wanted, i);
      const double b = real_value(found, i);
      if (std::isfinite(a)) signal += a * a;
      if (a == b || (std::isnan(a) && std::isnan(b))) continue;
      error += std::isfinite(a - b) ? (a - b) * (a - b) : std::numeric_limits<double>::infinity();
    }
  }
};

struct TopClasses {
  int64_t rows = 0;
  int64_t agreeing = 0;

  void add(const ConstView& wanted, const ConstView& found) {
    const int64_t classes = wanted.rank() > 0 ? wanted.extents().back() : 0;
    if (classes < 2 || wanted.extents() != found.extents()) return;
    const auto top = [&](const ConstView& scores, int64_t first) {
      int64_t best = first;
      for (int64_t i = first; i < first + classes; ++i)
        best = scores.number(i) > scores.number(best) ? i : best;
      return best;
    };
    for (int64_t first = 0; first < wanted.size(); first += classes, ++rows)
      agreeing += top(wanted, first) == top(found, first) ? 1 : 0;
  }
};

}  // namespace

Trial::Trial(tflite::Document document, std::vector<int32_t> tensors, int threads)
    : Trial(file_with_outputs(std::move(document), std::move(tensors)), threads) {}

Trial::Trial(const std::string& file, int threads)
    : context_(Model::load(Bytes::copy_of(file), {.threads = threads})) {}

std::vector<Tensor> Trial::run(const Sample& sample) {
  context_.reset();
  return in_context([&] { return escape(sample.name); }, [&] { return context_.run(sample.inputs); });
}

std::vector<int32_t> telling_outputs(const tflite::Document& document) {
  using enum tflite::schema::Builtin;
  const tflite::Document::Subgraph& graph = document.subgraphs[0];
  // For each tensor that is a softmax, perhaps reshaped or quantized anew, its logits.
  std::vector<int32_t> logits(graph.tensors.size(), -1);
  for (const tflite::Document::Operator& op : graph.operators) {
    if (op.inputs.empty() || op.inputs[0] < 0 || op.outputs.empty() || op.outputs[0] < 0) continue;
    const tflite::schema::Builtin builtin = op.code.builtin;
    int32_t& source = logits[static_cast<size_t>(op.outputs[0])];
    if (builtin == SOFTMAX) source = op.inputs[0];
    if (builtin == QUANTIZE || builtin == DEQUANTIZE || builtin == RESHAPE || builtin == SQUEEZE)
      source = logits[static_cast<size_t>(op.inputs[0])];
  }
  std::vector<int32_t> outputs = graph.outputs;
  for (int32_t& output : outputs) {
    if (const int32_t source = logits[static_cast<size_t>(output)]; source >= 0) output = source;
  }
  return outputs;
}

Fidelity Difference::fidelity() const {
  return {-10 * std::log10(*std::max_element(noise.begin(), noise.end())), top1_agreement};
}

Difference difference_between(Trial& original, Trial& changed, std::span<const Sample> samples) {
  std::vector<Energies> energies(original.model().outputs().size());
  TopClasses top;
  for (const Sample& sample : samples) {
    const std::vector<Tensor> wanted = original.run(sample);
    const std::vector<Tensor> found = changed.run(sample);
    for (size_t i = 0; i < energies.size(); ++i) energies[i].add(wanted[i].view(), found[i].view());
    top.add(wanted[0].view(), found[0].view());
  }
  Difference difference;
  for (const auto& [signal, error] : energies) difference.noise.push_back(error == 0 ? 0 : error / signal);
  if (top.rows > 0)
    difference.top1_agreement = static_cast<double>(top.agreeing) / static_cast<double>(top.rows);
  return difference;
}

}  // namespace rq::compression
