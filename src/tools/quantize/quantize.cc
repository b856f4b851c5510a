#include "tools/quantize/quantize.h"

#include <cmath>

#include "base/files.h"
#include "ir/regions.h"
#include "ops/composer.h"
#include "ops/nn/matmul.h"
#include "runtime/normalized_model.h"
#include "runtime/options.h"
#include "tools/convert/to_tflite.h"
#include "tools/convert/writing.h"
#include "tools/explain.h"
#include "tools/graph_queries.h"
#include "tools/own_inputs.h"
#include "tools/quantize/folding.h"
#include "tools/quantize/judge.h"
#include "tools/quantize/search.h"
#include "tools/run/bench.h"
#include "tools/targets.h"

namespace rq {
namespace quantizing {
namespace {

Scheme scheme_for(const std::string& output, const QuantizeOptions& options) {
  const std::optional<OutputFormat> format = output_format_of(output);
  require(format.has_value(), "expected an output that ends in .onnx or .tflite, found {}", quote(output));
  require(options.weights == 8 || options.weights == 4, "expected weights of 8 or 4 bits, found {}",
          options.weights);
  require(std::isfinite(options.min_snr.value_or(0)), "expected a finite SNR, found {}",
          options.min_snr.value_or(0));
  Scheme scheme{.base_weight_bits = static_cast<int>(options.weights),
                .base_activation_bits = options.activations == "16" ? 16 : 8,
                .for_tflite = format == OutputFormat::tflite,
                .has_integer_io = options.integer_io};
  if (options.activations == "dynamic" || options.activations == "float") {
    scheme.activations = options.activations == "float" ? Activations::floating : Activations::dynamic;
    require(!options.integer_io, "integer inputs and outputs need activations of 8 or 16 bits");
    require(!options.min_snr || !options.data.empty(),
            "an SNR can only be reached on samples; give them with --data");
    require(!scheme.for_tflite || scheme.makes_hybrids(),
            "weights in blocks are written only as ONNX; for TFLite use --activations dynamic");
    return scheme;
  }
  require(options.activations == "8" || options.activations == "16",
          "expected the activations 8, 16, dynamic or float, found {}", quote(options.activations));
  require(!options.data.empty(),
          "activations of {} bits need samples; give them with --data, or use --activations dynamic",
          options.activations);
  scheme.is_whole = options.integer_io || (!options.target.empty() && options.target != "cpu");
  return scheme;
}

/// `graph` is as it was read.
void require_float_model(const Graph& graph) {
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    const bool has_integers = std::ranges::any_of(node.reads(), [&](ValueId read) {
      const Type& type = graph.type(read);
      const bool is_small = is_narrow_integer(type.dtype);
      return is_small &&
             (graph[read].constant ? node.op.kind() == Kind::conversion || node.op.role(1) == Role::weights
                                   : node.op.kind() == Kind::gemm);
    });
    require(!has_integers,
            "expected a float model, but it is quantized already, as at {}; start from the model that it "
            "was made of, or use convert or compress",
            describe(node));
  }
}

int64_t constant_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (size_t index = 0; index < graph.value_count(); ++index) {
    if (const Constant& constant = graph[static_cast<ValueId>(index)].constant)
      bytes += constant.type().byte_count();
  }
  return bytes;
}

double milliseconds_of(const ModelFile& file, const Sample& sample, int threads) {
  Context context(std::make_shared<const Model>(file, Options{.threads = threads}));
  const std::vector<Tensor> inputs = sample_for(context.model(), sample).inputs;
  const auto timed = [&](int64_t runs) {
    return bench(context, inputs, {.runs = runs}, [](double) {}).milliseconds(0.5);
  };
  constexpr double milliseconds_to_spend = 100;
  return timed(static_cast<int64_t>(std::clamp(milliseconds_to_spend / timed(1), 3.0, 100.0)));
}

/// ONNX adds the bias of a product that is not of two matrices in a node of its own. A float graph with the
/// same tensors pairs with the file.
void split_off_biases(Graph& graph) {
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if (!node.op.is<ops::MatMul>() || node.operand(2) == ValueId::none) continue;
    if (graph.type(node.operands[0]).shape.rank() == 2) continue;
    ops::Composer in(graph, node.origins);
    graph.replace(node.result(),
                  in.plus(in.add(node.op, {node.operands[0], node.operands[1]}), node.operands[2]));
  }
  graph.prune_and_sort();
}

/// `compare` takes weights that were moved on purpose for a fault, and ranks faults first.
void rank_by_effect(Comparison& comparison) {
  std::ranges::sort(comparison.layers, {},
                    [](const LayerError& each) { return std::pair(-each.effect_share, each.position); });
  for (LayerError& layer : comparison.layers) {
    if (!layer.cause || (layer.cause->code != "other-weights" && layer.cause->code != "wrong-scale"))
      continue;
    layer.cause = {"weight-rounding",
                   "its weights are rounded, and fitted to undo the error of earlier layers",
                   "give this layer more bits (requant quantize --min-snr DB)"};
    layer.severity = ErrorSeverity::rounding;
  }
}

class Quantizer {
 public:
  Quantizer(const std::string& input, const std::string& output, const QuantizeOptions& options)
      : options_(options),
        scheme_(scheme_for(output, options)),
        target_(options.target.empty() ? nullptr : make_target(options.target)),
        pool_(thread_count_for(options.threads)),
        report_{.files = {.input = input, .output = output, .target = target_ ? target_->name() : ""},
                .weights = options.weights,
                .activations = options.activations} {}

  QuantizeReport run() && {
    const std::string& input = report_.files.input;
    const auto place = [&] { return escape(input); };
    const Bytes file = read_file(input);
    if (!options_.replace_input) require_inputs_kept({&report_.files.output, 1}, {input, {}, options_.data});
    in_context(place, [&] { read_model_from(file); });
    if (!options_.data.empty()) read_samples();
    const WrittenModel written = in_context(place, [&] { return quantized(); });
    if (!options_.replace_input)
      require_inputs_kept({&report_.files.data_file, 1}, {input, {}, options_.data});
    write_files(written, report_.files);
    options_.progress(1);
    return std::move(report_);
  }

 private:
  void read_model_from(const Bytes& file) {
    bytes_ = with_fixed_shapes(file, options_.shapes, options_.signature);
    model_ = read_model(bytes_, DataFolder(report_.files.input), {options_.signature});
    require_float_model(model_.graph);
    require(model_.states.empty(),
            "it carries state from one run to the next, which single samples cannot calibrate; convert it to "
            "ONNX, where the state is inputs that samples can give");
    report_.files.input_format = model_.format;
    normalize_model(model_, options_.shapes);
    model_.open_axes.reset();
    // A file of under a quarter of its weights keeps them in external data, so they are added.
    const int64_t weights = constant_bytes(model_.graph);
    report_.input_bytes = std::ssize(file) < weights / 4 ? std::ssize(file) + weights : std::ssize(file);
    for (const std::string& warning : std::exchange(model_.warnings, {})) options_.warn(warning);
    if (has_control_flow(model_.graph)) options_.warn("the layers inside branches and loops stay in float");
    if (scheme_.for_tflite) require_fixed_shapes(model_.graph, "TFLite");
    if (target_ && target_->needs_fixed_shapes()) require_fixed_shapes(model_.graph, target_->name());
  }

  void read_samples() {
    const Graph& graph = model_.graph;
    Probe& original = original_.emplace(graph, port_values(graph.inputs()), port_values(graph.outputs()),
                                        Options{.threads = pool_.size()});
    InputOptions reading = options_.reading;
    reading.models.emplace_back(report_.files.input, model_.metadata, graph, graph.inputs().size());
    const CalibrationData& data =
        data_.emplace(original, options_.data, reading, part_of(options_.progress, 0, 0.03));
    report_.calibration_samples = data.calibration_count();
    report_.held_out_samples = std::ssize(data.held_out());
    constexpr int64_t few = 24;
    if (data.calibration_count() < few) {
      options_.warn(
          rq::format("only {} samples calibrate it and {} measure it, so other data may fare worse; a few "
                     "hundred are best",
                     report_.calibration_samples, report_.held_out_samples));
    }
  }

  WrittenModel write(Graph graph) {
    ModelFile model = model_;
    model.graph = std::move(graph);
    ConvertOptions writing;
    writing.signed_weights = true;
    writing.makes_hybrids = scheme_.makes_hybrids();
    return rewritten(bytes_, std::move(model), target_.get(), writing, report_.files, GraphIs::changed);
  }

  ModelFile normalized(const WrittenModel& written) const {
    ModelFile file = read_back(written, report_.files.output, options_.signature);
    normalize_model(file, {}, FloatWeights::kept_in_matmuls);
    file.open_axes.reset();
    return file;
  }

  WrittenModel quantized() {
    Graph folded = model_.graph;
    fold_into_layers(folded, scheme_);
    const auto as_written = [&](Graph graph) { return normalized(write(std::move(graph))).graph; };
    SearchResult found = search(std::move(folded),
                                {scheme_, data_ ? &*data_ : nullptr, original_ ? &*original_ : nullptr, pool_,
                                 options_.min_snr, as_written},
                                part_of(options_.progress, 0.03, 0.9));
    require_separate_outputs(found);
    describe_choices(found);
    WrittenModel written = write(found.model->quantized(found.recipe));
    describe_files(written, report_.files);
    sort_by_kind(report_.files.departures);
    const ModelFile result = normalized(written);
    report_.files.output_format = result.format;
    if (target_) {
      const Explanation explanation = explain(result, *target_, 0);
      require_no_fallback(explanation.graph, explanation.partitioning, explanation.target);
    }
    if (data_) measure(result, found.model->graph());
    return written;
  }

  void require_separate_outputs(const SearchResult& found) const {
    if (!scheme_.has_integer_io) return;
    for (const NodeId id : found.model->float_concats(found.recipe)) {
      fail(
          "{} joins values of very different sizes, such as boxes and scores, which one integer output would "
          "erase; "
          "make its parts separate outputs, or keep float inputs and outputs",
          describe(found.model->graph()[id]));
    }
  }

  void describe_choices(SearchResult& found) {
    const Graph& graph = found.model->graph();
    report_.layers = std::ssize(found.model->layers());
    report_.methods = std::move(found.methods);
    for (const auto& [id, precision] : found.recipe.precisions) {
      if (precision == Precision::base) continue;
      const bool widens_activations =
          scheme_.activation_bits(precision) > scheme_.activation_bits(Precision::base);
      const char* wide = widens_activations ? "16-bit activations" : "8-bit weights";
      report_.widened.push_back(
          {comparing::origin_of(graph, graph[id]), precision == Precision::wide ? wide : "float"});
    }
  }

  /// `equalized` is the float graph whose tensors are those of the result.
  void measure(const ModelFile& result, const Graph& equalized) {
    const std::span<const Sample> samples = data_->held_out();
    const Fidelity fidelity = Judge(*original_, samples, pool_.size())(result.graph).fidelity;
    QuantizedFigures& figures = report_.figures.emplace(QuantizedFigures{.snr_db = fidelity.snr_db});
    constexpr size_t fewest_for_a_share = 10;
    if (samples.size() >= fewest_for_a_share) figures.top1_agreement = fidelity.top1_agreement;
    if (fidelity.snr_db < poor_snr && !options_.min_snr)
      options_.warn(rq::format(
          "the outputs' SNR is only {:.1f} dB; --min-snr gives the worst layers more bits", fidelity.snr_db));
    figures.float_milliseconds = milliseconds_of(model_, samples.front(), pool_.size());
    figures.milliseconds = milliseconds_of(result, samples.front(), pool_.size());

    const double work =
        work_of_run(original_->model(), samples.front()) * static_cast<double>(report_.layers);
    ModelFile baseline = model_;
    baseline.graph = equalized;
    if (!scheme_.for_tflite) split_off_biases(baseline.graph);
    figures.comparison =
        compare({report_.files.input, std::move(baseline)}, {report_.files.output, result},
                within_budget(samples, work, 1e11, 1, 16), pool_.size(), part_of(options_.progress, 0.92, 1));
    rank_by_effect(figures.comparison);
    figures.integer_share =
        coverage_of(specialized_for(*figures.comparison.model, samples.front())).integer_share;
  }

  const QuantizeOptions& options_;
  Scheme scheme_;
  std::unique_ptr<Target> target_;
  ThreadPool pool_;
  QuantizeReport report_;
  Bytes bytes_;
  ModelFile model_;
  /// These two are set only with samples.
  std::optional<Probe> original_;
  std::optional<CalibrationData> data_;
};

}  // namespace
}  // namespace quantizing

QuantizeReport quantize(const std::string& input, const std::string& output, const QuantizeOptions& options) {
  return quantizing::Quantizer(input, output, options).run();
}

}  // namespace rq
