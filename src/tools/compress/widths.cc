#include "tools/compress/widths.h"

#include <algorithm>
#include <cmath>

#include "tools/compress/budget.h"
#include "tools/compress/packing.h"

namespace rq::compression {
namespace {

constexpr size_t samples_per_trial = 64;

/// With stand-in values. The real ones take as much room, or a little less if fitting leaves entries unused.
Packed packed_with(const Subject& subject, const Widths& widths) {
  tflite::Document document = subject.document;
  for (size_t i = 0; i < widths.size(); ++i) {
    const std::optional<int> bits = widths[i];
    if (!bits) continue;
    const tflite::StoredConstant& stored = *subject.weights[i].stored;
    const TableLayout layout = stored.layout;
    const Tensor filler = Tensor::make(stored.type, [&](const View& out) {
      for (int64_t k = 0; k < out.size(); ++k) {
        const int64_t place_in_channel = k / (layout.run * layout.tables) * layout.run + k % layout.run;
        out.set_number(k, static_cast<double>(place_in_channel % (1 << *bits)));
      }
    });
    document.buffers[stored.buffer] = filler.bytes();
  }
  return pack(std::move(document), subject.constants, subject.container);
}

/// Takes back the width of any tensor that the container would leave plain, and returns the file's size.
int64_t settled_size(const Subject& subject, Widths& widths) {
  const Packed packed = packed_with(subject, widths);
  for (size_t i = 0; i < widths.size(); ++i) {
    if (!packed.tensors[subject.place_of(subject.weights[i])].bits) widths[i].reset();
  }
  return std::ssize(packed.file);
}

double noise_in_weights(const Tensor& original, const Tensor& binned, TableLayout layout) {
  const ConstView before = original.view();
  const ConstView after = binned.view();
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
std::vector<Alternative> alternatives_for(const Weights& weights, FunctionRef<double(int)> harm_at) {
  // Where the samples show no harm, a wider index is still the safer one.
  constexpr double least_harm = 1e-9;
  constexpr double most_harm = 1e6;
  std::vector<Alternative> alternatives;
  for (int bits = 1; bits <= widest_index && weights.gains_from(bits); ++bits) {
    alternatives.push_back({binned_size(*weights.stored, bits),
                            std::fmin(harm_at(bits), most_harm) + least_harm / (1 << 2 * bits)});
  }
  alternatives.push_back({weights.lossless_size, 0});
  return alternatives;
}

using Alternatives = std::vector<std::vector<Alternative>>;

Alternatives judged_by_weights(const Subject& subject, ThreadPool& pool,
                               FunctionRef<void(const Weights&)> measured) {
  Alternatives all;
  for (const Weights& weights : subject.weights) {
    const Tensor values = values_of(subject.document, *weights.stored);
    const TableLayout layout = weights.stored->layout;
    all.push_back(alternatives_for(weights, [&](int bits) {
      return noise_in_weights(values, clustered(values, layout, bits, pool), layout);
    }));
    measured(weights);
  }
  return all;
}

Alternatives judged_by_outputs(const Subject& subject, std::span<const Sample> samples, ThreadPool& pool,
                               FunctionRef<void(const Weights&)> measured) {
  const std::vector<int32_t> outputs = telling_outputs(subject.document);
  Trial original(subject.document, outputs, pool.size());
  Baseline baseline(original, samples.first(std::min(samples.size(), samples_per_trial)));
  Replay replay(subject.document, samples, pool.size());
  Alternatives all;
  for (const Weights& weights : subject.weights) {
    const Binner binner(weights, replay, replay, pool);
    all.push_back(alternatives_for(weights, [&](int bits) {
      tflite::Document binned = subject.document;
      binner.bin(binned, bits, Binner::Effort::estimate);
      Trial trial = replay.trial(std::move(binned), outputs);
      return baseline.compare(trial, replay.samples()).relative_noise;
    }));
    measured(weights);
  }
  return all;
}

}  // namespace

Widths widths_of(const Subject& subject, int bits) {
  Widths widths;
  for (const Weights& weights : subject.weights)
    widths.push_back(weights.gains_from(bits) ? std::optional(bits) : std::nullopt);
  return settled_size(subject, widths) < subject.lossless_size ? widths : Widths(widths.size());
}

Widths widths_for_size(const Subject& subject, int64_t max_size, std::span<const Sample> samples,
                       ThreadPool& pool, FunctionRef<void(const Weights&)> measured) {
  Widths narrowest(subject.weights.size(), 1);
  const int64_t smallest = settled_size(subject, narrowest);
  require(smallest <= max_size,
          "the model cannot be made to fit in {} bytes: the smallest possible is {} bytes", max_size,
          std::min(smallest, subject.lossless_size));

  const Alternatives alternatives = samples.empty() ? judged_by_weights(subject, pool, measured)
                                                    : judged_by_outputs(subject, samples, pool, measured);
  // The alternatives' sizes leave out padding, so the file is weighed, and any excess taken off the budget.
  for (int64_t spare = max_size - smallest; spare > 0;) {
    const std::vector<size_t> picks = spend(alternatives, spare);
    Widths widths(picks.size());
    int64_t spent = 0;
    for (size_t i = 0; i < picks.size(); ++i) {
      if (picks[i] + 1 < alternatives[i].size()) widths[i] = static_cast<int>(picks[i]) + 1;
      spent += alternatives[i][picks[i]].bytes - alternatives[i][0].bytes;
    }
    const int64_t excess = settled_size(subject, widths) - max_size;
    if (excess <= 0) return widths;
    spare = spent - excess;
  }
  return narrowest;
}

}  // namespace rq::compression
