// Converting a model file to ONNX or TFLite without quantizing it again.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/written_model.h"
#include "plan/fit_to_target.h"
#include "runtime/options.h"
#include "tools/inputs/input_options.h"
#include "tools/text/json.h"
#include "tools/text/table.h"

namespace rq {

enum class OutputFormat : uint8_t { onnx, tflite };

/// By how the name ends. Empty if that is neither .onnx nor .tflite.
std::optional<OutputFormat> output_format_of(std::string_view path);

struct ConvertOptions {
  /// The model is first repaired for this target, if there is one.
  std::string target{};
  NamedShapes shapes{};

  /// What both models are run on: `[NAME=]FILE` arguments, or else the samples at the path `data`. Inputs
  /// that neither gives are made up.
  std::vector<std::string> inputs{};
  std::string data{};
  InputOptions reading{};
  /// 0 is one for each core.
  int threads = 0;
  /// Is told the share of `data` that has been run. It may throw to give up.
  std::function<void(double)> progress = [](double /*done*/) {};
  /// Is told what the model asks for that its user may not expect.
  std::function<void(const std::string&)> warn = [](const std::string& /*sentence*/) {};
};

/// How far one output of the written model is from the original's, over all runs.
struct OutputDifference {
  std::string name;
  int64_t values = 0;
  int64_t differing = 0;
  /// In steps for an integer output of up to 16 bits. Infinite where only one of the two is NaN or infinite.
  double largest = 0;
  bool in_steps = false;
  /// The largest magnitude in the original, by which to judge the difference of any other output.
  double magnitude = 0;
};

struct ConversionCheck {
  int64_t runs = 0;
  bool made_up_inputs = false;
  std::vector<OutputDifference> outputs{};
  /// Why there were no runs, if there were none. The written model was still loaded.
  std::string skipped{};
};

struct Conversion {
  std::string input;
  std::string output;
  /// For people: "TFLite", or "ONNX, opset 13".
  std::string input_format{};
  std::string output_format{};
  int64_t output_bytes = 0;
  std::string target{};
  std::vector<MadeRepair> repairs{};
  /// In the order of their kinds. Each sentence stands once, with all its nodes.
  std::vector<Departure> departures{};
  ConversionCheck check{};
};

/// `output` ends in .onnx or .tflite, and may be `input`. It is replaced only after the written model has
/// been checked, and then in one step.
Conversion convert(const std::string& input, const std::string& output, const ConvertOptions& options = {});

std::string to_text(const Conversion& conversion, Style style);
Json to_json(const Conversion& conversion);
Json to_json(const std::vector<Departure>& departures);

}  // namespace rq
