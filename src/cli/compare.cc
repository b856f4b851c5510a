#include "tools/compare/compare.h"

#include "base/files.h"
#include "cli/command.h"
#include "cli/common_options.h"
#include "cli/terminal.h"
#include "tools/report/report.h"

namespace rq::cli {

void add_compare_command(CLI::App& root) {
  struct CompareArguments {
    CompareOptions options;
    bool json = false;
    std::string html;
  };
  const auto args = std::make_shared<CompareArguments>();
  CLI::App& app = add_command(root, "compare", "Find the layers where a model, or a back end, loses accuracy",
                              {"requant compare float.onnx int8.onnx --data photos --html report.html",
                               "requant compare model.tflite --backend openvino --data samples.npy"});
  add_model(app, args->options.model, args->options.run.signature);
  add_text(app, "OTHER", "", "Its quantized, converted or compressed copy, which runs on --backend",
           args->options.other);
  add_text(app, "--data", "PATH", "A file of samples, or a folder of them", args->options.data)->required();
  app.add_flag("--stream", args->options.stream, "Carries the models' state from each sample to the next");
  add_backend(app, "--against", "Where the baseline runs: cpu for two models, reference for one",
              args->options.against);
  add_json(app, args->json);
  add_html(app, args->html);
  add_reading_options(app, args->options.reading);
  add_backend_options(app, args->options.run);
  app.callback([args] {
    ProgressBar bar;
    const Comparison comparison = compare(args->options, [&](double done) { bar.show(done); });
    print_report(comparison, args->json);
    if (!args->html.empty()) write_report(args->html, html_report(comparison, print_note));
  });
}

}  // namespace rq::cli
