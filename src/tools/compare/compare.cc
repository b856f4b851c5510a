#include "tools/compare/compare.h"

#include "ir/type_inference.h"
#include "runtime/backends.h"
#include "tools/compare/causes.h"
#include "tools/compare/common_trace.h"
#include "tools/compare/feed.h"
#include "tools/compare/ranking.h"

namespace rq {
namespace comparing {
namespace {

std::string baseline_backend(const CompareOptions& options) {
  if (!options.against.empty()) return options.against;
  return options.other.empty() && options.run.backend != "reference" ? "reference" : "cpu";
}

BackendInUse describe_backend(const std::string& name) {
  Warnings unheard;
  return backend_in_use(name, make_backend({.backend = name}, unheard)->description());
}

Graph with_shapes_of(Graph graph, const Tensors& tensors) {
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (tensors[index]) graph.set_type(static_cast<ValueId>(index), tensors[index]->type());
  }
  return graph;
}

/// Roughly what a run costs when each node runs by itself, in multiply-adds.
double work_of(const Graph& graph) {
  constexpr double work_of_a_node = 1e4;
  constexpr double work_of_an_element = 32;
  double work = 0;
  for (const NodeId id : graph.nodes()) {
    const Type& type = graph.type(graph[id].result());
    work += static_cast<double>(macs_of(graph, graph[id])) + work_of_a_node;
    if (type.is_static()) work += work_of_an_element * static_cast<double>(type.element_count());
  }
  return work;
}

/// A result of the candidate that is reported as an output.
struct ComparedOutput {
  TensorPair pair;
  std::string name;
  /// Among the candidate's outputs. Empty for a tensor that only the baseline has as an output.
  std::optional<size_t> index{};
  OutputStats stats{};
};

/// The candidate's outputs that have a partner. Where it goes on past the baseline's end, with a softmax say,
/// the baseline's outputs stand in.
std::vector<ComparedOutput> outputs_to_compare(const ModelPair& models,
                                               const std::vector<TensorPair>& pairs) {
  const Graph& candidate = models.candidate.graph();
  const Graph& baseline = models.baseline.graph();
  std::vector<const TensorPair*> by_candidate(candidate.value_count());
  std::vector<const TensorPair*> by_baseline(baseline.value_count());
  for (const TensorPair& pair : pairs)
    by_candidate[index_of(pair.candidate)] = by_baseline[index_of(pair.baseline)] = &pair;

  std::vector<ComparedOutput> outputs;
  for (size_t i = 0; i < models.candidate.output_count(); ++i) {
    const Port& output = candidate.outputs()[i];
    if (const TensorPair* pair = by_candidate[index_of(output.value)]) {
      outputs.push_back({*pair, output.name, i});
      by_baseline[index_of(pair->baseline)] = nullptr;
    }
  }
  if (outputs.size() == models.candidate.output_count()) return outputs;
  for (size_t i = 0; i < models.baseline.output_count(); ++i) {
    if (const TensorPair* pair = by_baseline[index_of(baseline.outputs()[i].value)])
      outputs.push_back({*pair, name_of(candidate, pair->candidate)});
  }
  return outputs;
}

/// The baseline's values on which a layer's effect is judged: the outputs, the state, and any paired tensor
/// that leads to neither.
std::vector<ValueId> watched_values(const Graph& candidate, const std::vector<PairedLayer>& layers) {
  std::vector<bool> is_read(layers.size());
  for (const PairedLayer& layer : layers) {
    for (const size_t source : layer.sources) is_read[source] = true;
  }
  std::vector<ValueId> values;
  for (size_t i = 0; i < layers.size(); ++i) {
    const bool is_last = !is_read[i] && !layers[i].nodes.empty();
    if (is_last || candidate[layers[i].pair.candidate].output_uses > 0)
      values.push_back(layers[i].pair.baseline);
  }
  return values;
}

/// The outputs, and then every tensor that is computed from the inputs' data.
std::vector<ValueId> all_activations(const Graph& graph) {
  std::vector<ValueId> values = port_values(graph.outputs());
  const std::vector<bool> is_data = data_values(graph);
  for (const NodeId id : graph.nodes())
    std::ranges::copy_if(graph[id].results, std::back_inserter(values),
                         [&](ValueId value) { return is_data[index_of(value)]; });
  return values;
}

class Comparer {
 public:
  Comparer(const CompareOptions& options, ModelPair models, std::span<const Sample> samples = {})
      : options_(options),
        models_(std::move(models)),
        trace_(models_, options, samples),
        feed_(models_),
        defining_(baseline_.graph(), baseline_backend(options)),
        on_cpu_(baseline_.graph(), "cpu") {
    result_.one_model = options.other.empty();
    Options run = options.run;
    run.shapes.clear();
    in_context([&] { return escape(candidate_.path); },
               [&] {
                 const Graph& graph = candidate_.graph();
                 deployed_.emplace(result_.model = std::make_shared<const Model>(candidate_.file, run));
                 showing_.emplace(graph, port_values(graph.inputs()), all_activations(graph), run);
               });
    result_.baseline = {baseline_.path, baseline_.file.format, describe_backend(baseline_backend(options))};
    result_.candidate = {candidate_.path, candidate_.file.format, backend_in_use(*result_.model)};
    require(
        !result_.one_model || result_.baseline.backend.description != result_.candidate.backend.description,
        "there is nothing to compare: both sides would run this model on {}", result_.baseline.backend);
  }

  Comparison run(FunctionRef<void(double)> progress) {
    double done = 0;
    feed_.for_each(options_.data, options_.reading, [&](const SharedSample& sample) {
      add(sample, [&](double part) { progress(std::lerp(done, sample.done, part)); });
      progress(done = sample.done);
    });
    return finish();
  }

  Comparison run(std::span<const Sample> samples, FunctionRef<void(double)> progress) {
    for (size_t i = 0; i < samples.size(); ++i) {
      add(feed_.from_baseline(samples[i]), [&](double part) {
        progress((static_cast<double>(i) + part) / static_cast<double>(samples.size()));
      });
    }
    return finish();
  }

 private:
  Comparison finish() {
    for (const auto& [pair, name, index, stats] : outputs_) {
      result_.outputs.push_back({name, name_of(baseline_.graph(), pair.baseline), stats.power.snr(),
                                 stats.top1_agreement(), stats.other_sizes});
    }
    report_layers(result_, candidate_.graph(), baseline_.graph(), *measured_);
    give_notes();
    return std::move(result_);
  }

  struct BothRuns {
    /// As deployed. A back end that fuses layers may give other outputs when it has to show every tensor.
    std::vector<Tensor> outputs;
    Tensors candidate;
    Tensors baseline;
  };

  /// For searches and trials, which run each node many times.
  NodeProbes& cpu_probes() { return baseline_backend(options_) == "cpu" ? defining_ : on_cpu_; }

  BothRuns run_both(const SharedSample& sample, NodeProbes& probes) {
    const Graph& graph = candidate_.graph();
    const std::vector<Tensor> inputs = candidate_.with_state(sample.candidate);
    BothRuns runs{deployed_->run(inputs), Tensors(graph.value_count()),
                  probes.run_all(baseline_.with_state(sample.baseline))};
    for (size_t i = 0; const ValueId input : showing_->fed())
      runs.candidate[index_of(input)] = typed_as(graph.type(input), inputs[i++]);
    run_into(runs.candidate, *showing_, inputs);
    candidate_.keep_state_of(runs.candidate);
    baseline_.keep_state_of(runs.baseline);
    return runs;
  }

  void reset_states() {
    candidate_.state = candidate_.initial_state;
    baseline_.state = baseline_.initial_state;
  }

  void prepare(const SharedSample& sample) {
    result_.first_inputs = candidate_.with_state(sample.candidate);
    BothRuns runs = run_both(sample, cpu_probes());
    // On a state of zeros, all the layers that read it would look alike.
    if (!baseline_.state.empty()) runs = run_both(sample, cpu_probes());
    reset_states();
    const Graph& graph = candidate_.graph();
    result_.graph = with_shapes_of(graph, runs.candidate);

    const std::vector<TensorPair> pairs =
        result_.one_model ? pair_with_itself(graph)
                          : pair_tensors({graph, runs.candidate}, {baseline_.graph(), runs.baseline},
                                         feed_.pairs(), cpu_probes());
    outputs_ = outputs_to_compare(models_, pairs);
    std::vector<PairedLayer> layers = layers_between(pairs, graph, baseline_.graph());
    require_some_layer(layers);
    // A state is not measured as an input, since a layer made its error on the sample before.
    std::vector<bool> is_measured(layers.size(), true);
    for (size_t i = candidate_.input_count(); i < feed_.pairs().size(); ++i) is_measured[i] = false;
    SensitivityAnalyzer effects(cpu_probes(), watched_values(graph, layers));
    measured_.emplace(graph, std::move(layers), std::move(is_measured), defining_, std::move(effects),
                      work_of(with_shapes_of(baseline_.graph(), runs.baseline)));
  }

  void require_some_layer(const std::vector<PairedLayer>& layers) const {
    const Graph& graph = candidate_.graph();
    const auto computes = [&](const PairedLayer& layer) {
      const Node* node = principal_node(graph, layer);
      return node != nullptr && !is_conversion(*node) && !is_copy(*node);
    };
    if (!outputs_.empty() || std::any_of(layers.begin(), layers.end(), computes)) return;
    const auto outputs_of = [](const Graph& of) {
      return join(
          std::span(of.outputs()).first(std::min<size_t>(of.outputs().size(), 4)), ", ",
          [&](const Port& port) { return rq::format("{} {}", quote(port.name), of.type(port.value).shape); });
    };
    fail("no layer of {} corresponds to one of {}; the first gives {}, and the second {}",
         escape(candidate_.path), escape(baseline_.path), outputs_of(graph), outputs_of(baseline_.graph()));
  }

  void add(const SharedSample& sample, FunctionRef<void(double)> progress) {
    if (!measured_) prepare(sample);
    if (!options_.stream) reset_states();
    if (!trace_.is_taken_by(sample)) return;
    const auto [deployed, candidate, baseline] = run_both(sample, defining_);
    for (auto& [pair, name, index, stats] : outputs_) {
      const Tensor& shown = *candidate[index_of(pair.candidate)];
      const Tensor found = index ? typed_as(shown.type(), deployed[*index]) : shown;
      showing_changes_outputs_ |= !same_data(found, shown);
      stats.add(*baseline[index_of(pair.baseline)], found, pair.layout);
    }
    measured_->add(candidate, baseline, progress);
    result_.samples += 1;
  }

  void give_notes() const {
    const auto& note = options_.reading.note;
    for (const std::string& warning : result_.model->warnings()) note(warning);
    trace_.give_notes(note);
    if (showing_changes_outputs_) {
      note(
          "this back end computes differently when it has to show every tensor; the outputs' figures are "
          "those of a normal run");
    }
    if (!options_.stream && !baseline_.state.empty() && result_.samples > 1)
      note("each sample started from the initial state; --stream carries the state from one to the next");
  }

  const CompareOptions& options_;
  ModelPair models_;
  ComparedModel& baseline_ = models_.baseline;
  ComparedModel& candidate_ = models_.candidate;
  CommonTrace trace_;
  Feed feed_;
  std::optional<Context> deployed_;
  std::optional<Probe> showing_;
  NodeProbes defining_;
  NodeProbes on_cpu_;
  std::optional<LayerErrors> measured_;
  std::vector<ComparedOutput> outputs_;
  bool showing_changes_outputs_ = false;
  Comparison result_;
};

}  // namespace
}  // namespace comparing

const LayerError* Comparison::first_difference() const {
  const LayerError* first = nullptr;
  for (const LayerError& layer : layers) {
    if (layer.cause && (first == nullptr || layer.position < first->position)) first = &layer;
  }
  return first;
}

const LayerError& Comparison::likeliest_culprit() const {
  return *std::ranges::max_element(layers, {}, &LayerError::effect_share);
}

size_t Comparison::culprit_count() const {
  constexpr size_t most = 3;
  constexpr double least_share = 0.05;
  size_t count = 0;
  while (count < std::min(layers.size(), most) && layers[count].cause &&
         (count == 0 || layers[count].effect_share >= least_share))
    ++count;
  if (count == 0) return 0;
  while (count < layers.size() && layers[count].severity == ErrorSeverity::erasure) ++count;
  return std::max(count, static_cast<size_t>(&likeliest_culprit() - layers.data()) + 1);
}

std::optional<double> Comparison::bad_output_snr() const {
  double worst = INFINITY;
  for (const OutputError& output : outputs) worst = std::min(worst, output.other_sizes > 0 ? 0 : output.snr);
  return worst < comparing::snr_of_worst_rounding ? std::optional(worst) : std::nullopt;
}

bool Comparison::has_unexplained_error() const {
  // An effect is a mean over the outputs, and errors that are alike add up to more than their sum.
  const double allowance = 10 * static_cast<double>(outputs.size());
  double effects = 0;
  for (const LayerError& layer : layers) {
    if (!layer.effect_snr) return false;
    effects += std::pow(10, -*layer.effect_snr / 10);
  }
  const std::optional<double> snr = bad_output_snr();
  return snr && std::pow(10, -*snr / 10) > allowance * effects;
}

Comparison compare(const CompareOptions& options, FunctionRef<void(double)> progress) {
  return comparing::Comparer(options, comparing::load_models(options)).run(progress);
}

Comparison compare(NamedModel baseline, NamedModel candidate, std::span<const Sample> samples, int threads,
                   FunctionRef<void(double)> progress) {
  const CompareOptions options{.model = baseline.path, .other = candidate.path, .run = {.threads = threads}};
  baseline.file.declared_outputs.clear();
  candidate.file.declared_outputs.clear();
  return comparing::Comparer(options,
                             {{std::move(baseline.path), std::move(baseline.file)},
                              {std::move(candidate.path), std::move(candidate.file)}},
                             samples)
      .run(samples, progress);
}

}  // namespace rq
