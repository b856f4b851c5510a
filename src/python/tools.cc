#include "python/tools.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/files.h"
#include "python/native_call.h"
#include "python/options.h"
#include "tools/compare/compare.h"
#include "tools/compile.h"
#include "tools/compress/compress.h"
#include "tools/convert/convert.h"
#include "tools/explain.h"
#include "tools/quantize/quantize.h"
#include "tools/report/report.h"
#include "tools/text/json_output.h"

namespace rq::python {
namespace {

using Path = const nanobind::bytes&;
/// The report as JSON, and the notes.
using Outcome = std::pair<std::string, std::vector<std::string>>;

/// One call of a tool.
class Job {
 public:
  std::function<void(const std::string&)> note() {
    return [this](const std::string& sentence) { notes_.add(sentence); };
  }

  InputOptions noting(InputOptions reading) {
    reading.note = note();
    return reading;
  }

  template <class ToolOptions>
  ToolOptions options(Path data, const InputOptions& reading, const Options& run, bool replace_input) {
    ToolOptions options;
    options.shapes = run.shapes;
    options.signature = run.signature;
    options.replace_input = replace_input;
    options.warn = note();
    options.data = path_of(data);
    options.reading = noting(reading);
    options.threads = run.threads;
    options.progress = [](double /*done*/) { check_interrupt(); };
    return options;
  }

  Outcome run(FunctionRef<Json()> work) {
    const NativeCall call;
    std::string report = json_text(work());
    return {std::move(report), notes_.all()};
  }

 private:
  Warnings notes_;
};

std::string report_path(Path html) {
  std::string path = path_of(html);
  check_report_path(path);
  return path;
}

Outcome explain_file(Path model, const std::string& target, const Options& options, Path html) {
  Job job;
  return job.run([&, path = path_of(model), page = report_path(html)] {
    const Explanation explanation = explain(path, target, options, job.note());
    if (!page.empty()) write_report(page, html_report(path, explanation, job.note()));
    if (options.no_fallback)
      require_no_fallback(explanation.graph, explanation.partitioning, explanation.target);
    return to_json(explanation);
  });
}

Outcome compare_files(Path model, Path other, Path data, const InputOptions& reading, bool stream,
                      const std::string& against, const Options& run, Path html) {
  Job job;
  CompareOptions options{.model = path_of(model), .other = path_of(other), .data = path_of(data)};
  options.reading = job.noting(reading);
  options.stream = stream;
  options.run = run;
  options.against = against;
  return job.run([&, page = report_path(html)] {
    const Comparison comparison = compare(options, [](double /*done*/) { check_interrupt(); });
    if (!page.empty()) write_report(page, html_report(comparison, job.note()));
    return to_json(comparison);
  });
}

Outcome convert_file(Path model, Path output, const std::string& target, Path data,
                     const InputOptions& reading, const Options& run, bool signed_weights, bool replace_input,
                     bool accept_difference, bool external_data) {
  Job job;
  auto options = job.options<ConvertOptions>(data, reading, run, replace_input);
  options.signed_weights = signed_weights;
  options.external_data = external_data;
  options.accept_difference = accept_difference;
  options.target = target;
  return job.run(
      [&, from = path_of(model), to = path_of(output)] { return to_json(convert(from, to, options)); });
}

Outcome compress_file(Path model, Path output, std::optional<int64_t> bits, std::optional<int64_t> max_size,
                      const std::string& format, Path data, const InputOptions& reading, const Options& run,
                      bool replace_input) {
  Job job;
  auto options = job.options<CompressOptions>(data, reading, run, replace_input);
  options.bits = bits;
  options.max_size = max_size;
  options.format = format;
  return job.run(
      [&, from = path_of(model), to = path_of(output)] { return to_json(compress(from, to, options)); });
}

Outcome quantize_file(Path model, Path output, Path data, const InputOptions& reading, const Options& run,
                      int64_t weights, const std::string& activations, std::optional<double> min_snr,
                      const std::string& target, bool integer_io, bool replace_input, Path html) {
  Job job;
  auto options = job.options<QuantizeOptions>(data, reading, run, replace_input);
  options.weights = weights;
  options.activations = activations;
  options.min_snr = min_snr;
  options.target = target;
  options.integer_io = integer_io;
  return job.run([&, from = path_of(model), to = path_of(output), page = report_path(html)] {
    require(page.empty() || !options.data.empty(), "a report of the layers' errors needs data");
    const QuantizeReport report = quantize(from, to, options);
    if (!page.empty() && report.figures)
      write_report(page, html_report(report.figures->comparison, job.note()));
    return to_json(report);
  });
}

Outcome compile_file(Path model, Path folder, const std::string& name, std::optional<int64_t> max_ram,
                     const std::string& cpu, std::optional<int64_t> max_flash, bool integer_io,
                     bool separate_state, bool separate_weights, bool self_test, const Options& run) {
  const c::GenerateOptions code{name,           max_ram,          cpu,      max_flash, integer_io,
                                separate_state, separate_weights, self_test};
  Job job;
  return job.run([&, from = path_of(model), to = path_of(folder)] {
    const Compilation compilation = compile(from, to, {code, run.shapes, run.signature});
    std::for_each(compilation.warnings.begin(), compilation.warnings.end(), job.note());
    return to_json(compilation);
  });
}

}  // namespace

void define_tools(nanobind::module_& module) {
  module.def("explain", explain_file);
  module.def("compare", compare_files);
  module.def("quantize", quantize_file);
  module.def("convert", convert_file);
  module.def("compress", compress_file);
  module.def("compile", compile_file);
}

}  // namespace rq::python
