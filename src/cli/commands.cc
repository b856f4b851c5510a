#include "cli/request.h"
#include "cli/terminal.h"
#include "runtime/context.h"
#include "tools/json.h"
#include "tools/made_up_inputs.h"
#include "tools/results.h"

namespace rq::cli {
namespace {

/// `otherwise` supplies each input that the command line has no file for.
std::vector<Tensor> inputs_for(const Model& model, const Request& request,
                               Tensor (*otherwise)(const PortInfo&)) {
  std::vector<Tensor> inputs;
  for (const std::optional<Tensor>& given : read_inputs(model.inputs(), request.inputs, request.reading)) {
    inputs.push_back(given ? *given : otherwise(model.inputs()[inputs.size()]));
  }
  return inputs;
}

Tensor refuse_missing_input(const PortInfo& input) {
  fail("no file for input {}, which is {}; give one with -i", quote(input.name), input.type);
}

void run_once(const std::shared_ptr<const Model>& model, const Request& request) {
  const std::vector<Tensor> outputs = Context(model).run(inputs_for(*model, request, refuse_missing_input));
  const std::string text = request.labels.empty()
                               ? output_table(model->outputs(), outputs, result_style())
                               : Classes(request.labels, outputs).ranking(outputs, result_style());
  if (!request.output_folder.empty()) write_outputs(request.output_folder, outputs);
  print_result(text);
}

void run_on_data(const std::shared_ptr<const Model>& model, const Request& request) {
  Context context(model);
  std::optional<Classes> classes;
  OutputStack stack;
  ProgressBar bar;
  for_each_sample(model->inputs(), request.data, request.reading, [&](const Sample& sample) {
    const auto place = [&] { return escape(sample.name); };
    context.reset();
    const std::vector<Tensor> outputs = in_context(place, [&] { return context.run(sample.inputs); });
    if (!request.output_folder.empty()) in_context(place, [&] { stack.add(outputs); });
    if (!request.labels.empty() && !classes) classes.emplace(request.labels, outputs);
    print_result(
        rq::format("{}\t{}\n", place(), classes ? classes->best(outputs) : join(outputs, "\t", preview)));
    bar.show(sample.done);
  });
  if (!request.output_folder.empty()) write_outputs(request.output_folder, stack.stacked());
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
    case Command::run: (request.data.empty() ? run_once : run_on_data)(model, request); break;
    case Command::bench: bench_command(model, request); break;
    case Command::inspect: inspect_command(model, request); break;
  }
}

}  // namespace rq::cli
