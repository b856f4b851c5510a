// Passing text through another program.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rq::report {

/// Runs the command, without a shell, and returns its standard output. Empty if the PATH has no such program.
/// Fails if the program does, or if it has not finished in time, and then ends it.
std::optional<std::string> run_filter(std::vector<std::string> command, std::string_view input, int seconds);

}  // namespace rq::report
