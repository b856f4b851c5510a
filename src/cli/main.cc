#include <pthread.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "base/limits.h"
#include "cli/command.h"
#include "cli/terminal.h"

namespace rq::cli {
namespace {

pthread_t main_thread;

void end_on_main_thread(int number) {
  if (pthread_equal(pthread_self(), main_thread) != 0) std::signal(number, SIG_DFL);
  pthread_kill(main_thread, number);
}

/// The main thread holds these signals back while it replaces files. The system would then hand them to any
/// other thread, ours or a library's, and end the process with the work half done.
void route_signals_to_main_thread() {
  main_thread = pthread_self();
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    if (std::signal(number, end_on_main_thread) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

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

ExitStatus run_command_line(int argc, char** argv) {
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
    if (const ExitStatus* status = std::get_if<ExitStatus>(&parsed)) return *status;
    limits::check_environment();
    std::get<Command*>(parsed)->execute();
    return ExitStatus::done;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    print_error(error.what());
    return ExitStatus::failed;
  }
}

}  // namespace
}  // namespace rq::cli

int main(int argc, char** argv) {
  using namespace rq::cli;
  route_signals_to_main_thread();
  report_lack_of_memory_in_destructors();
  try {
    return static_cast<int>(run_command_line(argc, argv));
  } catch (const std::exception&) {
    end_for_lack_of_memory();
  }
}
