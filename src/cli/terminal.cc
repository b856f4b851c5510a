#include "cli/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "base/error.h"

namespace rq::cli {
namespace {

bool bar_is_showing = false;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_terminal(int descriptor) { return isatty(descriptor) == 1 && environment("TERM") != "dumb"; }

Style style_for(int descriptor) { return {is_terminal(descriptor) && environment("NO_COLOR").empty()}; }

void erase_bar() {
  if (bar_is_showing) std::fputs("\r\x1b[K", stderr);
  bar_is_showing = false;
}

void print_message(const std::string& line) {
  erase_bar();
  std::fprintf(stderr, "%s\n", line.c_str());
}

}  // namespace

Style result_style() { return style_for(STDOUT_FILENO); }

void print_result(std::string_view text) {
  if (bar_is_showing && is_terminal(STDOUT_FILENO)) erase_bar();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write the result: {}", std::generic_category().message(errno));
  }
}

void print_note(const std::string& sentence) { print_message(style_for(STDERR_FILENO).dim(sentence)); }

void print_warning(const std::string& sentence) {
  print_message(rq::format("{} {}", style_for(STDERR_FILENO).bold("requant: warning:"), sentence));
}

void print_error(std::string_view message) {
  print_message(rq::format("{} {}", style_for(STDERR_FILENO).alarm("requant: error:"), message));
}

ProgressBar::~ProgressBar() { erase_bar(); }

void ProgressBar::show(double done) {
  constexpr size_t width = 40;
  const Clock::time_point now = Clock::now();
  if (now < next_drawing_ || done <= 0) return;
  next_drawing_ = now + std::chrono::milliseconds(100);
  if (!is_terminal(STDERR_FILENO)) return;

  const size_t filled = std::min(static_cast<size_t>(done * width), width);
  const double seconds_left = std::chrono::duration<double>(now - start_).count() * (1 - done) / done;
  std::fprintf(stderr, "\r[%s%s] %3.0f%%, %.0f s left\x1b[K", std::string(filled, '#').c_str(),
               std::string(width - filled, '.').c_str(), 100 * done, seconds_left);
  bar_is_showing = true;
}

void report_to_terminal(RewriteOptions& options, ProgressBar& bar) {
  options.progress = [&bar](double done) { bar.show(done); };
  options.warn = print_warning;
}

}  // namespace rq::cli
