// The only file that includes CLI11.
#include "cli/parser.h"

#include <CLI/CLI.hpp>

#include "base/sizes.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/terminal.h"

namespace rq::cli {
namespace {

/// Puts the option's name in front of a complaint about its value.
Parser::Take naming(const std::string& names, const Parser::Take& take) {
  return [name = names.substr(names.rfind(',') + 1), take](const std::string& text) {
    try {
      take(text);
    } catch (const UsageError& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
}

int64_t parse_bytes(const std::string& text) {
  if (const int64_t bytes = parse_size(text).value_or(0); bytes > 0) return bytes;
  throw UsageError("expected a size such as 24576, 24KiB or 2MB, found " + quote(text));
}

}  // namespace

Option Option::required() const { return Option(option_->required()); }
Option Option::excludes(Option other) const { return Option(option_->excludes(other.option_)); }
Option Option::needs(Option other) const { return Option(option_->needs(other.option_)); }

Option Parser::flag(const std::string& names, const std::string& help, bool& set) const {
  return Option(app_.add_flag(names, set, help)->group(heading_));
}

Option Parser::flag(const std::string& name, const std::vector<std::string>& words, const std::string& help,
                    const Take& take) const {
  return Option(app_.add_flag(name + "{" + words.front() + "}")
                    ->description(help)
                    ->check(CLI::IsMember(words).description(""))
                    ->each(take)
                    ->group(heading_));
}

Option Parser::text(const std::string& names, const std::string& value, const std::string& help,
                    std::string& set) const {
  return Option(app_.add_option(names, set, help)->type_name(value)->group(heading_));
}

Option Parser::texts(const std::string& names, const std::string& value, const std::string& help,
                     std::vector<std::string>& set) const {
  return Option(app_.add_option(names, set, help)->type_name(value)->group(heading_));
}

Option Parser::word(const std::string& names, const std::vector<std::string>& words, const std::string& help,
                    const Take& take) const {
  return Option(app_.add_option_function<std::string>(names, naming(names, take), help)
                    ->check(CLI::IsMember(words).description(""))
                    ->type_name(CLI::detail::join(words, "|"))
                    ->group(heading_));
}

Option Parser::number(const std::string& names, const std::string& help, int64_t least, int64_t most,
                      const std::function<void(int64_t)>& take) const {
  return Option(app_.add_option_function<int64_t>(names, take, help)
                    ->check(CLI::Range(least, most).description(""))
                    ->type_name("N")
                    ->group(heading_));
}

Option Parser::bytes(const std::string& names, const std::string& help, std::optional<int64_t>& set) const {
  return each(names, "BYTES", help, [&set](const std::string& text) { set = parse_bytes(text); });
}

Option Parser::each(const std::string& names, const std::string& value, const std::string& help,
                    const Take& take) const {
  const auto take_all = [take = naming(names, take)](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) take(text);
  };
  return Option(app_.add_option_function<std::vector<std::string>>(names, take_all, help)
                    ->allow_extra_args(false)
                    ->type_name(value)
                    ->group(heading_));
}

std::variant<Command*, ExitStatus> parse_arguments(const std::vector<std::unique_ptr<Command>>& commands,
                                                   int count, const char* const* arguments) {
  CLI::App app("requant runs quantized ONNX and TFLite models, with the same answer everywhere.", "requant");
  app.set_version_flag("--version", "requant " REQUANT_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(32);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  Command* chosen = nullptr;
  for (const std::unique_ptr<Command>& command : commands) {
    const Command::Help help = command->help();
    CLI::App& parser = *app.add_subcommand(help.name, help.summary);
    parser.callback([&] { chosen = command.get(); });
    command->declare(Parser(parser));
    parser.footer((help.examples.size() == 1 ? "Example:\n  " : "Examples:\n  ") +
                  CLI::detail::join(help.examples, "\n  "));
  }
  app.footer("'requant COMMAND --help' lists a command's options, with an example.");

  try {
    app.parse(count, arguments);
  } catch (const CLI::Success& answer) {
    app.exit(answer);
    return ExitStatus::done;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> named = app.get_subcommands();
    print_error(rq::format("{}; see 'requant {}--help'", error.what(),
                           named.empty() ? "" : named.front()->get_name() + " "));
    return ExitStatus::usage;
  }
  if (chosen != nullptr) return chosen;
  std::cerr << app.help();
  return ExitStatus::usage;
}

}  // namespace rq::cli
