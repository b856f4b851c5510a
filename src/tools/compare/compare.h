// Where a candidate differs from its baseline: a quantized model from the float one, a converted or
// compressed copy from the original, or one back end from another.
// docs/reference/comparison.md explains each figure.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "ir/diagnostic.h"
#include "runtime/model.h"
#include "tools/inputs/input_files.h"
#include "tools/text/backend_in_use.h"
#include "tools/text/table.h"

namespace rq {

struct CompareOptions {
  std::string model;
  /// Empty to compare `model` with itself on another back end.
  std::string other{};
  std::string data{};
  /// Its `note` also hears of what the comparison assumed, and the models' warnings.
  InputOptions reading{};
  /// How the candidate runs. Each shape goes to the models that have an input of that name.
  Options run{};
  /// The baseline's back end. Empty is cpu for two models, and reference for one.
  std::string against{};
  /// Carries the state of a recurrent model from each sample to the next.
  bool stream = false;
};

enum class ErrorSeverity : uint8_t {
  rounding,  ///< The unavoidable cost of quantizing, and not a fault.
  fault,
  erasure,  ///< The tensor has lost its values, which outranks every other fault.
};

/// The candidate's nodes between one paired tensor and the paired tensors before it. Ratios of signal to
/// noise are in dB, and infinite where nothing differs.
struct LayerError {
  Origin origin;
  /// In running order, from 0.
  int64_t position = 0;
  /// In `Comparison::graph`: the paired tensor, and a result of the node that `origin` names.
  ValueId tensor = ValueId::none;
  ValueId principal = ValueId::none;
  std::string baseline_tensor{};

  /// Against the baseline's layer on the same operands.
  double own_snr = 0;
  /// Against the baseline's run.
  double total_snr = 0;
  /// Of the baseline's outputs, if this layer alone erred. Empty if it was not measured.
  std::optional<double> effect_snr{};
  /// Its part of the sum of all layers' effects, in [0, 1].
  double effect_share = 0;
  /// Both in [0, 1], and only for a tensor with one scale.
  std::optional<double> clipped{};
  std::optional<double> range_used{};
  /// The likely reason for its error. Empty if it adds none.
  std::optional<Diagnostic> cause{};
  ErrorSeverity severity = ErrorSeverity::rounding;
};

struct OutputError {
  std::string name;
  std::string baseline_tensor;
  double snr = 0;
  /// The share of rows with the same best class. Only for an output that is a list of scores.
  std::optional<double> top1_agreement{};
  /// Samples for which the two have different sizes. They are not in the other figures.
  int64_t other_sizes = 0;
};

struct UnpairedTensor {
  bool in_baseline = false;
  std::string name;
  Origin origin;
  /// The `position` of the layer whose error includes it. Empty if it was left out altogether.
  std::optional<int64_t> layer{};
};

struct Comparison {
  struct Side {
    std::string path;
    std::string format;
    BackendInUse backend;
  };
  Side baseline;
  Side candidate;
  bool one_model = false;
  int64_t samples = 0;
  std::vector<OutputError> outputs{};
  /// The one that most needs attention first.
  std::vector<LayerError> layers{};
  std::vector<UnpairedTensor> unpaired{};

  /// For a report: the candidate as it is deployed, the first sample, and its graph with that sample's
  /// shapes.
  std::shared_ptr<const Model> model{};
  std::vector<Tensor> first_inputs{};
  Graph graph{};

  /// The first in running order that adds an error, or null.
  const LayerError* first_difference() const;
  /// The one with the largest share of the outputs' error. There is a `first_difference`.
  const LayerError& likeliest_culprit() const;
  /// How many of the first `layers` are worth explaining: the worst, the next few if they matter too, all
  /// that are erased, and the likeliest culprit.
  size_t culprit_count() const;
  /// The lowest SNR of an output, if that is more than rounding should cost.
  std::optional<double> bad_output_snr() const;
  /// Whether the outputs are bad, and far worse than all the layers' effects together.
  bool has_unexplained_error() const;
};

/// Streams the samples, and calls `progress` with the share that is done. Fails if no layer can be paired.
Comparison compare(const CompareOptions& options, FunctionRef<void(double)> progress);

/// A model that a tool has made, under the name that reports give it.
struct NamedModel {
  std::string path;
  /// Normalized, and without state.
  ModelFile file;
};

/// The same for two models in memory, on samples that fit the baseline.
Comparison compare(NamedModel baseline, NamedModel candidate, std::span<const Sample> samples, int threads,
                   FunctionRef<void(double)> progress);

/// The result in a sentence, with names escaped.
std::string verdict_of(const Comparison& comparison);
/// The table of the layers that lose most.
std::string ranking_text(const Comparison& comparison, Style style);
std::string to_text(const Comparison& comparison, Style style);
nlohmann::ordered_json to_json(const Comparison& comparison);

}  // namespace rq
