#include "tools/quantize/quantize.h"

#include "base/files.h"
#include "cli/command.h"
#include "cli/common_options.h"
#include "cli/terminal.h"
#include "tools/report/report.h"

namespace rq::cli {

void add_quantize_command(CLI::App& root) {
  struct QuantizeArguments {
    std::string path;
    std::string output;
    QuantizeOptions options;
    bool json = false;
    std::string html;
  };
  const auto args = std::make_shared<QuantizeArguments>();
  QuantizeOptions& options = args->options;
  CLI::App& app =
      add_command(root, "quantize", "Make an integer model of a float one",
                  {"requant quantize float.onnx -o int8.onnx --data photos",
                   "requant quantize float.onnx -o int8.tflite --data samples.npy --target c --integer-io",
                   "requant quantize llm.onnx -o int4.onnx --weights 4 --activations float"});
  add_model(app, args->path, options.signature);
  add_output(app, {".onnx", ".tflite"}, args->output, options.replace_input);
  CLI::Option* const data =
      add_text(app, "--data", "PATH", "Samples, to calibrate on and to measure on", options.data);
  app.add_option("--weights", options.weights, "Their bits; the default is 8")
      ->type_name("8|4")
      ->check(one_of({"8", "4"}));
  app.add_option("--activations", options.activations, "The default is 8; the last two need no samples")
      ->type_name("8|16|dynamic|float")
      ->check(one_of({"8", "16", "dynamic", "float"}));
  app.add_option("--min-snr", options.min_snr, "Gives as few layers as possible more bits, to reach this SNR")
      ->type_name("DB")
      ->check(checked_by(
          [](const std::string& text) { require(!text.empty(), "expected a number, found nothing"); }))
      ->needs(data);
  add_target(app, "Keeps to what this target of explain takes whole", options.target);
  app.add_flag("--integer-io", options.integer_io, "Makes the inputs and outputs integers too");
  add_shapes(app, options.shapes);
  add_threads(app, options.threads);
  add_json(app, args->json);
  add_html(app, args->html)->needs(data);
  add_reading_options(app, options.reading);
  app.callback([args] {
    ProgressBar bar;
    report_to_terminal(args->options, bar);
    const QuantizeReport report = quantize(args->path, args->output, args->options);
    print_report(report, args->json);
    if (!args->html.empty() && report.figures)
      write_report(args->html, html_report(report.figures->comparison, print_note));
  });
}

}  // namespace rq::cli
