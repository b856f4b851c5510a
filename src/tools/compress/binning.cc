#include "tools/compress/binning.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/integers.h"
#include "tools/compress/fitting/clustering.h"
#include "tools/compress/fitting/error_feedback.h"
#include "tools/compress/packing.h"

namespace rq::compression {
namespace {

using tflite::Document;
using tflite::StoredConstant;

/// A layer sees about this many patches, from at least so many samples if there are as many.
constexpr int64_t wanted_patches = 16'384;
constexpr int64_t wanted_samples = 256;
constexpr int fitting_rounds = 4;

bool are_weights(const Document& document, const StoredConstant& constant) {
  const Type& type = constant.type;
  const bool holds_reals = type.element == Element::f32 || (type.quantization && bits_of(type.element) <= 16);
  if (!constant.obstacle.empty() || !holds_reals || type.shape.rank() < 2) return false;
  const auto is_weights_input = [&](const tflite::TensorUse& use) {
    return takes_weights(document.subgraphs[use.subgraph].operators[use.op], use.input);
  };
  if (!std::all_of(constant.uses.begin(), constant.uses.end(), is_weights_input)) return false;
  if (type.element != Element::f32) return true;
  const Tensor values = values_of(document, constant);
  const std::span<const float> floats = values.view().as<float>();
  return std::all_of(floats.begin(), floats.end(), [](float value) { return std::isfinite(value); });
}

/// TFLite reads the zero point of signed weights only in a matrix product with one scale.
double zero_of(const Layer& layer, const Quantization& weights) {
  return layer.kind == Layer::Kind::matrix && weights.is_per_tensor() ? weights.zero_point() : 0;
}

Matrix matrix_of(const Layer& layer, const ConstView& values) {
  const double zero = zero_of(layer, values.quantization());
  Matrix matrix(layer.rows, layer.depth);
  for (size_t row = 0; row < layer.rows; ++row) {
    for (size_t column = 0; column < layer.depth; ++column)
      matrix[row][column] = values.number(static_cast<int64_t>(layer.weight_at(row, column))) - zero;
  }
  return matrix;
}

/// Symmetric, since optimized kernels count on int8 weights never being -128.
Grid grid_for(Element element, double zero) {
  const double max =
      is_float(element) ? std::numeric_limits<float>::max() : static_cast<double>(range_of(element).max);
  return {.integers = !is_float(element), .min = -max - zero, .max = max - zero};
}

void shift_bias(Document& document, int32_t index, std::span<const double> shifts,
                const Quantization& weights) {
  const Document::Tensor& tensor = document.subgraphs[0].tensors[static_cast<size_t>(index)];
  const Tensor before(tflite::type_of(tensor).value_or(Type{}), document.buffers[tensor.buffer]);
  const ConstView old = before.view();
  const Tensor after = Tensor::make(before.type(), [&](const View& bias) {
    for (int64_t row = 0; row < bias.size(); ++row) {
      // An integer bias is in the units of the sum, and a float one is added after the weights' scale.
      const double shift = shifts[static_cast<size_t>(row)];
      bias.set_number(
          row, old.number(row) + (is_float(bias.element()) ? shift * weights.scale(row) : std::round(shift)));
    }
  });
  document.buffers[tensor.buffer] = after.bytes();
}

}  // namespace

bool Weights::gains_from(int bits) const {
  return bits < exact_bits && binned_size(*stored, bits) < lossless_size;
}

std::vector<Weights> weights_among(const Document& document, std::span<const StoredConstant> constants) {
  std::vector<Weights> all;
  for (const StoredConstant& constant : constants) {
    if (!are_weights(document, constant)) continue;
    const std::optional<Constant> exact = as_indexed(values_of(document, constant), constant.layout);
    const Weights weights{.stored = &constant,
                          .lossless_size = packed_size(document, constant),
                          .exact_bits = exact ? exact->palette()->index_bits : widest_index + 1};
    if (weights.gains_from(1)) all.push_back(weights);
  }
  return all;
}

Tensor clustered(const Tensor& values, TableLayout layout, int bits, ThreadPool& pool) {
  const ConstView before = values.view();
  const int64_t per_table = before.size() / layout.tables;
  return Tensor::make(values.type(), [&](const View& after) {
    pool.run(layout.tables, [&](int64_t table, int /*thread*/) {
      const auto place = [&](int64_t i) {
        return (i / layout.run * layout.tables + table) * layout.run + i % layout.run;
      };
      std::vector<WeightedValue> members;
      members.reserve(static_cast<size_t>(per_table));
      for (int64_t i = 0; i < per_table; ++i) members.push_back({before.number(place(i))});
      const std::vector<double> centres =
          cluster(std::move(members), 1 << bits, is_integer(before.element()));
      for (int64_t i = 0; i < per_table; ++i)
        after.set_number(place(i), centres[nearest_entry(centres, before.number(place(i)))]);
    });
  });
}

Binner::Binner(const Weights& weights, Replay& original, Replay& edited, ThreadPool& pool)
    : weights_(weights), pool_(pool), values_(values_of(original.document(), *weights.stored)) {
  if (!weights.layer) return;
  const Layer& layer = *weights.layer;
  matrix_ = matrix_of(layer, values_.view());
  original.keep(layer.input);
  edited.keep(layer.input);
  Trial wanted = original.trial({layer.input});
  std::optional<Trial> found;
  if (&edited != &original) found = edited.trial({layer.input});

  MomentCollector collector(layer, matrix_, pool);
  const std::span<const Sample> samples = original.samples();
  const int64_t per_sample = ceil_div(wanted_patches, std::min(std::ssize(samples), wanted_samples));
  for (size_t i = 0; i < samples.size() && collector.patches() < wanted_patches; ++i) {
    const Tensor input = wanted.run(samples[i])[0];
    const Tensor drifted = found ? found->run(edited.samples()[i])[0] : input;
    if (input.type() == drifted.type()) collector.add(input.view(), drifted.view(), per_sample);
  }
  const std::string& name = original.document().subgraphs[0].tensors[static_cast<size_t>(layer.input)].name;
  moments_ =
      in_context([&] { return "tensor " + quote(name); }, [&] { return std::move(collector).finish(); });
}

void Binner::bin(Document& document, int bits, Effort effort) const {
  const StoredConstant& stored = *weights_.stored;
  if (!weights_.layer) {
    document.buffers[stored.buffer] = clustered(values_, stored.layout, bits, pool_).bytes();
    return;
  }
  const Layer& layer = *weights_.layer;
  const double zero = zero_of(layer, stored.type.quantization);
  const FitRequest request{.entries = 1 << bits,
                           .shares_table = stored.layout.tables == 1,
                           .has_bias = layer.bias.has_value(),
                           .grid = grid_for(stored.type.element, zero),
                           .rounds = effort == Effort::full ? fitting_rounds : 0};
  const Fit fit = fit_weights(matrix_, moments_, request, pool_);
  const Tensor binned = Tensor::make(stored.type, [&](const View& out) {
    for (size_t row = 0; row < layer.rows; ++row) {
      for (size_t column = 0; column < layer.depth; ++column)
        out.set_number(static_cast<int64_t>(layer.weight_at(row, column)), fit.weights[row][column] + zero);
    }
  });
  document.buffers[stored.buffer] = binned.bytes();
  if (layer.bias) shift_bias(document, *layer.bias, fit.bias_shifts, stored.type.quantization);
}

}  // namespace rq::compression
