#include "tools/text/table.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace rq {
namespace {

/// In UTF-8, every byte starts a character except the continuation bytes, which are 10xxxxxx.
bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

size_t shown_width(std::string_view text) {
  return static_cast<size_t>(std::count_if(text.begin(), text.end(), starts_character));
}

}  // namespace

std::string Style::paint(std::string_view code, std::string_view text) const {
  return colour ? rq::format("\x1b[{}m{}\x1b[0m", code, text) : std::string(text);
}

std::string Table::render(Style style) const {
  std::vector<std::string> titles;
  std::vector<size_t> widths;
  for (const Column& column : columns_) {
    size_t width = shown_width(column.title);
    for (const auto& row : rows_) width = std::max(width, shown_width(row[widths.size()]));
    titles.push_back(column.title);
    widths.push_back(width);
  }
  const auto line_of = [&](const std::vector<std::string>& cells) {
    std::string line;
    for (size_t i = 0; i < columns_.size(); ++i) {
      const std::string padding(widths[i] - shown_width(cells[i]), ' ');
      line.append(columns_[i].align == Align::left ? cells[i] + padding : padding + cells[i]).append("  ");
    }
    return line.erase(line.find_last_not_of(' ') + 1);
  };

  const std::string heading = line_of(titles);
  std::string text = heading.empty() ? "" : style.bold(heading) + "\n";
  for (const auto& row : rows_) text.append(line_of(row)).push_back('\n');
  return text;
}

std::string grouped(int64_t count) {
  std::string digits = std::to_string(count);
  const int64_t first = count < 0 ? 1 : 0;
  for (int64_t at = std::ssize(digits) - 3; at > first; at -= 3)
    digits.insert(static_cast<size_t>(at), 1, ',');
  return digits;
}

std::string share_rounded_down(double share) { return rq::format("{:.1f}%", std::floor(share * 1000) / 10); }

std::string decibels_in_words(double snr) { return snr == INFINITY ? "exact" : rq::format("{:.1f} dB", snr); }

/// A converter that fuses nodes joins their names with semicolons. The end of a long name tells it apart.
std::string brief_name(std::string_view name) {
  constexpr size_t longest = 44;
  constexpr std::string_view ellipsis = "...";
  name = name.substr(0, name.find(';', 1));
  if (name.size() <= longest) return escape(name);
  name.remove_prefix(name.size() - longest + ellipsis.size());
  while (!name.empty() && !starts_character(name.front())) name.remove_prefix(1);
  return rq::format("{}{}", ellipsis, escape(name));
}

}  // namespace rq
