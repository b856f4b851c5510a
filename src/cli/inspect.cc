#include "tools/inspect/inspect.h"

#include "base/files.h"
#include "cli/command.h"
#include "cli/common_options.h"
#include "cli/terminal.h"
#include "tools/report/report.h"

namespace rq::cli {
namespace {

class Inspect final : public Command {
 public:
  Help help() const override {
    return {"inspect",
            "Show a model's inputs, outputs, operators and memory",
            {"requant inspect model.onnx --shape image=1,3,224,224"}};
  }

  void declare(const Parser& parser) override {
    add_model(parser, path_);
    const Option ir = parser.flag(
        "--ir", {"lowered", "normalized"},
        "Prints the graph that the back end runs; --ir=normalized, the one it starts from",
        [this](const std::string& stage) { ir_ = stage == "lowered" ? Stage::lowered : Stage::normalized; });
    add_json(parser, json_).excludes(ir);
    add_html(parser, html_).excludes(ir);
    parser.flag("--integers-only", "Fails if any operator computes in float", integers_only_).excludes(ir);
    add_backend_options(parser, options_);
  }

  void execute() override {
    const LoadedModel model(path_, options_);
    if (ir_) {
      print_result(ir_text(*model.get(), *ir_, [](const std::string& sentence) { print_note(sentence); }));
      return;
    }
    const Inspection inspection = inspect(model.get());
    print_result(json_ ? to_json(inspection).pretty() : to_text(inspection, result_style()));
    if (!html_.empty()) write_file(html_, html_report(path_, model.get(), inspection, print_note));
    if (integers_only_) require_integers(inspection.coverage);
  }

 private:
  std::string path_;
  std::optional<Stage> ir_;
  bool json_ = false;
  std::string html_;
  bool integers_only_ = false;
  Options options_;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace rq::cli
