#include <filesystem>

#include "base/files.h"
#include "cli/request.h"
#include "cli/terminal.h"
#include "data/npy.h"
#include "runtime/context.h"
#include "tools/json.h"
#include "tools/made_up_inputs.h"

namespace rq::cli {
namespace {

/// `otherwise` supplies each input that the command line has no file for.
std::vector<Tensor> inputs_for(const Model& model, const Request& request,
                               Tensor (*otherwise)(const PortInfo&)) {
  InputOptions reading = request.reading;
  reading.note = print_note;
  std::vector<Tensor> inputs;
  for (const std::optional<Tensor>& given : read_inputs(model.inputs(), request.inputs, reading)) {
    inputs.push_back(given ? *given : otherwise(model.inputs()[inputs.size()]));
  }
  return inputs;
}

Tensor refuse_missing_input(const PortInfo& input) {
  fail("no file for input {}, which is {}; give one with -i", quote(input.name), input.type);
}

void write_outputs(const std::string& folder, std::span<const Tensor> outputs) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot create the folder {}: {}", quote(folder), error.message());
  for (size_t index = 0; index < outputs.size(); ++index) {
    write_file(rq::format("{}/output_{}.npy", folder, index), write_npy(outputs[index]));
  }
}

void run_command(const std::shared_ptr<const Model>& model, const Request& request) {
  const std::vector<Tensor> outputs = Context(model).run(inputs_for(*model, request, refuse_missing_input));
  if (!request.output_folder.empty()) write_outputs(request.output_folder, outputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    print_result(rq::format("{}: {}\n", escape(model->outputs()[index].name), outputs[index].type()));
  }
}

void bench_command(const std::shared_ptr<const Model>& model, const Request& request) {
  const std::vector<Tensor> inputs = inputs_for(*model, request, made_up_input);
  Context context(model);
  ProgressBar bar;
  const Benchmark benchmark = bench(context, inputs, request.bench, [&](double done) { bar.show(done); });
  print_result(request.json ? to_json(benchmark) : to_text(benchmark, result_style()));
}

void inspect_command(const std::shared_ptr<const Model>& model, const Request& request) {
  if (request.ir) {
    print_result(ir_text(*model, *request.ir, [](const std::string& sentence) { print_note(sentence); }));
  } else {
    const Inspection inspection = inspect(model);
    print_result(request.json ? to_json(inspection) : to_text(inspection, result_style()));
    if (request.integers_only) require_integers(inspection.coverage);
  }
}

}  // namespace

void execute(const Request& request) {
  const std::shared_ptr<const Model> model = Model::load(request.model, request.options);
  switch (request.command) {
    case Command::run: run_command(model, request); break;
    case Command::bench: bench_command(model, request); break;
    case Command::inspect: inspect_command(model, request); break;
  }
}

}  // namespace rq::cli
