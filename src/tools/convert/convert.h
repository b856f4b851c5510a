// Converting a model file to ONNX or TFLite without quantizing it again.
#pragma once

#include <limits>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "formats/written_model.h"
#include "plan/fit_to_target.h"
#include "runtime/options.h"
#include "tools/rewrite_options.h"
#include "tools/text/table.h"

namespace rq {

enum class OutputFormat : uint8_t { onnx, tflite };

/// By how the name ends. Empty if that is neither .onnx nor .tflite.
std::optional<OutputFormat> output_format_of(std::string_view path);

struct ConvertOptions : RewriteOptions {
  /// The model is first repaired for this target, if there is one.
  std::string target{};
  /// From TFLite to ONNX, int8 weights stay int8, although ONNX Runtime saturates on them without VNNI.
  bool signed_weights = false;
  /// In TFLite, float layers with integer weights become hybrid operators. Only `quantize` asks for that.
  bool makes_hybrids = false;
  /// ONNX's weights go to a file beside it even if one file could hold them.
  bool external_data = false;
  /// The output is written even if its check cannot run, or is past the bound.
  bool accept_difference = false;

  /// What both models are run on: `[NAME=]FILE` arguments, or else the samples at the path `data`. Inputs
  /// that neither gives are made up.
  std::vector<std::string> inputs{};
};

/// How far one output of the written model is from the original's, over all runs.
struct OutputDifference {
  std::string name;
  int64_t values = 0;
  int64_t differing = 0;
  /// In steps for an integer output of up to 16 bits. Infinite where only one of the two is NaN or infinite.
  double largest = 0;
  bool in_steps = false;
  double squared_differences = 0;
  /// The original's least and greatest finite values.
  double lowest = std::numeric_limits<double>::infinity();
  double highest = -std::numeric_limits<double>::infinity();
  /// The width of the range that the model gives it, as by a scale, in the output's own numbers. Or 0.
  double declared_range = 0;
  /// It holds classes, positions or booleans, for which the size of a difference means nothing.
  bool holds_choices = false;
};

struct ConversionCheck {
  int64_t runs = 0;
  bool made_up_inputs = false;
  std::vector<OutputDifference> outputs{};
  /// Why there were no runs, if there were none. The written model was still loaded.
  std::string skipped{};
  /// A clause for each output that is past the bound.
  std::vector<std::string> excesses{};

  bool passed() const { return runs > 0 && excesses.empty(); }
};

struct Conversion {
  std::string input;
  std::string output;
  /// For people: "TFLite", or "ONNX, opset 13".
  std::string input_format{};
  std::string output_format{};
  int64_t output_bytes = 0;
  /// The path and size of the file of weights beside an ONNX output, if it has one.
  std::string data_file{};
  int64_t data_bytes = 0;
  std::string target{};
  std::vector<MadeRepair> repairs{};
  /// In the order of their kinds. Each sentence stands once, with all its nodes.
  Diagnostics departures{};
  ConversionCheck check{};
};

/// `output` ends in .onnx or .tflite. It is replaced only after the written model has passed its check, and
/// then in one step, together with its external data.
Conversion convert(const std::string& input, const std::string& output, const ConvertOptions& options = {});

/// In the order of the report's headings.
void sort_by_kind(Diagnostics& departures);

/// What was written, and the repairs.
std::string files_text(const Conversion& conversion, Style style);
std::string to_text(const Conversion& conversion, Style style);
nlohmann::ordered_json to_json(const Conversion& conversion);
nlohmann::ordered_json to_json(const Diagnostics& departures);

}  // namespace rq
