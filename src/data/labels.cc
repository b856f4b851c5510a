#include "data/labels.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <set>

#include "base/error.h"
#include "data/text_lines.h"

namespace rq {
namespace {

std::string bare_label(std::string_view text) {
  text = trimmed(text);
  const bool in_quotes = text.starts_with('"') && text.find('"', 1) == text.size() - 1;
  return std::string(in_quotes ? text.substr(1, text.size() - 2) : text);
}

/// A number, a separator and a name: "7 cat", "7: cat", "7,cat", or a spreadsheet's `"7","cat",` or
/// `7.0,cat`.
std::optional<std::pair<int64_t, std::string>> indexed_label(std::string_view line) {
  const size_t quotes = line.starts_with('"') ? 1 : 0;
  int64_t index = 0;
  const auto [end, error] = std::from_chars(line.data() + quotes, line.data() + line.size(), index);
  if (error != std::errc() || index < 0) return std::nullopt;
  line.remove_prefix(static_cast<size_t>(end - line.data()));
  if (line.starts_with(".0,") || line.starts_with(".0;")) line.remove_prefix(2);
  if (quotes == 1 && !line.starts_with('"')) return std::nullopt;
  line.remove_prefix(quotes);

  std::string_view name = trimmed(line);
  if (name.find_first_of(",;|") == 0) {
    // The separator at the end starts an empty column.
    while (name.size() > 2 && name.back() == name.front()) name.remove_suffix(1);
  }
  // The point of "7. cat" is a separator, but that of "7.5 mm" is not.
  if (name.find_first_of(":,;|") == 0 || name.starts_with(". ") || name.starts_with(") "))
    name.remove_prefix(1);
  if (name.size() == line.size() || trimmed(name).empty()) return std::nullopt;
  return std::pair(index, bare_label(name));
}

struct IndexedLine {
  std::string name;
  std::string whole;
};

/// Empty unless every line has an index of its own, apart from a spreadsheet's empty rows.
std::map<int64_t, IndexedLine> indexed_labels(const std::vector<std::string>& lines) {
  std::map<int64_t, IndexedLine> labels;
  for (const std::string& line : lines) {
    if (line.find_first_not_of(",;") == std::string::npos) continue;
    const auto label = indexed_label(line);
    if (!label || !labels.emplace(label->first, IndexedLine{label->second, line}).second) return {};
  }
  return labels;
}

}  // namespace

std::vector<std::string> read_labels(const Bytes& bytes, int64_t classes) {
  std::vector<std::string> lines = text_lines(bytes);
  for (std::string& line : lines) line = bare_label(line);
  std::vector<std::string> filled = lines;
  std::erase(filled, "");

  const std::map<int64_t, IndexedLine> indexed = indexed_labels(filled);
  // Where little but the numbers tells the lines apart, as in "4 stars", they belong to the names.
  std::set<std::string_view> names;
  for (const auto& [index, line] : indexed) names.insert(line.name);
  const bool needs_numbers =
      std::ssize(filled) == classes && 2 * std::ssize(names) <= classes + 1 && classes > 1;
  if (!indexed.empty()) {
    const int64_t first = indexed.begin()->first;
    const int64_t last = indexed.rbegin()->first;
    const int64_t base = first == 1 && last == classes && std::ssize(indexed) == classes ? 1 : 0;
    if (last - base == classes - 1) {
      std::vector<std::string> labels(static_cast<size_t>(classes));
      for (const auto& [index, line] : indexed)
        labels[static_cast<size_t>(index - base)] = needs_numbers ? line.whole : line.name;
      return labels;
    }
    // Otherwise the numbers can only be part of the names, as in "30 km/h".
    require(std::ssize(filled) == classes, "expected labels for {} classes, found indices from {} to {}",
            classes, first, last);
  }

  if (std::ssize(filled) == classes) return filled;
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  if (std::ssize(lines) == classes) return lines;
  const char* hint = "";
  if (std::ssize(filled) == classes + 1)
    hint = "; is the first line a header, or a background class that this model lacks?";
  if (std::ssize(filled) == classes - 1) hint = "; does this model start with a background class?";
  fail("expected {}, one for each class, found {}{}", counted(classes, "label"), filled.size(), hint);
}

}  // namespace rq
