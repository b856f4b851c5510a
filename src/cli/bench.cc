#include "tools/run/bench.h"

#include "cli/command.h"
#include "cli/common_options.h"
#include "cli/terminal.h"
#include "runtime/context.h"
#include "tools/inputs/made_up_inputs.h"

namespace rq::cli {

void add_bench_command(CLI::App& root) {
  struct BenchArguments {
    std::string path;
    std::vector<std::string> inputs;
    BenchOptions bench;
    bool json = false;
    InputOptions reading;
    Options options;
  };
  const auto args = std::make_shared<BenchArguments>();
  CLI::App& app = add_command(root, "bench", "Time a model, making up the inputs that are not given",
                              {"requant bench model.tflite --threads 1 --profile"});
  add_model(app, args->path, args->options.signature);
  add_inputs(app, args->inputs);
  app.add_flag("--profile", args->bench.profile, "Times each layer too");
  app.add_option("--runs", args->bench.runs, "The default is as many as fit in a second")
      ->type_name("N")
      ->transform(whole_number(1, 100'000'000));
  add_json(app, args->json);
  add_reading_options(app, args->reading);
  add_backend_options(app, args->options);
  add_decoder_options(app, args->options);
  app.callback([args] {
    // Made-up values would give no sensible shape.
    args->options.follows_given_shapes = !args->inputs.empty();
    const LoadedModel model(args->path, args->options);
    const std::vector<Tensor> inputs = model.inputs_from(args->inputs, args->reading, made_up_input);
    Context context(model.get());
    ProgressBar bar;
    const Benchmark benchmark = bench(context, inputs, args->bench, [&](double done) { bar.show(done); });
    print_report(benchmark, args->json);
  });
}

}  // namespace rq::cli
