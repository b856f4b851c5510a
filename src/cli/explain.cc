#include "tools/explain.h"

#include "base/files.h"
#include "cli/command.h"
#include "cli/common_options.h"
#include "cli/terminal.h"
#include "tools/report/report.h"

namespace rq::cli {

void add_explain_command(CLI::App& root) {
  struct ExplainArguments {
    std::string path;
    std::string target;
    Options options;
    bool json = false;
    std::string html;
  };
  const auto args = std::make_shared<ExplainArguments>();
  CLI::App& app =
      add_command(root, "explain", "Show what a target would take of a model, and why not the rest",
                  {"requant explain model.onnx --target openvino-npu",
                   "requant explain model.tflite --target nnapi:30 --no-fallback"});
  add_model(app, args->path, args->options.signature);
  add_target(
      app, "cpu, openvino-cpu, openvino-gpu, openvino-npu, nnapi:LEVEL, ethos-u55, ethos-u65, ethos-u85 or c",
      args->target)
      ->required();
  add_shapes(app, args->options.shapes);
  add_partition_options(app, args->options);
  add_settings(app, args->options.settings);
  add_json(app, args->json);
  add_html(app, args->html);
  app.callback([args] {
    const Explanation explanation = explain(args->path, args->target, args->options,
                                            [](const std::string& sentence) { print_warning(sentence); });
    print_report(explanation, args->json);
    if (!args->html.empty()) write_report(args->html, html_report(args->path, explanation, print_note));
    if (args->options.no_fallback)
      require_no_fallback(explanation.graph, explanation.partitioning, explanation.target);
  });
}

}  // namespace rq::cli
