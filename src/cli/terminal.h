// Results go to standard output; messages and progress go to standard error.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "tools/rewrite_options.h"
#include "tools/text/table.h"

namespace rq::cli {

/// In colour only on a terminal, and not if NO_COLOR is set.
Style result_style();

/// Fails if the text cannot be written, as on a full disk.
void print_result(std::string_view text);
void print_note(const std::string& sentence);
void print_warning(const std::string& sentence);
void print_error(std::string_view message);

/// Appears only on a terminal, and only once the work has proved long. Anything printed erases it.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// `done` goes from 0 to 1.
  void show(double done);

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_drawing_ = start_ + std::chrono::milliseconds(500);
};

/// The bar must outlive the work.
void report_to_terminal(RewriteOptions& options, ProgressBar& bar);

}  // namespace rq::cli
