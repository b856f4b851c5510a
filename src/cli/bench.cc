#include "tools/run/bench.h"

#include "cli/command.h"
#include "cli/common_options.h"
#include "cli/terminal.h"
#include "runtime/context.h"
#include "tools/inputs/made_up_inputs.h"

namespace rq::cli {
namespace {

class Bench final : public Command {
 public:
  Help help() const override {
    return {"bench",
            "Time a model, making up the inputs that are not given",
            {"requant bench model.tflite --threads 1 --profile"}};
  }

  void declare(const Parser& parser) override {
    add_model(parser, path_);
    add_inputs(parser, inputs_);
    parser.flag("--profile", "Times each layer too", bench_.profile);
    parser.number("--runs", "The default is as many as fit in a second", 1, 100'000'000,
                  [this](int64_t runs) { bench_.runs = runs; });
    add_json(parser, json_);
    add_reading_options(parser, reading_);
    add_backend_options(parser, options_);
  }

  void execute() override {
    const LoadedModel model(path_, options_);
    const std::vector<Tensor> inputs = model.inputs_from(inputs_, reading_, made_up_input);
    Context context(model.get());
    ProgressBar bar;
    const Benchmark benchmark = bench(context, inputs, bench_, [&](double done) { bar.show(done); });
    print_result(json_ ? to_json(benchmark).pretty() : to_text(benchmark, result_style()));
  }

 private:
  std::string path_;
  std::vector<std::string> inputs_;
  BenchOptions bench_;
  bool json_ = false;
  InputOptions reading_;
  Options options_;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace rq::cli
