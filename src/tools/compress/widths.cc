#include "tools/compress/widths.h"

#include <algorithm>
#include <cmath>

#include "tools/compress/budget.h"
#include "tools/fitting/fidelity.h"
#include "tools/graph_queries.h"

namespace rq::compression {
namespace {

/// Each trial runs the rest of the model, so with a fixed number of samples the time would grow with the
/// square of the depth.
size_t samples_per_trial(size_t tensors) {
  return std::clamp<size_t>(4096 / std::max<size_t>(tensors, 1), 4, 64);
}

/// Packs placeholder values and returns the file's size. The real values take as much room, or a little less
/// if fitting leaves entries unused. It takes back the width of any tensor that the container would leave
/// plain.
int64_t settled_size(const PlainModel& model, Widths& widths) {
  tflite::Document document = model.document;
  for (size_t i = 0; i < widths.size(); ++i) {
    if (!widths[i]) continue;
    const FileWeights& weights = model.weights[i];
    const TableLayout layout = weights.layout;
    const Tensor filler = Tensor::make(weights.values.type(), [&](const View& out) {
      for (int64_t k = 0; k < out.size(); ++k) {
        const int64_t place_in_channel = k / (layout.run * layout.tables) * layout.run + k % layout.run;
        out.set_number(k, static_cast<double>(place_in_channel % (1 << *widths[i])));
      }
    });
    document.buffers[weights.buffer] = filler.bytes();
  }
  const PackedFile packed = model.pack(std::move(document));
  for (size_t i = 0; i < widths.size(); ++i) {
    if (!packed.tensors[model.weights[i].place].bits) widths[i].reset();
  }
  return std::ssize(packed.file);
}

double noise_in_weights(const Tensor& original, const Tensor& palettized, TableLayout layout) {
  const ConstView before = original.view();
  const ConstView after = palettized.view();
  double signal = 0;
  double error = 0;
  for (int64_t i = 0; i < before.size(); ++i) {
    const int64_t channel = layout.table_of(i);
    const double scale = before.quantization().scale(channel);
    const double value = scale * (before.number(i) - before.quantization().zero_point(channel));
    const double change = scale * (after.number(i) - before.number(i));
    signal += value * value;
    error += change * change;
  }
  return error > 0 ? error / signal : 0;
}

/// Width 1 comes first, and the tensor as it is last.
std::vector<WidthChoice> choices_for(const FileWeights& weights, FunctionRef<double(int)> loss_at) {
  // Where the samples show no loss, a wider index is still the safer one.
  constexpr double least_loss = 1e-9;
  constexpr double most_loss = 1e6;
  std::vector<WidthChoice> choices;
  for (int bits = 1; weights.gains_from(bits); ++bits) {
    choices.push_back(
        {weights.sizes[bits - 1], std::fmin(loss_at(bits), most_loss) + least_loss / (1 << 2 * bits)});
  }
  choices.push_back({weights.sizes.back(), 0});
  return choices;
}

using WidthChoices = std::vector<std::vector<WidthChoice>>;

WidthChoices by_weight_noise(const PlainModel& model, ThreadPool& pool,
                             FunctionRef<void(const WeightTensor&)> measured) {
  WidthChoices all;
  for (const FileWeights& weights : model.weights) {
    all.push_back(choices_for(weights, [&](int bits) {
      return noise_in_weights(weights.values, weights.clustered(bits, pool), weights.layout);
    }));
    measured(weights);
  }
  return all;
}

WidthChoices by_output_noise(const PlainModel& model, std::span<const Sample> samples, ThreadPool& pool,
                             FunctionRef<void(const WeightTensor&)> measured) {
  const Graph& graph = model.file.graph;
  std::vector<ValueId> outputs = output_values(model.file);
  for (ValueId& output : outputs) output = comparing::logits_of(graph, output);
  ActivationCache cache(graph, samples, pool.size());
  Probe original = cache.probe(outputs);
  ReferenceOutputs reference(
      original, samples.first(std::min(samples.size(), samples_per_trial(model.weights.size()))));
  WidthChoices all;
  for (const FileWeights& weights : model.weights) {
    const Palettizer palettizer(weights, cache, cache, pool);
    all.push_back(choices_for(weights, [&](int bits) {
      const ConstantOverrides overrides = palettizer.palettize(bits, Palettizer::Effort::estimate).overrides;
      return reference.compare(cache.probe(outputs, overrides), cache.samples()).relative_noise;
    }));
    measured(weights);
  }
  return all;
}

}  // namespace

Widths widths_of(const PlainModel& model, int bits, int64_t lossless_size) {
  Widths widths;
  for (const FileWeights& weights : model.weights)
    widths.push_back(weights.gains_from(bits) ? std::optional(bits) : std::nullopt);
  return settled_size(model, widths) < lossless_size ? widths : Widths(widths.size());
}

Widths widths_for_size(const PlainModel& model, int64_t max_size, int64_t lossless_size,
                       std::span<const Sample> samples, ThreadPool& pool,
                       FunctionRef<void(const WeightTensor&)> measured) {
  Widths narrowest(model.weights.size(), 1);
  const int64_t smallest = settled_size(model, narrowest);
  require(smallest <= max_size,
          "the model cannot be made to fit in {} bytes: the smallest possible is {} bytes", max_size,
          std::min(smallest, lossless_size));

  const WidthChoices choices = samples.empty() ? by_weight_noise(model, pool, measured)
                                               : by_output_noise(model, samples, pool, measured);
  // The choices' sizes leave out padding, so the real size is measured, and any excess taken off the budget.
  for (int64_t spare = max_size - smallest; spare > 0;) {
    const std::vector<size_t> picks = choose_within_budget(choices, spare);
    Widths widths(picks.size());
    int64_t spent = 0;
    for (size_t i = 0; i < picks.size(); ++i) {
      if (picks[i] + 1 < choices[i].size()) widths[i] = static_cast<int>(picks[i]) + 1;
      spent += choices[i][picks[i]].bytes - choices[i][0].bytes;
    }
    const int64_t excess = settled_size(model, widths) - max_size;
    if (excess <= 0) return widths;
    spare = spent - excess;
  }
  return narrowest;
}

}  // namespace rq::compression
