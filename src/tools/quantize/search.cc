#include "tools/quantize/search.h"

#include <cmath>

#include "ir/type_inference.h"
#include "tools/quantize/equalization.h"
#include "tools/quantize/row_scaling.h"
#include "tools/quantize/widening.h"

namespace rq::quantizing {
namespace {

bool is_poor(const compression::Difference& difference) { return difference.fidelity.snr_db < poor_snr; }

class MethodSearch {
 public:
  MethodSearch(const SearchRequest& request, SearchResult& best)
      : request_(request),
        best_(best),
        work_(work_of_run(request.original->model(), request.data->kept().front())),
        judge_(*request.original, request.data->held_out(), request.pool.size()),
        difference_(judge_(best.model->quantized(best.recipe))) {}

  void equalize(Progress progress) {
    if (request_.scheme.activations == Activations::floating) return;
    const Graph plain = best_.model->graph();
    const Layers layers = best_.model->layers();
    std::vector<ChannelScaling> scalings =
        plan_equalization(plain, layers, best_.model->placer(), request_.scheme, *request_.data,
                          request_.pool, part_of(progress, 0, 0.4));
    const auto attempt = [&](const char* method, std::span<const ChannelScaling> some, double least_gain,
                             double from) {
      try_graph(method, with_scaled_channels(plain, layers, some), least_gain,
                part_of(progress, from, from + 0.3));
    };
    std::vector<ChannelScaling> cheap = scalings;
    std::erase_if(cheap, std::mem_fn(&ChannelScaling::breaks_integers));
    if (!cheap.empty()) attempt("channel equalization", cheap, 1, 0.4);
    // These cost time in every run, so they have to halve the noise. Poor outputs show no such ratio.
    if (cheap.size() < scalings.size())
      attempt("equalization in float", scalings, is_poor(difference_) ? 1 : 2, 0.7);
  }

  void scale_rows(Progress progress) {
    if (!has_byte_activations() || request_.scheme.is_whole) return;
    // It costs two passes over the attention's weights in every run.
    constexpr double least_gain = 1.1;
    if (std::optional<Graph> graph = with_scaled_rows(best_.model->graph(), best_.model->layers()))
      try_graph("attention scaled by row", std::move(*graph), least_gain, progress);
  }

  void search_ranges() {
    if (!has_byte_activations()) return;
    std::optional<Recipe> chosen;
    std::optional<compression::Difference> least;
    for (const double caution : {1.0, 8.0, 1.0 / 8, 1.0 / 64}) {
      // Where a few samples are far larger than the rest, their squared errors hide those of all others.
      if (caution < 1 && !is_poor(*least)) break;
      Recipe recipe = best_.recipe;
      recipe.ranges = best_.model->ranges(caution);
      const compression::Difference found = judge_(best_.model->quantized(recipe));
      if (least && found.relative_noise >= least->relative_noise) continue;
      chosen = std::move(recipe);
      least = found;
    }
    keeps("range search", std::move(*chosen), *least);
  }

  void fit(Progress progress) {
    Recipe recipe = fitted(best_.recipe, progress);
    const compression::Difference found = judge_(best_.model->quantized(recipe));
    keeps("fitted rounding and biases", std::move(recipe), found);
  }

  void reach(double min_snr, Progress progress) {
    const auto snr_of = [&](const Recipe& recipe) {
      return judge_(request_.as_written(best_.model->quantized(recipe))).fidelity.snr_db;
    };
    if (snr_of(best_.recipe) >= min_snr) return;
    const double trials = 2 * static_cast<double>(best_.model->layers().size());
    Judge quick(*request_.original, within_budget(request_.data->kept(), trials * work_, 4e11, 2, 32),
                request_.pool.size());
    best_.recipe = widened_to(min_snr, *best_.model, best_.recipe, request_.scheme, snr_of, quick,
                              part_of(progress, 0, 0.7));
    // The weights so far make up for errors that are now gone.
    Recipe again = fitted(best_.recipe, part_of(progress, 0.7, 1));
    if (snr_of(again) > snr_of(best_.recipe)) best_.recipe = std::move(again);
  }

 private:
  bool has_byte_activations() const { return request_.scheme.activation_bits(Precision::base) == 8; }

  /// `graph` gives the outputs of the best one so far.
  void try_graph(std::string method, Graph graph, double least_gain, Progress progress) {
    auto model =
        std::make_unique<CalibratedModel>(std::move(graph), request_.scheme, request_.data, request_.pool);
    model->observe(progress);
    Recipe recipe{all_at(model->layers(), Precision::base), model->ranges(INFINITY)};
    model->round_weights(recipe);
    const compression::Difference found = judge_(model->quantized(recipe));
    if (keeps(std::move(method), std::move(recipe), found, least_gain)) best_.model = std::move(model);
  }

  Recipe fitted(Recipe recipe, Progress progress) const {
    best_.model->fit_weights(recipe, within_budget(request_.data->kept(), work_, 2e11, 32, 256), progress);
    return recipe;
  }

  bool keeps(std::string method, Recipe recipe, const compression::Difference& found, double least_gain = 1) {
    const bool gains = least_gain * found.relative_noise < difference_.relative_noise;
    best_.methods.push_back({std::move(method), difference_.fidelity.snr_db, found.fidelity.snr_db, gains});
    if (gains) {
      best_.recipe = std::move(recipe);
      difference_ = found;
    }
    return gains;
  }

  const SearchRequest& request_;
  SearchResult& best_;
  double work_;
  Judge judge_;
  compression::Difference difference_;
};

}  // namespace

Graph specialized_for(const Model& model, const Sample& sample) {
  std::vector<Extents> shapes(sample.inputs.size());
  std::ranges::transform(sample.inputs, shapes.begin(),
                         [](const Tensor& input) { return input.type().extents(); });
  return model.specialized(shapes);
}

double work_of_run(const Model& model, const Sample& sample) {
  const Graph graph = specialized_for(model, sample);
  double work = 1;
  for (const NodeId id : graph.nodes()) work += static_cast<double>(macs_of(graph, graph[id]));
  return work;
}

std::span<const Sample> within_budget(std::span<const Sample> samples, double work_of_each, double budget,
                                      int fewest, int most) {
  return samples.first(
      std::min(samples.size(), static_cast<size_t>(std::clamp<double>(budget / work_of_each, fewest, most))));
}

SearchResult search(Graph graph, const SearchRequest& request, Progress progress) {
  auto model =
      std::make_unique<CalibratedModel>(std::move(graph), request.scheme, request.data, request.pool);
  require(!model->layers().empty(), "it has no {} in float32 to quantize, outside branches and loops",
          request.scheme.has_fixed_scales() ? "convolution or matrix product"
                                            : "matrix product with constant weights, which is all that these "
                                              "activations suit,");
  model->observe(part_of(progress, 0, 0.1));
  Recipe recipe{all_at(model->layers(), Precision::base), model->ranges(INFINITY)};
  model->round_weights(recipe);
  SearchResult best{std::move(model), std::move(recipe)};
  if (request.data == nullptr) return best;

  MethodSearch methods(request, best);
  methods.equalize(part_of(progress, 0.1, 0.25));
  methods.scale_rows(part_of(progress, 0.25, 0.3));
  methods.search_ranges();
  const double fitted = request.min_snr ? 0.55 : 1;
  methods.fit(part_of(progress, 0.35, fitted));
  if (request.min_snr) methods.reach(*request.min_snr, part_of(progress, fitted, 1));
  return best;
}

}  // namespace rq::quantizing
