#include "data/csv.h"

#include <csv.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>

#include "base/numbers.h"
#include "data/text_lines.h"

namespace rq {
namespace {

struct CsvRow {
  size_t line = 0;
  std::vector<std::string> cells;

  std::string_view cell(size_t column) const {
    return column < cells.size() ? cells[column] : std::string_view();
  }
};

/// A spreadsheet's failed formula also starts with `#`, and its row must not vanish.
bool is_comment(std::string_view line) {
  line = trimmed(line);
  constexpr std::array failures = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"};
  return line.starts_with('#') && std::none_of(failures.begin(), failures.end(),
                                               [&](const char* word) { return line.starts_with(word); });
}

/// Quotes protect a separator. With a space as the separator, any run of them is one.
std::vector<std::string> split_cells(std::string_view line, char separator) {
  std::vector<std::string> cells;
  const auto add = [](void* cell, size_t size, void* to) {
    static_cast<std::vector<std::string>*>(to)->emplace_back(trimmed({static_cast<const char*>(cell), size}));
  };
  csv_parser parser{};
  csv_init(&parser, 0);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, csv_free);
  csv_set_delim(&parser, separator);
  if (csv_parse(&parser, line.data(), line.size(), add, nullptr, &cells) != line.size())
    throw std::bad_alloc();
  csv_fini(&parser, add, nullptr, &cells);
  if (separator == ' ') std::erase(cells, "");
  return cells;
}

/// The last line with a digit decides, since titles come first. A comma is tried after the other separators,
/// because beside them it is a decimal mark.
char separator_of(const std::vector<std::string>& lines) {
  const auto last = std::find_if(lines.rbegin(), lines.rend(), [](const std::string& line) {
    return !is_comment(line) && line.find_first_of("0123456789") != std::string::npos;
  });
  if (last == lines.rend() || last->find(",\t") != std::string::npos) return ',';
  for (const char separator : {';', '|', '\t', ','}) {
    if (split_cells(trimmed(*last), separator).size() > 1) return separator;
  }
  return ' ';
}

std::vector<CsvRow> rows_with_content(const std::vector<std::string>& lines) {
  const char separator = separator_of(lines);
  std::vector<CsvRow> rows;
  for (size_t index = 0; index < lines.size(); ++index) {
    CsvRow row{index + 1, split_cells(lines[index], separator)};
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (!row.cells.empty() && !is_comment(lines[index])) rows.push_back(std::move(row));
  }
  return rows;
}

/// Takes a point or a comma as the decimal mark.
std::optional<double> number_in(std::string_view cell) {
  constexpr std::string_view typeset_minus = "\xe2\x88\x92";
  std::string text(cell);
  if (text.starts_with(typeset_minus)) text.replace(0, typeset_minus.size(), 1, '-');
  std::replace(text.begin(), text.end(), ',', '.');
  const char* first = text.data() + (text.starts_with('+') && !text.starts_with("+-") ? 1 : 0);
  const char* last = text.data() + text.size();
  double number = 0;
  const auto [end, error] = read_number(first, last, number);
  if (error != std::errc() || end != last) return std::nullopt;
  return number;
}

bool has_number(const CsvRow& row) {
  return std::any_of(row.cells.begin(), row.cells.end(),
                     [](std::string_view cell) { return number_in(cell); });
}

/// Whether the cells from `first` on are 0, 1, 2, ..., which is what pandas calls columns with no names.
bool numbers_its_columns(const CsvRow& row, size_t first) {
  for (size_t column = first; column < row.cells.size(); ++column) {
    if (row.cells[column] != std::to_string(column - first)) return false;
  }
  return true;
}

/// Moves `rows` past the header, and records what it found.
void skip_header(std::span<const CsvRow>& rows, NumberTable& table) {
  const CsvRow* names = nullptr;
  while (!rows.empty()) {
    const CsvRow& row = rows.front();
    const bool above_index = rows.size() > 1 && row.cell(0).empty() && !rows[1].cell(0).empty();
    if (has_number(row) && !(above_index && numbers_its_columns(row, 1))) break;
    names = &row;
    table.header_lines += 1;
    rows = rows.subspan(1);
  }
  require(!rows.empty(), "expected rows of numbers, found none");
  table.dropped_index = names != nullptr && names->cell(0).empty() && !rows.front().cell(0).empty() &&
                        names->cells.size() == rows.front().cells.size();
  if (names != nullptr || rows.size() == 1 || !numbers_its_columns(rows.front(), 0)) return;
  // "0,1" is a likely row among whole numbers, as in a truth table.
  const auto has_fraction = [](const CsvRow& row) {
    return std::ranges::any_of(
        row.cells, [](std::string_view cell) { return cell.find('.') != std::string_view::npos; });
  };
  const size_t width = rows.front().cells.size();
  if (width > 2 || (width == 2 && std::ranges::any_of(rows.subspan(1), has_fraction))) {
    fail("line {} (0, 1, 2, ...) could be a header or data; remove it, or write its 0 as 0.0",
         rows.front().line);
  }
}

void count_skipped_lines(const std::vector<std::string>& lines, std::span<const CsvRow> rows,
                         NumberTable& table) {
  table.comment_lines = std::count_if(lines.begin(), lines.end(), is_comment);
  const auto first = lines.begin() + static_cast<int64_t>(rows.front().line) - 1;
  auto end = lines.end();
  while (trimmed(end[-1]).empty()) --end;
  table.empty_rows = (end - first) - std::count_if(first, end, is_comment) - std::ssize(rows);
}

/// The columns in which some row has something.
std::vector<size_t> used_columns(std::span<const CsvRow> rows, size_t first) {
  std::vector<bool> used;
  for (const CsvRow& row : rows) {
    used.resize(std::max(used.size(), row.cells.size()));
    for (size_t column = first; column < row.cells.size(); ++column) {
      if (!row.cells[column].empty()) used[column] = true;
    }
  }
  std::vector<size_t> columns;
  for (size_t column = 0; column < used.size(); ++column) {
    if (used[column]) columns.push_back(column);
  }
  return columns;
}

/// A comma in a number is a decimal mark only if some number proves it and none has a point.
class DecimalMarks {
 public:
  void see(std::string_view cell, size_t line) {
    if (cell.find('.') != std::string_view::npos && point_.empty()) point_ = place(cell, line);
    const size_t comma = cell.find(',');
    if (comma == std::string_view::npos) return;
    if (comma_.empty()) comma_ = place(cell, line);
    const size_t first_digit = cell.find_first_of("0123456789");
    const bool may_group_thousands = first_digit < comma && comma - first_digit <= 3 &&
                                     cell[first_digit] != '0' && cell.size() - comma == 4;
    proven_ = proven_ || !may_group_thousands;
  }

  void check() const {
    if (comma_.empty()) return;
    require(point_.empty(), "{} has a comma and {} a point; use one decimal mark, and no thousands separator",
            comma_, point_);
    require(proven_, "the comma in {} could mark decimals or thousands; write a decimal point, or no comma",
            comma_);
  }

 private:
  static std::string place(std::string_view cell, size_t line) {
    return rq::format("{} on line {}", quote(cell), line);
  }

  std::string point_;
  std::string comma_;
  bool proven_ = false;
};

double cell_value(const CsvRow& row, size_t column) {
  const std::string_view cell = row.cell(column);
  const std::optional<double> number = number_in(cell);
  if (!number) {
    fail("line {}, column {}: expected a number, found {}", row.line, column + 1,
         cell.empty() ? "nothing" : quote(cell));
  }
  if (std::abs(*number) >= 0x1p53 && cell.find_first_not_of("+-0123456789") == std::string_view::npos) {
    fail("line {}, column {}: {} is too long to read exactly; use a .npy file", row.line, column + 1,
         quote(cell));
  }
  return *number;
}

}  // namespace

NumberTable read_csv(const Bytes& bytes) {
  const std::vector<std::string> lines = text_lines(bytes);
  const std::vector<CsvRow> all_rows = rows_with_content(lines);
  std::span<const CsvRow> rows = all_rows;
  NumberTable table;
  skip_header(rows, table);
  count_skipped_lines(lines, rows, table);

  const std::vector<size_t> columns = used_columns(rows, table.dropped_index ? 1 : 0);
  std::vector<double> values;
  DecimalMarks marks;
  for (const CsvRow& row : rows) {
    for (const size_t column : columns) {
      values.push_back(cell_value(row, column));
      marks.see(row.cell(column), row.line);
    }
  }
  marks.check();
  table.values = Tensor::of(values, {std::ssize(rows), std::ssize(columns)});
  return table;
}

}  // namespace rq
