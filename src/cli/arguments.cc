// The only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>

#include "cli/request.h"
#include "cli/terminal.h"

namespace rq::cli {
namespace {

std::pair<std::string, Extents> parse_shape(const std::string& text) {
  const auto complaint = [&] {
    return CLI::ValidationError("--shape", "expected NAME=1,3,224,224, found " + quote(text));
  };
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw complaint();
  Extents extents;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data() + equals; at != end;) {
    int64_t extent = 0;
    const auto [next, error] = std::from_chars(at + 1, end, extent);
    const bool separated = next == end || *next == ',' || *next == 'x';
    if (error != std::errc() || extent < 0 || !separated || extents.size() == limits::rank) throw complaint();
    extents.push_back(extent);
    at = next;
  }
  return {text.substr(0, equals), extents};
}

/// "127.5" or "1/58.4,1/57.1,1/57.4".
std::vector<double> parse_numbers(const char* option, const std::string& text) {
  std::vector<double> numbers;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data();; ++at) {
    double number = 0;
    double divisor = 1;
    std::from_chars_result read = std::from_chars(at, end, number);
    if (read.ec == std::errc() && *read.ptr == '/') read = std::from_chars(read.ptr + 1, end, divisor);
    at = read.ptr;
    if (read.ec != std::errc() || !std::isfinite(number / divisor) || (at != end && *at != ',')) {
      throw CLI::ValidationError(option, "expected numbers such as 127.5 or 1/255, found " + quote(text));
    }
    numbers.push_back(number / divisor);
    if (at == end) return numbers;
  }
}

CLI::App& add_command(CLI::App& app, Request& request, Command command, const char* name,
                      const char* summary) {
  CLI::App& parser = *app.add_subcommand(name, summary);
  parser.callback([&request, command] { request.command = command; });
  parser.add_option("MODEL", request.model, "An ONNX or TFLite file")->required()->type_name("");
  return parser;
}

void add_model_options(CLI::App& parser, Options& options) {
  const std::string group = "Back end";
  parser.add_option("--backend", options.backend, "cpu (the default), or reference: plain and slow")
      ->type_name("NAME")
      ->group(group);
  parser.add_option("--threads", options.threads, "The default, 0, is one for each core")
      ->check(CLI::Range(0, limits::threads).description(""))
      ->type_name("N")
      ->group(group);
  parser.add_option("--isa", options.isa, "scalar, avx2, ...; the default is this processor's best")
      ->type_name("NAME")
      ->group(group);
  const auto set_shapes = [&options](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) options.shapes.push_back(parse_shape(text));
  };
  parser.add_option_function<std::vector<std::string>>("--shape", set_shapes, "Fixes the shape of an input")
      ->allow_extra_args(false)
      ->type_name("NAME=1,3,224,224")
      ->group(group);
}

CLI::Option* add_input_option(CLI::App& parser, Request& request) {
  return parser.add_option("-i,--input", request.inputs, ".npy, .npz, .pb, .bin, .csv, PNG, JPEG or BMP")
      ->type_name("[NAME=]FILE");
}

void add_reading_options(CLI::App& parser, InputOptions& reading) {
  const std::string group = "Reading inputs";
  const auto add_numbers = [&](const char* name, std::vector<double>& numbers, const char* help) {
    const auto set = [name, &numbers](const std::string& text) { numbers = parse_numbers(name, text); };
    parser.add_option_function<std::string>(name, set, help)->type_name("X[,Y,Z]")->group(group);
  };
  add_numbers("--mean", reading.mean, "A picture gives the real values (pixel - mean) x scale");
  add_numbers("--scale", reading.scale, "A fraction such as 1/255 will do");
  parser.add_flag("--bgr", reading.bgr, "Gives a picture's channels as blue, green, red")->group(group);
  const auto set_values = [&reading](const std::string& word) {
    reading.values = word == "real" ? Values::real : Values::stored;
  };
  parser
      .add_option_function<std::string>("--values", set_values,
                                        "For a quantized input; by default floats are real, integers stored")
      ->check(CLI::IsMember({"real", "stored"}).description(""))
      ->type_name("real|stored")
      ->group(group);
}

void add_run(CLI::App& app, Request& request) {
  CLI::App& parser = add_command(app, request, Command::run, "run", "Run a model on input files");
  CLI::Option* input = add_input_option(parser, request);
  parser.add_option("--data", request.data, "Runs each sample in a file, or in a folder of them")
      ->type_name("PATH")
      ->excludes(input);
  parser.add_option("-o,--output", request.output_folder, "Writes DIR/output_0.npy, output_1.npy, ...")
      ->type_name("DIR");
  parser.add_option("--labels", request.labels, "Prints the top classes, named by the lines of FILE")
      ->type_name("FILE");
  add_reading_options(parser, request.reading);
  add_model_options(parser, request.options);
  parser.footer(
      "Examples:\n"
      "  requant run mobilenet.tflite -i photo.jpg --labels labels.txt\n"
      "  requant run model.onnx -i tokens=a.npy -i mask=b.npy -o results");
}

void add_bench(CLI::App& app, Request& request) {
  CLI::App& parser = add_command(app, request, Command::bench, "bench",
                                 "Time a model, making up the inputs that are not given");
  add_input_option(parser, request);
  parser.add_flag("--profile", request.bench.profile, "Times each layer too");
  parser.add_option("--runs", request.bench.runs, "The default is as many as fit in a second")
      ->check(CLI::Range(1, 100'000'000).description(""))
      ->type_name("N");
  parser.add_flag("--json", request.json, "Prints JSON");
  add_reading_options(parser, request.reading);
  add_model_options(parser, request.options);
  parser.footer("Example:\n  requant bench model.tflite --threads 1 --profile");
}

void add_inspect(CLI::App& app, Request& request) {
  CLI::App& parser = add_command(app, request, Command::inspect, "inspect",
                                 "Show a model's inputs, outputs, operators and memory");
  CLI::Option* ir = parser.add_flag("--ir{lowered}");
  ir->description("Prints the graph that the back end runs; --ir=normalized, the one it starts from")
      ->check(CLI::IsMember({"lowered", "normalized"}).description(""))
      ->each([&request](const std::string& stage) {
        request.ir = stage == "lowered" ? Stage::lowered : Stage::normalized;
      });
  parser.add_flag("--json", request.json, "Prints JSON")->excludes(ir);
  parser.add_flag("--integers-only", request.integers_only, "Fails if any operator computes in float")
      ->excludes(ir);
  add_model_options(parser, request.options);
  parser.footer("Example:\n  requant inspect model.onnx --shape image=1,3,224,224");
}

}  // namespace

std::variant<Request, ExitStatus> parse_arguments(int count, const char* const* arguments) {
  Request request;
  request.reading.note = print_note;
  CLI::App app("requant runs quantized ONNX and TFLite models, with the same answer everywhere.", "requant");
  app.set_version_flag("--version", "requant " REQUANT_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(32);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  add_run(app, request);
  add_bench(app, request);
  add_inspect(app, request);
  app.footer("'requant COMMAND --help' lists a command's options, with an example.");

  try {
    app.parse(count, arguments);
  } catch (const CLI::Success& answer) {
    app.exit(answer);
    return ExitStatus::done;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    print_error(rq::format("{}; see 'requant {}--help'", error.what(),
                           chosen.empty() ? "" : chosen.front()->get_name() + " "));
    return ExitStatus::usage;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return ExitStatus::usage;
  }
  return request;
}

}  // namespace rq::cli
