// What the command line asks for.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/model.h"
#include "tools/bench.h"
#include "tools/input_files.h"
#include "tools/inspect.h"

namespace rq::cli {

enum class ExitStatus : uint8_t { done = 0, failed = 1, usage = 2 };

enum class Command : uint8_t { run, bench, inspect };

struct Request {
  Command command = Command::run;
  std::string model;
  Options options{.threads = 0};
  bool json = false;

  std::vector<std::string> inputs;
  std::string data;
  InputOptions reading;
  std::string labels;
  std::string output_folder;

  BenchOptions bench;
  std::optional<Stage> ir;
  bool integers_only = false;
};

/// Gives a status instead if it has already answered: with help, the version or a complaint.
std::variant<Request, ExitStatus> parse_arguments(int count, const char* const* arguments);

/// Throws `Error` for a bad model or input.
void execute(const Request& request);

}  // namespace rq::cli
