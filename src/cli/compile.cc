#include "tools/compile.h"

#include "cli/command.h"
#include "cli/common_options.h"
#include "cli/terminal.h"

namespace rq::cli {
namespace {

class Compile final : public Command {
 public:
  Help help() const override {
    return {"compile",
            "Compile a model to C for a microcontroller",
            {"requant compile kws.tflite -o firmware --name kws",
             "requant compile model.onnx -o firmware --shape image=1,3,32,32 --max-ram 24k"}};
  }

  void declare(const Parser& parser) override {
    add_model(parser, path_);
    parser.text("-o,--output", "DIR", "Writes DIR/NAME.h and DIR/NAME.c", folder_).required();
    parser.text("--name", "NAME", "Starts every name in the header; the default is model", options_.code.name)
        .checked_by(c::check_name);
    parser.bytes("--max-ram", "The most that the arena may take; layers run in bands of rows if they must",
                 options_.code.max_ram);
    add_shapes(parser, options_.shapes);
    add_json(parser, json_);
  }

  void execute() override {
    const Compilation compilation = compile(path_, folder_, options_);
    for (const std::string& warning : compilation.warnings) print_warning(warning);
    print_result(json_ ? to_json(compilation).pretty() : to_text(compilation, result_style()));
  }

 private:
  std::string path_;
  std::string folder_;
  bool json_ = false;
  CompileOptions options_;
};

}  // namespace

std::unique_ptr<Command> compile_command() { return std::make_unique<Compile>(); }

}  // namespace rq::cli
