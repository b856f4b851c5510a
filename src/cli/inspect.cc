#include "tools/inspect/inspect.h"

#include "base/files.h"
#include "cli/command.h"
#include "cli/common_options.h"
#include "cli/terminal.h"
#include "tools/report/report.h"

namespace rq::cli {

void add_inspect_command(CLI::App& root) {
  struct InspectArguments {
    std::string path;
    std::string ir;
    bool json = false;
    std::string html;
    bool integers_only = false;
    Options options;
  };
  const auto args = std::make_shared<InspectArguments>();
  CLI::App& app = add_command(root, "inspect", "Show a model's inputs, outputs, operators and memory",
                              {"requant inspect model.onnx --shape image=1,3,224,224"});
  add_model(app, args->path, args->options.signature);
  CLI::Option* const ir =
      app.add_flag("--ir{lowered}", args->ir,
                   "Prints the graph that the back end runs; --ir=normalized, the one it starts from")
          ->disable_flag_override(false)
          ->check(one_of({"lowered", "normalized"}));
  add_json(app, args->json)->excludes(ir);
  add_html(app, args->html)->excludes(ir);
  app.add_flag("--integers-only", args->integers_only, "Fails if any operator computes in float")
      ->excludes(ir);
  add_backend_options(app, args->options);
  app.callback([args] {
    const LoadedModel model(args->path, args->options);
    if (!args->ir.empty()) {
      const Stage stage = args->ir == "lowered" ? Stage::lowered : Stage::normalized;
      print_result(ir_text(*model.get(), stage, [](const std::string& sentence) { print_note(sentence); }));
      return;
    }
    const Inspection inspection = inspect(model.get());
    print_report(inspection, args->json);
    if (!args->html.empty())
      write_report(args->html, html_report(args->path, model.get(), inspection, print_note));
    if (args->integers_only) require_integers(inspection.coverage);
  });
}

}  // namespace rq::cli
