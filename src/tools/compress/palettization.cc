#include "tools/compress/palettization.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/integers.h"
#include "tools/fitting/clustering.h"
#include "tools/fitting/error_feedback.h"
#include "tools/graph_queries.h"

namespace rq::compression {
namespace {

/// A layer sees about this many patches, from at least so many samples if there are as many.
constexpr int64_t wanted_patches = 16'384;
constexpr int64_t wanted_samples = 256;
constexpr int fitting_rounds = 4;

/// TFLite reads the zero point of signed weights only in a matrix product with one scale.
double zero_of(const LinearLayer& layer, const Quantization& weights) {
  return layer.kernel.empty() && weights.is_per_tensor() ? weights.zero_point() : 0;
}

/// Symmetric, since optimized kernels count on int8 weights never being -128.
Grid grid_for(DType dtype, double zero) {
  const double max =
      is_float(dtype) ? std::numeric_limits<float>::max() : static_cast<double>(range_of(dtype).max);
  return {.integers = !is_float(dtype), .min = -max - zero, .max = max - zero};
}

Tensor shifted_bias(const Tensor& before, std::span<const double> shifts, const Quantization& weights) {
  const ConstView old = before.view();
  return Tensor::make(before.type(), [&](const View& bias) {
    for (int64_t row = 0; row < bias.size(); ++row) {
      // An integer bias is in the units of the accumulator, and a float one is added after the weights'
      // scale.
      const double shift = shifts[static_cast<size_t>(row)];
      bias.set_number(
          row, old.number(row) + (is_float(bias.dtype()) ? shift * weights.scale(row) : std::round(shift)));
    }
  });
}

}  // namespace

void WeightTensor::set_layer(const Graph& graph) {
  layer = LinearLayer::of(graph, constants.front());
  if (!layer || layout.tables == 1) return;
  if (std::cmp_not_equal(layout.tables, layer->rows) ||
      std::cmp_not_equal(layout.run, layer->weight_at(1, 0)))
    layer.reset();
}

Tensor WeightTensor::clustered(int bits, ThreadPool& pool) const {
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
      const std::vector<double> centres = cluster(std::move(members), 1 << bits, is_integer(before.dtype()));
      for (int64_t i = 0; i < per_table; ++i)
        after.set_number(place(i), centres[nearest_entry(centres, before.number(place(i)))]);
    });
  });
}

Palettizer::Palettizer(const WeightTensor& weights, ActivationCache& original, ActivationCache& edited,
                       ThreadPool& pool)
    : weights_(weights), pool_(pool) {
  if (!weights.layer) return;
  const LinearLayer& layer = *weights.layer;
  bias_ = original.graph().constant(layer.bias);
  matrix_ = matrix_of(layer, weights.values, zero_of(layer, weights.values.type().quantization));
  original.cache(layer.input);
  edited.cache(layer.input);
  Probe in_original = original.probe({layer.input});
  std::optional<Probe> in_edited;
  if (&edited != &original) in_edited = edited.probe({layer.input});

  MomentCollector collector(layer, matrix_, pool);
  const std::span<const Sample> samples = original.samples();
  const int64_t per_sample = ceil_div(wanted_patches, std::min<int64_t>(std::ssize(samples), wanted_samples));
  for (size_t i = 0; i < samples.size() && collector.patches() < wanted_patches; ++i) {
    const Tensor input = run_sample(in_original, samples[i])[0];
    const Tensor drifted = in_edited ? run_sample(*in_edited, edited.samples()[i])[0] : input;
    if (input.type() == drifted.type()) collector.add(input.view(), drifted.view(), per_sample);
  }
  const std::string name = comparing::name_of(original.graph(), layer.input);
  moments_ =
      in_context([&] { return "tensor " + quote(name); }, [&] { return std::move(collector).finish(); });
}

Palettized Palettizer::palettize(int bits, Effort effort) const {
  Palettized result =
      weights_.layer ? fitted(*weights_.layer, bits, effort) : Palettized{weights_.clustered(bits, pool_)};
  for (const ValueId constant : weights_.constants) result.overrides[constant] = result.weights;
  if (bias_ != nullptr) result.overrides[weights_.layer->bias] = result.bias;
  return result;
}

Palettized Palettizer::fitted(const LinearLayer& layer, int bits, Effort effort) const {
  const Type& type = weights_.values.type();
  const double zero = zero_of(layer, type.quantization);
  const FitRequest request{.entries = 1 << bits,
                           .shares_table = weights_.layout.tables == 1,
                           .has_bias = bias_ != nullptr,
                           .grid = grid_for(type.dtype, zero),
                           .rounds = effort == Effort::full ? fitting_rounds : 0};
  const Fit fit = fit_weights(matrix_, moments_, request, pool_);
  const Tensor palettized = Tensor::make(type, [&](const View& out) {
    for (size_t row = 0; row < layer.rows; ++row) {
      for (size_t column = 0; column < layer.depth; ++column)
        out.set_number(static_cast<int64_t>(layer.weight_at(row, column)), fit.weights[row][column] + zero);
    }
  });
  return {palettized, bias_ != nullptr ? shifted_bias(*bias_, fit.bias_shifts, type.quantization) : Tensor()};
}

}  // namespace rq::compression
