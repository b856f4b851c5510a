// The commands. Each is defined in the file of its name.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "cli/parser.h"

namespace rq::cli {

enum class ExitStatus : uint8_t { done = 0, failed = 1, usage = 2 };

class Command {
 public:
  struct Help {
    std::string name;
    std::string summary;
    std::vector<std::string> examples;
  };

  virtual ~Command() = default;
  virtual Help help() const = 0;
  /// Binds the options to this object's members.
  virtual void declare(const Parser& parser) = 0;
  /// Fails on a bad model or input. Wrong usage has been refused by then.
  virtual void execute() = 0;
};

std::unique_ptr<Command> run_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> explain_command();
std::unique_ptr<Command> convert_command();
std::unique_ptr<Command> compare_command();
std::unique_ptr<Command> compress_command();
std::unique_ptr<Command> compile_command();

/// The command that the arguments choose, ready to execute. Gives a status instead if it has already
/// answered: with help, the version or a complaint.
std::variant<Command*, ExitStatus> parse_arguments(const std::vector<std::unique_ptr<Command>>& commands,
                                                   int count, const char* const* arguments);

}  // namespace rq::cli
