// Compression has two independent steps. Palettization edits the plain model until its weights have few
// distinct values, and packing then stores, without loss, whatever has few.
#include "tools/compress/compress.h"

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/integers.h"
#include "formats/tflite/reader.h"
#include "runtime/normalized_model.h"
#include "runtime/options.h"
#include "tools/compress/micro_arena.h"
#include "tools/compress/widths.h"
#include "tools/convert/to_tflite.h"
#include "tools/fitting/fidelity.h"
#include "tools/own_inputs.h"

namespace rq {
namespace compression {
namespace {

using tflite::Document;

tflite::Container checked_container(const std::string& output, const CompressOptions& options) {
  require(output.ends_with(".tflite"), "expected an output that ends in .tflite, found {}", quote(output));
  require(!options.bits || !options.max_size, "expected a width or a size, found both");
  const int64_t bits = options.bits.value_or(1);
  require(bits >= 1 && bits <= widest_index, "expected a width of 1 to {} bits, found {}", widest_index,
          bits);
  thread_count_for(options.threads);
  require(options.format == "decode" || options.format == "metadata",
          "expected the format decode or metadata, found {}", quote(options.format));
  return options.format == "decode" ? tflite::Container::decode : tflite::Container::metadata;
}

/// A TFLite file keeps its operators, so it may have some that requant cannot run. It is read as a model only
/// to check the names of shapes, or for what it says about its samples.
tflite::WrittenDocument document_for(const Bytes& bytes, const std::string& path, CompressOptions& options) {
  if (is_tflite(bytes) && options.shapes.empty() && options.data.empty())
    return {tflite::read_document(bytes, options.signature)};
  ModelFile model = read_model(bytes, DataFolder(path), {options.signature});
  normalize_model(model, options.shapes);
  if (!options.data.empty())
    options.reading.models.emplace_back(path, model.metadata, model.graph,
                                        model.graph.inputs().size() - model.states.size());
  if (is_tflite(bytes)) return {tflite::read_document(bytes, options.signature)};
  for (const std::string& warning : model.warnings) options.warn(warning);
  return to_tflite_document(bytes, model, false);
}

Probe whole_model(const ModelFile& file, int threads) {
  return {file.graph, port_values(file.graph.inputs()), output_values(file), {.threads = threads}};
}

class Compressor {
 public:
  Compressor(Document plain, tflite::Container container, const CompressOptions& options)
      : options_(options), pool_(thread_count_for(options.threads)), model_{std::move(plain), container} {}

  /// `plain_input` is the input file, if it can stand for the result when packing gains nothing.
  std::string run(const Bytes& plain_input, Compression& report) {
    PackedFile packed = model_.pack(model_.document);
    if (!plain_input.empty()) keep_input_unless_smaller(packed, plain_input);
    const bool palettizes = options_.bits || !fits(packed.file.size());
    if (!options_.data.empty()) read_data(palettizes);
    if (palettizes) packed = palettized_and_packed(std::move(packed));

    std::vector<tflite::StoredConstant> indexed;
    for (size_t i = 0; i < packed.tensors.size(); ++i) {
      if (packed.tensors[i].bits) indexed.push_back(model_.constants[i]);
    }
    report.arena_bytes_before = micro_arena_bytes(model_.document, {});
    report.arena_bytes_after = micro_arena_bytes(model_.document, indexed);
    report.tensors = std::move(packed.tensors);
    report.constant_outputs = constant_outputs_;
    if (reference_) {
      Probe result =
          whole_model(read_tflite(Bytes::copy_of(packed.file), {options_.signature}), pool_.size());
      report.fidelity = reference_->compare(std::move(result), samples_.held_out).fidelity;
      if (!report.is_lossless()) {
        warn_of_gaps(*report.fidelity);
        report.fidelity = if_meaningful(*report.fidelity);
      }
    }
    report.fitted_samples = std::ssize(samples_.fitted);
    report.held_out_samples = std::ssize(samples_.held_out);
    options_.progress(1);
    return std::move(packed.file);
  }

 private:
  static constexpr double share_of_reading = 0.05;

  bool fits(size_t file_size) const {
    return std::cmp_less_equal(file_size, options_.max_size.value_or(INT64_MAX));
  }

  void keep_input_unless_smaller(PackedFile& packed, const Bytes& plain_input) const {
    const bool packs_any =
        std::ranges::any_of(packed.tensors, [](const auto& tensor) { return tensor.bits.has_value(); });
    // A file that is a few bytes too large may fit once it is written anew.
    const bool fits_only_anew = !fits(plain_input.size()) && fits(packed.file.size());
    if ((packs_any || fits_only_anew) && packed.file.size() < plain_input.size()) return;
    packed.file = plain_input.text();
    for (TensorCompression& tensor : packed.tensors) {
      if (!tensor.bits) continue;
      tensor.bits.reset();
      tensor.bytes_after = tensor.bytes_before;
      tensor.reason = "the file would grow";
    }
  }

  void read_data(bool palettizes) {
    model_.read_graph();
    const ModelFile& file = model_.file;
    if (file.open_axes) require_fixed_shapes(file.graph, "fitting to samples");
    for (const std::string& warning : file.warnings) options_.warn(warning);
    original_ = whole_model(file, pool_.size());
    const std::span inputs(original_->model().inputs());
    samples_ = read_samples(inputs.first(inputs.size() - file.states.size()), options_.data, options_.reading,
                            palettizes, [&](double done) { options_.progress(share_of_reading * done); });
    if (const int64_t kept = std::ssize(samples_.fitted) + std::ssize(samples_.held_out);
        kept < samples_.seen)
      options_.reading.note(rq::format("using {} of the {} samples", grouped(kept), grouped(samples_.seen)));
    for (std::vector<Sample>* samples : {&samples_.fitted, &samples_.held_out}) {
      for (Sample& sample : *samples)
        std::ranges::transform(file.states, std::back_inserter(sample.inputs), &Constant::tensor);
    }
    hold_out_each_class(*original_, samples_);
    constant_outputs_ = has_constant_outputs(*original_, samples_);
    reference_.emplace(*original_, samples_.held_out);
  }

  /// Outputs that no sample changes may also survive any damage, so their agreement proves nothing.
  std::optional<Fidelity> if_meaningful(const Fidelity& fidelity) const {
    if (!constant_outputs_) return fidelity;
    return fidelity.snr_db == INFINITY ? std::nullopt : std::optional(Fidelity{fidelity.snr_db});
  }

  void warn_of_gaps(const Fidelity& fidelity) const {
    if (constant_outputs_) {
      options_.warn(rq::format(
          "the model gives the same outputs for every sample, so they cannot show what palettizing "
          "costs{}; check how they are scaled, or give others",
          options_.max_size ? ", and the widths were chosen by the weights alone" : ""));
    } else if (!fidelity.unseen_classes.empty()) {
      options_.warn(rq::format(
          "the held-out samples never show {}, so the model may have lost {}{}; give samples of every class",
          unseen_classes_in_words(fidelity), fidelity.unseen_classes.size() == 1 ? "it" : "them",
          options_.max_size ? ", and the widths were chosen without that check" : ""));
    }
  }

  /// Progress counts weights. Trying each width takes a few times as long as the final fit.
  Widths choose_widths(int64_t lossless_size) {
    constexpr double work_of_trials = 3;
    for (const WeightTensor& weights : model_.weights)
      all_work_ += work_on(weights) * (options_.max_size ? 1 + work_of_trials : 1);
    if (options_.max_size) {
      return widths_for_size(
          model_, *options_.max_size, lossless_size,
          constant_outputs_ ? std::span<const Sample>() : samples_.fitted, pool_,
          [&](const WeightTensor& weights) { advance(work_of_trials * work_on(weights)); });
    }
    return widths_of(model_, static_cast<int>(options_.bits.value_or(0)), lossless_size);
  }

  PackedFile palettized_and_packed(PackedFile lossless) {
    model_.find_weights(options_.bits.value_or(1));
    const Widths widths = choose_widths(std::ssize(lossless.file));
    if (options_.bits && std::count(widths.begin(), widths.end(), std::nullopt) == std::ssize(widths))
      return lossless;

    Document edited = model_.document;
    const std::vector<std::optional<Fidelity>> so_far = palettize_in_order(edited, widths);

    PackedFile packed = model_.pack(std::move(edited));
    for (size_t i = 0; i < widths.size(); ++i) {
      TensorCompression& tensor = packed.tensors[model_.weights[i].place];
      tensor.fidelity = so_far[i];
      if (!tensor.bits) tensor.reason = options_.bits ? "it would grow" : "there is room for it";
    }
    return packed;
  }

  /// Patches the new values into `edited`. With samples, it returns for tensors that it palettizes how the
  /// model fares once that is done. Each figure runs the rest of the model, so their number is bounded.
  std::vector<std::optional<Fidelity>> palettize_in_order(Document& edited, const Widths& widths) {
    ActivationCache original(model_.file.graph, samples_.fitted, pool_.size());
    ActivationCache fitted = original;
    ActivationCache held_out(model_.file.graph, samples_.held_out, pool_.size());
    std::vector<std::optional<Fidelity>> so_far(widths.size());
    constexpr int64_t most_figures = 32;
    int64_t left = std::ssize(widths) - std::ranges::count(widths, std::optional<int>());
    const int64_t spacing = ceil_div(left, most_figures);
    for (size_t i = 0; i < widths.size(); ++i) {
      const FileWeights& weights = model_.weights[i];
      if (const std::optional<int> bits = widths[i]) {
        const Palettized result =
            Palettizer(weights, original, fitted, pool_).palettize(*bits, Palettizer::Effort::full);
        for (ActivationCache* cache : {&fitted, &held_out}) cache->override_constants(result.overrides);
        edited.buffers[weights.buffer] = result.weights.bytes();
        if (weights.bias_buffer != 0) edited.buffers[weights.bias_buffer] = result.bias.bytes();
      }
      if (widths[i] && reference_ && weights.layer) held_out.cache(weights.layer->input);
      if (widths[i] && reference_ && --left % spacing == 0) {
        so_far[i] = if_meaningful(
            reference_->compare(held_out.probe(original_->shown()), held_out.samples()).fidelity);
      }
      advance(work_on(weights));
    }
    return so_far;
  }

  /// Every tensor costs some runs of the model, however small it is.
  static double work_on(const WeightTensor& weights) {
    return 20'000 + static_cast<double>(weights.values.type().element_count());
  }

  void advance(double work) {
    done_work_ += work;
    options_.progress(std::min(share_of_reading + (1 - share_of_reading) * done_work_ / all_work_, 1.0));
  }

  const CompressOptions& options_;
  ThreadPool pool_;
  PlainModel model_;
  SampleSets samples_;
  /// These two are set only with samples.
  std::optional<Probe> original_;
  std::optional<ReferenceOutputs> reference_;
  bool constant_outputs_ = false;
  double all_work_ = 0;
  double done_work_ = 0;
};

std::string compressed(const Bytes& file, tflite::Container container, CompressOptions options,
                       Compression& report) {
  const Bytes bytes = with_fixed_shapes(file, options.shapes, options.signature);
  tflite::WrittenDocument written = document_for(bytes, report.input, options);
  const bool was_compressed = tflite::expand_constants(written.document);
  report.departures = std::move(written.departures);
  report.file_bytes_before =
      is_tflite(file) ? std::ssize(file) : std::ssize(tflite::write_document(written.document));
  const bool is_plain_tflite = is_tflite(file) && !was_compressed;
  return Compressor(std::move(written.document), container, options)
      .run(is_plain_tflite ? bytes : Bytes(), report);
}

}  // namespace
}  // namespace compression

Compression compress(const std::string& input, const std::string& output, const CompressOptions& options) {
  const tflite::Container container = compression::checked_container(output, options);
  const Bytes bytes = read_file(input);
  if (!options.replace_input) {
    const bool changes_nothing =
        is_tflite(bytes) && !options.bits && !options.max_size && options.shapes.empty();
    require_inputs_kept({&output, 1}, {input, {}, options.data, changes_nothing});
  }
  Compression report{.input = input, .output = output, .format = options.format};
  const std::string file =
      in_context([&] { return escape(input); },
                 [&] { return compression::compressed(bytes, container, options, report); });
  report.file_bytes_after = std::ssize(file);
  write_file(output, file);
  return report;
}

}  // namespace rq
