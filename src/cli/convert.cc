#include "tools/convert/convert.h"

#include "cli/command.h"
#include "cli/common_options.h"
#include "cli/terminal.h"

namespace rq::cli {

void add_convert_command(CLI::App& root) {
  struct ConvertArguments {
    std::string path;
    std::string output;
    ConvertOptions options;
    bool json = false;
  };
  const auto args = std::make_shared<ConvertArguments>();
  CLI::App& app = add_command(root, "convert", "Write a model as ONNX or TFLite, without quantizing it again",
                              {"requant convert model.tflite -o model.onnx --data pictures",
                               "requant convert model.onnx -o model.tflite --shape image=1,3,224,224"});
  add_model(app, args->path, args->options.signature);
  add_output(app, {".onnx", ".tflite"}, args->output, args->options.replace_input);
  add_target(app, "First repairs what this target of explain refuses", args->options.target);
  add_shapes(app, args->options.shapes);
  app.add_flag("--signed-weights", args->options.signed_weights,
               "Keeps TFLite's int8 weights as int8 in ONNX");
  app.add_flag("--external-data", args->options.external_data,
               "Puts ONNX's weights in FILE.data even below 2 GiB");
  add_json(app, args->json);
  app.option_defaults()->group("Comparing the result with the original");
  CLI::Option* const inputs = add_inputs(app, args->options.inputs);
  add_text(app, "--data", "PATH", "Each sample in a file, or in a folder of them", args->options.data)
      ->excludes(inputs);
  app.add_flag("--accept-difference", args->options.accept_difference,
               "Writes the file even if this cannot run, or is past its bound");
  add_threads(app, args->options.threads);
  add_reading_options(app, args->options.reading);
  app.callback([args] {
    ProgressBar bar;
    report_to_terminal(args->options, bar);
    const Conversion conversion = convert(args->path, args->output, args->options);
    print_report(conversion, args->json);
  });
}

}  // namespace rq::cli
