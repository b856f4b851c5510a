#include <exception>
#include <new>

#include "base/limits.h"
#include "cli/command.h"
#include "cli/terminal.h"

int main(int argc, char** argv) {
  using namespace rq::cli;
  try {
    std::vector<std::unique_ptr<Command>> commands;
    commands.push_back(run_command());
    commands.push_back(bench_command());
    commands.push_back(inspect_command());
    commands.push_back(explain_command());
    commands.push_back(convert_command());
    commands.push_back(compare_command());
    commands.push_back(compress_command());
    commands.push_back(compile_command());
    const std::variant<Command*, ExitStatus> parsed = parse_arguments(commands, argc, argv);
    if (const ExitStatus* status = std::get_if<ExitStatus>(&parsed)) return static_cast<int>(*status);
    rq::limits::check_environment();
    std::get<Command*>(parsed)->execute();
    return static_cast<int>(ExitStatus::done);
  } catch (const UsageError& error) {
    print_error(error.what());
    return static_cast<int>(ExitStatus::usage);
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return static_cast<int>(ExitStatus::failed);
}
