#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "base/error.h"
#include "base/limits.h"
#include "cli/command.h"
#include "cli/process.h"
#include "cli/terminal.h"

namespace rq::cli {
namespace {

enum class ExitStatus : uint8_t { done = 0, failed = 1, usage = 2 };

/// Printing an error takes memory too, and this does not.
[[noreturn]] void end_for_lack_of_memory() {
  std::fputs("requant: error: out of memory\n", stderr);
  std::_Exit(static_cast<int>(ExitStatus::failed));
}

/// Some destructors allocate, those of JSON values among them, and an exception cannot leave one.
void report_lack_of_memory_in_destructors() {
  static const std::terminate_handler usual = std::get_terminate();
  std::set_terminate([] {
    try {
      if (std::current_exception()) throw;
    } catch (const std::bad_alloc&) {
      end_for_lack_of_memory();
    } catch (...) {
      usual();
    }
    usual();
  });
}

std::string complaint(CLI::App& app, const CLI::ParseError& error) {
  if (const std::vector<CLI::App*> named = app.get_subcommands(); !named.empty()) {
    const CLI::Option* inputs = named.front()->get_option_no_throw("--input");
    const bool took_the_model =
        inputs != nullptr && inputs->count() > 1 && named.front()->count("MODEL") == 0;
    return rq::format("{}{}; see 'requant {} --help'", printable(error.what()),
                      took_the_model ? " before -i, which takes every file after it" : "",
                      named.front()->get_name());
  }
  const std::vector<std::string> unknown = app.remaining();
  if (unknown.empty()) return rq::format("{}; see 'requant --help'", printable(error.what()));
  const auto any = [](const CLI::App* /*command*/) { return true; };
  return rq::format(
      "expected a command ({}), found {}; see 'requant --help'",
      join(app.get_subcommands(any), ", ", [](const CLI::App* each) { return each->get_name(); }),
      quote(unknown.front()));
}

ExitStatus run_command_line(int argc, char** argv) {
  CLI::App app("requant runs quantized ONNX and TFLite models, with the same answer everywhere.", "requant");
  app.set_version_flag("--version", "requant " REQUANT_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(32);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  for (const auto add :
       {add_run_command, add_bench_command, add_inspect_command, add_explain_command, add_quantize_command,
        add_convert_command, add_compare_command, add_compress_command, add_compile_command})
    add(app);
  app.parse_complete_callback([&] {
    if (!app.get_subcommands().empty()) limits::check_environment();
  });
  app.footer("'requant COMMAND --help' lists a command's options, with an example.");
  try {
    app.parse(argc, argv);
    if (!app.get_subcommands().empty()) return ExitStatus::done;
    std::cerr << app.help();
    return ExitStatus::usage;
  } catch (const CLI::Success& answer) {
    app.exit(answer);
    return ExitStatus::done;
  } catch (const CLI::ParseError& error) {
    print_error(complaint(app, error));
    return ExitStatus::usage;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    print_error(error.what());
    return ExitStatus::failed;
  }
}

}  // namespace

CLI::App& add_command(CLI::App& root, const std::string& name, const std::string& summary,
                      const std::vector<std::string>& examples) {
  CLI::App& app = *root.add_subcommand(name, summary);
  app.option_defaults()->disable_flag_override();
  return *app.footer((examples.size() == 1 ? "Example:\n  " : "Examples:\n  ") + join(examples, "\n  "));
}

}  // namespace rq::cli

int main(int argc, char** argv) {
  using namespace rq::cli;
  prepare_process();
  report_lack_of_memory_in_destructors();
  try {
    return static_cast<int>(run_command_line(argc, argv));
  } catch (const std::exception&) {
    end_for_lack_of_memory();
  }
}
