// Trying a model, from its bytes or its text to the tools.
#include <array>
#include <optional>

#include "base/files.h"
#include "fuzz/trials/run.h"
#include "fuzz/trials/tensors.h"
#include "ir/text_form.h"
#include "ir/verifier.h"
#include "ops/catalogue.h"
#include "runtime/model.h"
#include "text/parser.h"
#include "tools/compile.h"
#include "tools/compress/compress.h"
#include "tools/convert/convert.h"
#include "tools/explain.h"
#include "tools/inspect/inspect.h"
#include "tools/quantize/quantize.h"

namespace rq::fuzz {
namespace {

/// What one command does with the model at `path`.
using Tool = void (*)(const std::string& path, const RunResult& run, Dice& dice);

void inspect_file(const std::string& path, const RunResult& run, Dice& /*dice*/) {
  to_text(inspect(Model::load(path, {.shapes = run.shapes})), Style{});
}

void explain_file(const std::string& path, const RunResult& run, Dice& dice) {
  constexpr std::array targets = {
      "c", "nnapi:27", "nnapi:29", "nnapi:31", "openvino-cpu", "openvino-npu", "ethos-u55", "ethos-u85"};
  to_text(explain(path, dice.pick(targets), {.shapes = run.shapes}, [](const std::string&) {}), Style{});
}

void compile_file(const std::string& path, const RunResult& run, Dice& dice) {
  CompileOptions options{.shapes = run.shapes};
  if (dice.one_in(4)) options.code.max_ram = 256;
  if (dice.one_in(3)) options.code.cpu = "cortex-m55";
  for (bool* option : {&options.code.integer_io, &options.code.separate_state, &options.code.separate_weights,
                       &options.code.self_test})
    *option = dice.one_in(4);
  compile(path, scratch_folder(), options);
}

template <OutputFormat Format>
void convert_file(const std::string& path, const RunResult& run, Dice& dice) {
  const std::string output = scratch_folder() + (Format == OutputFormat::onnx ? "/out.onnx" : "/out.tflite");
  const char* target = dice.one_of({"", "", "", "nnapi:27", "openvino-npu", "ethos-u55"});
  ConvertOptions options{{.shapes = run.shapes, .threads = 1}, target};
  options.accept_difference = true;
  convert(path, output, options);
}

/// Returns their path, which is empty if the model has several inputs or is too large to fit. That takes time
/// in the square of a layer's depth, and here the tools are not optimized.
std::string write_samples(const RunResult& run, int count, Dice& dice) {
  constexpr int64_t most_weights = 512;
  if (run.inputs.size() != 1 || run.largest_constant > most_weights) return "";
  std::string samples;
  for (int i = 0; i < count; ++i) samples += noise(run.inputs[0].type(), dice).bytes().text();
  const std::string path = scratch_folder() + "/samples.bin";
  write_file(path, samples);
  return path;
}

void quantize_file(const std::string& path, const RunResult& run, Dice& dice) {
  QuantizeOptions options{{.shapes = run.shapes, .threads = 1}};
  options.weights = dice.one_of({8, 8, 4});
  options.activations = dice.one_of({"8", "8", "16", "dynamic", "float"});
  options.target = dice.one_of({"", "", "", "c", "nnapi:29"});
  options.integer_io = dice.one_in(4);
  options.data = write_samples(run, 8, dice);
  if (dice.one_in(4)) options.min_snr = 40;
  const std::string output = scratch_folder() + dice.one_of({"/out.onnx", "/out.tflite"});
  to_text(quantize(path, output, options), Style{});
}

void session_on_file(const std::string& path, const RunResult& /*run*/, Dice& dice) {
  run_a_session(exact_copy(read_file(path).text()), dice);
}

void compress_file(const std::string& path, const RunResult& run, Dice& dice) {
  CompressOptions options{{.shapes = run.shapes, .threads = 1}};
  options.format = dice.one_of<const char*>({"decode", "metadata"});
  if (dice.one_in(2)) options.bits = 2;
  if (dice.one_in(4)) options.data = write_samples(run, 2, dice);
  compress(path, scratch_folder() + "/out.tflite", options);
}

constexpr std::array<Tool, 8> all_tools = {inspect_file,
                                           explain_file,
                                           compile_file,
                                           convert_file<OutputFormat::onnx>,
                                           convert_file<OutputFormat::tflite>,
                                           compress_file,
                                           quantize_file,
                                           session_on_file};

/// If the model is small, each tool is tried on it once in `rarity` times.
Outcome try_model_with(std::string_view bytes, FunctionRef<size_t(Tool)> rarity) {
  std::optional<ModelFile> file;
  refusal_of([&] { file = read_model(exact_copy(bytes), DataFolder(scratch_folder() + "/model")); });
  if (!file) return Outcome::unread;
  Dice dice(hash_of(bytes));
  const RunResult result = compile_and_run(*file, dice);
  const std::string path = scratch_folder() + "/model";
  for (const Tool tool : all_tools) {
    if (!result.is_small || !dice.one_in(rarity(tool))) continue;
    write_file(path, bytes);
    refusal_of([&] { tool(path, result, dice); });
  }
  return result.outcome;
}

bool has_composite(const Graph& graph) {
  const std::vector<NodeId> nodes = graph.nodes();
  return std::any_of(nodes.begin(), nodes.end(), [&](NodeId id) { return graph[id].op.body() != nullptr; });
}

void require_round_trip(const Graph& graph) {
  const std::string printed = print_graph(graph);
  std::string again;
  const std::string refusal = refusal_of([&] {
    verify(graph);
    again = print_graph(parse_graph(printed, ops::catalogue()));
  });
  if (again != printed)
    report_finding(rq::format("this graph:\n{}reads back as:\n{}{}", printed, again, refusal));
}

}  // namespace

Outcome try_model(std::string_view file) {
  return try_model_with(file, [](Tool tool) { return tool == session_on_file ? 4 : 14; });
}

Outcome try_compressed_model(std::string_view file) {
  return try_model_with(file, [](Tool tool) { return tool == compress_file ? 8 : 24; });
}

Outcome try_model_with_every_tool(std::string_view file) {
  return try_model_with(file, [](Tool) { return 1; });
}

Outcome try_graph_text(std::string_view text) {
  ModelFile file;
  if (!refusal_of([&] { file.graph = parse_graph(exact_copy(text).text(), ops::catalogue()); }).empty())
    return Outcome::unread;
  Dice dice(hash_of(text));
  if (dice.one_in(8)) require_round_trip(file.graph);
  // A back end trusts a composite's name, which only a pass may give. No model file can hold one.
  if (has_composite(file.graph)) return Outcome::planned;
  return compile_and_run(file, dice).outcome;
}

}  // namespace rq::fuzz
