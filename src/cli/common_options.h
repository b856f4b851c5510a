// The options that several commands take, and what they share in using them.
#pragma once

#include "cli/option_types.h"
#include "cli/terminal.h"
#include "runtime/model.h"
#include "tools/inputs/input_options.h"
#include "tools/text/json_output.h"

namespace rq::cli {

/// MODEL and --signature.
void add_model(CLI::App& app, std::string& path, std::string& signature);
/// -o, whose name must have one of these endings, and --replace-input.
void add_output(CLI::App& app, const std::vector<std::string>& endings, std::string& path,
                bool& replace_input);
CLI::Option* add_json(CLI::App& app, bool& json);
CLI::Option* add_html(CLI::App& app, std::string& path);
CLI::Option* add_inputs(CLI::App& app, std::vector<std::string>& files);
CLI::Option* add_backend(CLI::App& app, const std::string& name, const std::string& help,
                         std::string& backend);
CLI::Option* add_target(CLI::App& app, const std::string& help, std::string& target);
void add_threads(CLI::App& app, int& threads);
void add_shapes(CLI::App& app, NamedShapes& shapes);
void add_settings(CLI::App& app, Settings& settings);
/// --min-partition-macs and --no-fallback.
void add_partition_options(CLI::App& app, Options& options);

// Each of these starts a new heading of the help.

/// All of `options`, with one thread for each core unless the user says otherwise.
void add_backend_options(CLI::App& app, Options& options);
void add_decoder_options(CLI::App& app, Options& options);
/// All of `reading`, whose notes then go to standard error.
void add_reading_options(CLI::App& app, InputOptions& reading);

void print_report(const auto& report, bool as_json) {
  print_result(as_json ? json_text(to_json(report), 2) + "\n" : to_text(report, result_style()));
}

/// A model whose warnings are printed: those of loading at once, and those of later plans at the end.
class LoadedModel {
 public:
  LoadedModel(const std::string& path, const Options& options);
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;
  ~LoadedModel() { print_new_warnings(); }

  const std::shared_ptr<const Model>& get() const { return model_; }
  const Model* operator->() const { return model_.get(); }

  /// Reads these files, and has `otherwise` supply each input that they leave out.
  std::vector<Tensor> inputs_from(const std::vector<std::string>& files, const InputOptions& reading,
                                  Tensor (*otherwise)(const PortInfo&)) const;

 private:
  void print_new_warnings();

  std::string path_;
  std::shared_ptr<const Model> model_;
  size_t printed_ = 0;
};

}  // namespace rq::cli
