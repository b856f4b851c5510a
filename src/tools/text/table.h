// Text for people to read.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace rq {

/// Emphasis, which shows only where the reader is a terminal.
struct Style {
  bool colour = false;

  std::string bold(std::string_view text) const { return paint("1", text); }
  std::string dim(std::string_view text) const { return paint("2", text); }
  std::string alarm(std::string_view text) const { return paint("1;31", text); }

 private:
  std::string paint(std::string_view code, std::string_view text) const;
};

class Table {
 public:
  enum class Align : uint8_t { left, right };
  struct Column {
    std::string title;
    Align align = Align::left;
  };

  /// If no column has a title, there is no heading row.
  Table(std::initializer_list<Column> columns) : columns_(columns) {}

  /// One cell for each column, already escaped.
  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  std::string render(Style style) const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

/// "1,505,280".
std::string grouped(int64_t count);

/// "99.9%" for anything just short of 1, so that "100.0%" means all of it.
std::string share_rounded_down(double share);

/// "31.6 dB", or "exact" where there is no noise.
std::string decibels_in_words(double snr);

/// A node's or a tensor's name, escaped and short enough for a table.
std::string brief_name(std::string_view name);

}  // namespace rq
