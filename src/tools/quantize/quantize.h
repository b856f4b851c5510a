// Making an integer model of a float one. docs/reference/quantization.md explains the methods.
#pragma once

#include "tools/compare/compare.h"
#include "tools/convert/convert.h"
#include "tools/rewrite_options.h"

namespace rq {

struct QuantizeOptions : RewriteOptions {
  /// 8 or 4.
  int64_t weights = 8;
  /// "8", "16", "dynamic" or "float". The last two need no samples.
  std::string activations = "8";
  /// In dB, for each output on the samples that are set aside.
  std::optional<double> min_snr{};
  /// A target of `explain` that must take the whole result.
  std::string target{};
  /// Float inputs and outputs become 8-bit or 16-bit ones.
  bool integer_io = false;
};

/// A method, and the outputs' SNR on the samples set aside without it and with it.
struct TriedMethod {
  std::string name;
  double snr_without = 0;
  double snr_with = 0;
  bool kept = false;
};

/// A layer that `min_snr` gave more bits.
struct WidenedLayer {
  Origin origin;
  /// "16-bit activations", "8-bit weights" or "float".
  std::string precision;
};

/// The written file beside the float model, on the samples that were set aside.
struct QuantizedFigures {
  /// For the output that fares worst.
  double snr_db = 0;
  /// Empty without a list of scores, or with too few samples for a share to mean anything.
  std::optional<double> top1_agreement{};
  /// Of the work, as `inspect` counts it.
  std::optional<double> integer_share{};
  double float_milliseconds = 0;
  double milliseconds = 0;
  /// Layer by layer, on the first few of the samples.
  Comparison comparison{};
};

struct QuantizeReport {
  /// Its `check` is empty.
  Conversion files;
  int64_t weights = 8;
  std::string activations{};
  /// With its weights, wherever they are stored.
  int64_t input_bytes = 0;
  int64_t layers = 0;
  int64_t calibration_samples = 0;
  int64_t held_out_samples = 0;
  std::vector<TriedMethod> methods{};
  std::vector<WidenedLayer> widened{};
  /// Empty without samples.
  std::optional<QuantizedFigures> figures{};
};

/// `output` ends in .onnx or .tflite. It is replaced in one step, at the end.
QuantizeReport quantize(const std::string& input, const std::string& output, const QuantizeOptions& options);

std::string to_text(const QuantizeReport& report, Style style);
nlohmann::ordered_json to_json(const QuantizeReport& report);

}  // namespace rq
