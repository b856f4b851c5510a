#include "tools/quantize/calibrated_model.h"

#include "base/interrupt.h"
#include "ops/nn/gemm.h"
#include "tools/fitting/activation_cache.h"

namespace rq::quantizing {
namespace {

using compression::ActivationCache;

/// Of a layer's input in the float graph, and in the graph as it is quantized so far.
compression::Moments moments_of(const LinearLayer& layer, const Matrix& weights,
                                const ActivationCache& original, const ActivationCache& rounded,
                                ValueId rounded_input, ThreadPool& pool) {
  constexpr int64_t wanted_patches = 8192;
  constexpr int64_t fewest_samples = 32;
  const int64_t each = wanted_patches / std::min<int64_t>(fewest_samples, std::ssize(original.samples()));
  compression::MomentCollector collector(layer, weights, pool);
  Probe expected = original.probe({layer.input});
  Probe found = rounded.probe({rounded_input});
  for (size_t i = 0; i < original.samples().size() && collector.patches() < wanted_patches; ++i) {
    const Tensor x = compression::run_sample(expected, original.samples()[i])[0];
    const Tensor y = compression::run_sample(found, rounded.samples()[i])[0];
    // Rounding may change a size that depends on the data.
    if (x.type().shape == y.type().shape) collector.add(x.view(), y.view(), each);
  }
  return std::move(collector).finish();
}

bool is_quantized(const Precisions& precisions, NodeId id) {
  const auto found = precisions.find(id);
  return found != precisions.end() && found->second != Precision::floating;
}

}  // namespace

CalibratedModel::CalibratedModel(Graph graph, const Scheme& scheme, const CalibrationData* data,
                                 ThreadPool& pool)
    : graph_(std::move(graph)),
      scheme_(scheme),
      data_(data),
      pool_(pool),
      layers_(find_layers(graph_, scheme)),
      placer_(graph_, layers_, scheme, data != nullptr ? data->masked_inputs() : std::set<ValueId>()) {}

void CalibratedModel::observe(Progress progress) {
  if (!scheme_.has_fixed_scales()) return;
  histograms_ = observe_values(graph_, placer_, *data_, pool_, progress);
  mixed_range_concats_ = mixed_range_concats(graph_, histograms_);
}

std::vector<NodeId> CalibratedModel::float_concats(const Recipe& recipe) const {
  const Placement placement = placer_.place(recipe.precisions, mixed_range_concats_);
  std::vector<NodeId> joins;
  std::ranges::copy_if(mixed_range_concats_, std::back_inserter(joins),
                       [&](NodeId id) { return !placement.is_integer[index_of(id)]; });
  return joins;
}

WeightRounder CalibratedModel::rounder_for(NodeId id, const Recipe& recipe) const {
  const Layer& layer = layers_.at(id);
  // An input that is picked from another tensor has that one's scale, which is no smaller.
  return {
      graph_, layer, scheme_, scheme_.weight_bits(recipe.precisions.at(id)),
      scheme_.has_fixed_scales() ? recipe.ranges.encoding(layer.linear->input, 8).quantization.scale() : 0};
}

void CalibratedModel::round_weights(Recipe& recipe) const {
  for (const auto& [id, layer] : layers_) {
    check_interrupt();
    if (layer.weights == ValueId::none || !is_quantized(recipe.precisions, id)) continue;
    if (layer.linear) {
      recipe.weights[id] = rounder_for(id, recipe).nearest(pool_);
    } else if (!scheme_.is_whole) {
      recipe.weights[id] = rounded_table(*graph_.constant(layer.weights));
    }
  }
}

void CalibratedModel::fit_weights(Recipe& recipe, std::span<const Sample> samples, Progress progress) const {
  // The activations are rounded, and the weights are floats that are overridden one by one.
  Scheme with_float_io = scheme_;
  with_float_io.has_integer_io = false;
  const Assembled simulated =
      assemble(graph_, layers_, with_float_io, placer_.place(recipe.precisions, mixed_range_concats_),
               recipe.ranges, {});
  ActivationCache original(graph_, samples, pool_.size());
  ActivationCache rounded(simulated.graph, samples, pool_.size());
  double done = 0;
  for (const auto& [id, layer] : layers_) {
    progress(done++ / static_cast<double>(layers_.size()));
    if (!layer.owns_weights || !is_quantized(recipe.precisions, id)) continue;
    const Node& twin = simulated.graph[simulated.layers.at(id)];
    original.advance_to(id);
    rounded.advance_to(simulated.layers.at(id));
    const WeightRounder rounder = rounder_for(id, recipe);
    const compression::Moments moments =
        in_context([&] { return "the input of " + describe(graph_[id]); },
                   [&] {
                     return moments_of(*layer.linear, rounder.matrix(), original, rounded,
                                       twin.operands[ops::gemm::x], pool_);
                   });
    const IntegerWeights& weights = recipe.weights[id] = rounder.fitted(moments, pool_);
    rounded.override_constants({{twin.operands[ops::gemm::weights], real_values_of(weights.codes)}});
    if (layer.linear->bias != ValueId::none)
      rounded.override_constants({{twin.operands[ops::gemm::bias], weights.bias}});
  }
}

Graph CalibratedModel::quantized(const Recipe& recipe) const {
  WeightsByLayer weights = recipe.weights;
  std::erase_if(weights, [&](const auto& each) { return !is_quantized(recipe.precisions, each.first); });
  Graph graph = assemble(graph_, layers_, scheme_, placer_.place(recipe.precisions, mixed_range_concats_),
                         recipe.ranges, weights)
                    .graph;
  graph.prune_and_sort();
  return graph;
}

}  // namespace rq::quantizing
