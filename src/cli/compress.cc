#include "tools/compress/compress.h"

#include "cli/command.h"
#include "cli/common_options.h"
#include "cli/terminal.h"

namespace rq::cli {

void add_compress_command(CLI::App& root) {
  struct CompressArguments {
    std::string path;
    std::string output;
    CompressOptions options;
    bool json = false;
  };
  const auto args = std::make_shared<CompressArguments>();
  CLI::App& app =
      add_command(root, "compress", "Store a model's weights as narrow indices into tables",
                  {"requant compress model.tflite -o small.tflite",
                   "requant compress model.tflite -o small.tflite --bits 4 --data samples/",
                   "requant compress model.onnx -o small.tflite --max-size 64k --data samples.npy"});
  add_model(app, args->path, args->options.signature);
  add_output(app, {".tflite"}, args->output, args->options.replace_input);
  CLI::Option* const bits = app.add_option("--bits", args->options.bits,
                                           "Palettizes the weights to indices of this width, from 1 to 7")
                                ->type_name("N")
                                ->transform(whole_number(1, 7));
  add_size(app, "--max-size", "Picks each tensor's width so that the file is no larger",
           args->options.max_size)
      ->excludes(bits);
  add_text(app, "--data", "PATH", "Samples, to compensate for palettizing and to measure it",
           args->options.data);
  app.add_option("--format", args->options.format, "TFLite Micro's container; the default is decode")
      ->type_name("decode|metadata")
      ->check(one_of({"decode", "metadata"}));
  add_shapes(app, args->options.shapes);
  add_threads(app, args->options.threads);
  add_json(app, args->json);
  add_reading_options(app, args->options.reading);
  app.callback([args] {
    ProgressBar bar;
    report_to_terminal(args->options, bar);
    const Compression report = compress(args->path, args->output, args->options);
    print_report(report, args->json);
  });
}

}  // namespace rq::cli
