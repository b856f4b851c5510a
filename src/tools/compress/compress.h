// Making a model smaller by storing its weights as narrow indices into tables.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "formats/written_model.h"
#include "runtime/options.h"
#include "tools/fitting/fidelity.h"
#include "tools/rewrite_options.h"
#include "tools/text/table.h"

namespace rq {

/// With neither `bits` nor `max_size`, no value changes. Some samples serve to compensate for palettization,
/// and the others to measure the result.
struct CompressOptions : RewriteOptions {
  /// Weights are palettized so that indices of this width, from 1 to 7, can hold them.
  std::optional<int64_t> bits{};
  /// Of the whole file. Each tensor of weights gets a width of its own.
  std::optional<int64_t> max_size{};
  /// "decode" or "metadata".
  std::string format = "decode";
};

struct TensorCompression {
  std::string name;
  DType dtype = DType::unknown;
  Shape shape{};
  /// Empty if it stays plain, and `reason` then says why.
  std::optional<int> bits{};
  std::string reason{};
  /// Whether its values changed.
  bool lossy = false;
  /// Plain, and with its tables.
  int64_t bytes_before = 0;
  int64_t bytes_after = 0;
  /// With this tensor and those before it palettized. Only for palettized weights, and only with samples.
  std::optional<Fidelity> fidelity{};
};

struct Compression {
  std::string input;
  std::string output;
  std::string format{};
  /// Every constant, in the order of its first use.
  std::vector<TensorCompression> tensors{};
  int64_t file_bytes_before = 0;
  int64_t file_bytes_after = 0;
  /// The tensors in TFLite Micro's arena, with plain weights and with those of the output.
  int64_t arena_bytes_before = 0;
  int64_t arena_bytes_after = 0;
  int64_t fitted_samples = 0;
  int64_t held_out_samples = 0;
  /// On the held-out samples. Empty too where constant outputs would make a changed model look exact.
  std::optional<Fidelity> fidelity{};
  /// The original gives the same outputs for every sample.
  bool constant_outputs = false;
  /// From writing an ONNX model as TFLite. Sizes of tensors and fidelity are relative to that translation.
  Diagnostics departures{};

  bool is_lossless() const;
};

/// `output` ends in .tflite. It is replaced in one step, at the end.
Compression compress(const std::string& input, const std::string& output,
                     const CompressOptions& options = {});

/// "class 2 of 4", or "612 of 1,000 classes (0, 3, ...)". There is at least one.
std::string unseen_classes_in_words(const Fidelity& fidelity);

std::string to_text(const Compression& compression, Style style);
nlohmann::ordered_json to_json(const Compression& compression);

}  // namespace rq
