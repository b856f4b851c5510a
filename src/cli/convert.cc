#include "tools/convert/convert.h"

#include "cli/command.h"
#include "cli/common_options.h"
#include "cli/terminal.h"

namespace rq::cli {
namespace {

class Convert final : public Command {
 public:
  Help help() const override {
    return {"convert",
            "Write a model as ONNX or TFLite, without quantizing it again",
            {"requant convert model.tflite -o model.onnx --data pictures",
             "requant convert model.onnx -o model.tflite --shape image=1,3,224,224"}};
  }

  void declare(const Parser& parser) override {
    add_model(parser, path_);
    parser.text("-o,--output", "FILE", "Ends in .onnx or .tflite; it may be MODEL", output_)
        .required()
        .checked_by(check_ending);
    add_target(parser, "First repairs what this target of explain refuses", options_.target);
    add_shapes(parser, options_.shapes);
    add_json(parser, json_);
    const Parser check = parser.group("Comparing the result with the original");
    const Option inputs = add_inputs(check, options_.inputs);
    check.text("--data", "PATH", "Each sample in a file, or in a folder of them", options_.data)
        .excludes(inputs);
    add_threads(check, options_.threads);
    add_reading_options(parser, options_.reading);
  }

  void execute() override {
    ProgressBar bar;
    options_.progress = [&bar](double done) { bar.show(done); };
    options_.warn = print_warning;
    const Conversion conversion = convert(path_, output_, options_);
    print_result(json_ ? to_json(conversion).pretty() : to_text(conversion, result_style()));
  }

 private:
  static void check_ending(const std::string& path) {
    require(output_format_of(path).has_value(), "expected a name that ends in .onnx or .tflite, found {}",
            quote(path));
  }

  std::string path_;
  std::string output_;
  ConvertOptions options_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> convert_command() { return std::make_unique<Convert>(); }

}  // namespace rq::cli
