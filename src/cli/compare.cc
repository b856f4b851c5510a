#include "tools/compare/compare.h"

#include "base/files.h"
#include "cli/command.h"
#include "cli/common_options.h"
#include "cli/terminal.h"
#include "tools/report/report.h"

namespace rq::cli {
namespace {

class Compare final : public Command {
 public:
  Help help() const override {
    return {"compare",
            "Find the layers where a model, or a back end, loses accuracy",
            {"requant compare float.onnx int8.onnx --data photos --html report.html",
             "requant compare model.tflite --backend openvino --data samples.npy"}};
  }

  void declare(const Parser& parser) override {
    add_model(parser, options_.model);
    parser.text("OTHER", "", "Its quantized, converted or compressed copy, which runs on --backend",
                options_.other);
    parser.text("--data", "PATH", "A file of samples, or a folder of them", options_.data).required();
    parser.flag("--stream", "Carries the models' state from each sample to the next", options_.stream);
    add_backend(parser, "--against", "Where the baseline runs: cpu for two models, reference for one",
                options_.against);
    add_json(parser, json_);
    add_html(parser, html_);
    add_reading_options(parser, options_.reading);
    add_backend_options(parser, options_.run);
  }

  void execute() override {
    ProgressBar bar;
    const Comparison comparison = compare(options_, [&](double done) { bar.show(done); });
    print_result(json_ ? to_json(comparison).pretty() : to_text(comparison, result_style()));
    if (!html_.empty()) write_file(html_, html_report(comparison, print_note));
  }

 private:
  CompareOptions options_;
  bool json_ = false;
  std::string html_;
};

}  // namespace

std::unique_ptr<Command> compare_command() { return std::make_unique<Compare>(); }

}  // namespace rq::cli
