#include "cli/common_options.h"

#include <charconv>
#include <cmath>

#include "base/numbers.h"
#include "cli/terminal.h"
#include "data/data_file.h"
#include "tools/inputs/input_files.h"
#include "tools/report/report.h"
#include "tools/targets.h"

namespace rq::cli {
namespace {

std::pair<std::string, Extents> parse_shape(const std::string& text) {
  const auto complaint = [&] { return Error("expected NAME=1,3,224,224, found " + quote(text)); };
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
std::vector<double> parse_numbers(const std::string& text) {
  std::vector<double> numbers;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data();; ++at) {
    double number = 0;
    double divisor = 1;
    std::from_chars_result read = read_number(at, end, number);
    if (read.ec == std::errc() && *read.ptr == '/') read = read_number(read.ptr + 1, end, divisor);
    at = read.ptr;
    if (read.ec != std::errc() || !std::isfinite(number / divisor) || (at != end && *at != ',')) {
      fail("expected numbers such as 127.5 or 1/255, found {}", quote(text));
    }
    numbers.push_back(number / divisor);
    if (at == end) return numbers;
  }
}

/// Whether the back end and its device are there is only known when a model is loaded.
void check_backend(const std::string& option) {
  require(option == "cpu" || option == "reference" || option == "openvino" || option == "nnapi" ||
              option.starts_with("openvino:") || option.starts_with("nnapi:"),
          "expected cpu, reference, openvino[:DEVICE] or nnapi[:DEVICE], found {}", quote(option));
}

}  // namespace

void add_model(CLI::App& app, std::string& path, std::string& signature) {
  add_text(app, "MODEL", "", "An ONNX or TFLite file", path)->required();
  add_text(app, "--signature", "NAME", "One of a TFLite model's entry points", signature);
}

void add_output(CLI::App& app, const std::vector<std::string>& endings, std::string& path,
                bool& replace_input) {
  const std::string choice = join(endings, " or ");
  const auto check = [=](const std::string& name) {
    require(std::ranges::any_of(endings, [&](const std::string& each) { return name.ends_with(each); }),
            "expected a name that ends in {}, found {}", choice, quote(name));
  };
  add_text(app, "-o,--output", "FILE", "Ends in " + choice, path)->required()->check(checked_by(check));
  app.add_flag("--replace-input", replace_input, "Lets the output replace a file that is read");
}

CLI::Option* add_json(CLI::App& app, bool& json) { return app.add_flag("--json", json, "Prints JSON"); }

CLI::Option* add_html(CLI::App& app, std::string& path) {
  return add_text(app, "--html", "FILE",
                  "Also writes a report with the graph, as one file that works offline", path)
      ->check(checked_by(check_report_path));
}

CLI::Option* add_inputs(CLI::App& app, std::vector<std::string>& files) {
  return app.add_option("-i,--input", files, std::string(data_kinds))->type_name("[NAME=]FILE");
}

CLI::Option* add_backend(CLI::App& app, const std::string& name, const std::string& help,
                         std::string& backend) {
  return add_text(app, name, "BACKEND", help, backend)->check(checked_by(check_backend));
}

CLI::Option* add_target(CLI::App& app, const std::string& help, std::string& target) {
  return add_text(app, "--target", "TARGET", help, target)->check(checked_by([](const std::string& name) {
    make_target(name);
  }));
}

void add_threads(CLI::App& app, int& threads) {
  threads = 0;
  app.add_option("--threads", threads, "The default, 0, is one for each core")
      ->type_name("N")
      ->transform(whole_number(0, limits::threads));
}

void add_shapes(CLI::App& app, NamedShapes& shapes) {
  app.add_option("--shape",
                 "Fixes the shape of an input, or with DIMENSION=N a named dimension; it may be repeated")
      ->type_name("NAME=1,3,224,224")
      ->take_all()
      ->check(checked_by([&shapes](const std::string& text) { shapes.push_back(parse_shape(text)); }));
}

void add_settings(CLI::App& app, Settings& settings) {
  app.add_option("--option", "An option of openvino or nnapi, such as cache=DIR; it may be repeated")
      ->type_name("KEY[=VALUE]")
      ->take_all()
      ->check(checked_by([&settings](const std::string& text) { settings.add(text); }));
}

void add_partition_options(CLI::App& app, Options& options) {
  app.add_option("--min-partition-macs", options.min_partition_macs,
                 "A smaller region stays on cpu; 0 offloads even the smallest")
      ->type_name("N")
      ->transform(whole_number(0, INT64_MAX));
  app.add_flag("--no-fallback", options.no_fallback, "Fails if any node would stay on cpu");
}

void add_backend_options(CLI::App& app, Options& options) {
  app.option_defaults()->group("Back end");
  add_backend(app, "--backend", "cpu (the default), reference, openvino[:DEVICE] or nnapi[:DEVICE]",
              options.backend);
  add_threads(app, options.threads);
  add_text(app, "--isa", "NAME", "scalar, avx2, ...; the default is this processor's best", options.isa);
  add_shapes(app, options.shapes);
  add_partition_options(app, options);
  add_settings(app, options.settings);
  app.add_flag_callback(
      "--map-file", [&options] { options.file_access = FileAccess::map; },
      "Maps the model's file, which must then not change, to spare memory");
}

void add_decoder_options(CLI::App& app, Options& options) {
  app.option_defaults()->group("Language models");
  app.add_flag("--int8-activations", options.int8_activations,
               "Rounds activations to 8 bits in products with quantized weights");
  app.add_flag("--last-logits", options.last_logits, "Gives the logits of the last position alone");
}

void add_reading_options(CLI::App& app, InputOptions& reading) {
  app.option_defaults()->group("Reading inputs");
  reading.note = print_note;
  CLI::Option* const preset = app.add_option("--normalize", reading.normalize,
                                             "How pictures were normalized, if the model's files do not say")
                                  ->type_name(join(preset_names(), "|"))
                                  ->check(one_of(preset_names()));
  const auto add_numbers = [&](const std::string& name, const std::string& help,
                               std::vector<double>& numbers) {
    app.add_option(name, help)
        ->type_name("X[,Y,Z]")
        ->excludes(preset)
        ->check(checked_by([&numbers](const std::string& text) { numbers = parse_numbers(text); }));
  };
  add_numbers("--mean", "A picture gives the real values (pixel - mean) x scale", reading.mean);
  add_numbers("--scale", "A fraction such as 1/255 will do", reading.scale);
  app.add_flag("--bgr", reading.bgr, "Gives a picture's channels as blue, green, red");
  app.add_option("--values", "For a quantized input; by default floats are real, its own type stored")
      ->type_name("real|stored")
      ->check(one_of({"real", "stored"}))
      ->each([&reading](const std::string& word) {
        reading.values = word == "real" ? Values::real : Values::stored;
      });
}

LoadedModel::LoadedModel(const std::string& path, const Options& options)
    : path_(path), model_(Model::load(path, options)) {
  print_new_warnings();
}

std::vector<Tensor> LoadedModel::inputs_from(const std::vector<std::string>& files,
                                             const InputOptions& reading,
                                             Tensor (*otherwise)(const PortInfo&)) const {
  std::vector<Tensor> inputs;
  for (const std::optional<Tensor>& given :
       read_inputs(model_->inputs(), files, reading.for_model(path_, *model_))) {
    inputs.push_back(given ? *given : otherwise(model_->inputs()[inputs.size()]));
  }
  return inputs;
}

void LoadedModel::print_new_warnings() {
  const std::vector<std::string> warnings = model_->warnings();
  for (; printed_ < warnings.size(); ++printed_) print_warning(warnings[printed_]);
}

}  // namespace rq::cli
