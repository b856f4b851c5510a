// The files in kernels/ are written in a small template language, so that a generated file holds only the
// kernels that its model uses, for only the types that it uses.
//
// A file is cut into *pieces* at the blank lines outside braces and `#if`. A piece defines the names starting
// with rq_ or RQ_ that it declares on unindented lines. It is emitted, with its comment, when emitted code
// mentions one of them. A piece whose comment starts with "Lint only" is never emitted.
//
// A single capital letter between the underscores of a name is a *placeholder*. For example, a mention of
// rq_fill_i16 matches the first line below, and emits the second:
//
//   static void rq_fill_T(T* to, T value, int32_t count)
//   static void rq_fill_i16(int16_t* to, int16_t value, int32_t count)
//
// A T inside any kernel name becomes the tag i16, and a T by itself becomes the C type. The names in the new
// text are then resolved in the same way. If several pieces match, the one with the fewest placeholders wins,
// so rq_unpack_i8 specializes rq_unpack_W.
#include "backends/c/library.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <vector>

#include "backends/c/spelling.h"
#include "base/function_ref.h"

namespace rq::c {
namespace {

struct KernelFile {
  std::string_view name;
  std::string_view text;
};

constexpr KernelFile kernel_files[] = {
#include "backends/c/kernel_files.inc"
};

bool is_kernel_name(std::string_view word) { return word.starts_with("rq_") || word.starts_with("RQ_"); }
bool is_placeholder(std::string_view word) { return word.size() == 1 && word[0] >= 'A' && word[0] <= 'Z'; }
bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

std::vector<std::string_view> cut_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

/// Visits each identifier or number outside comments. The views point into `code`.
void for_each_word(std::string_view code, FunctionRef<void(std::string_view)> visit) {
  for (size_t at = 0; at < code.size();) {
    size_t end = at;
    while (end < code.size() && is_word_character(code[end])) ++end;
    if (end > at) visit(code.substr(at, end - at));
    at = code.substr(at, 2) == "//" ? code.find('\n', at) : std::max(end, at + 1);
  }
}

/// The first kernel name that the line declares. One used as a type or a specifier does not count.
std::string_view name_defined_by(std::string_view line) {
  const bool is_macro = line.starts_with("#define ");
  std::string_view name;
  if (line.starts_with(' ') || (line.starts_with('#') && !is_macro)) return name;
  for_each_word(line, [&](std::string_view word) {
    const std::string_view rest = line.substr(static_cast<size_t>(word.data() - line.data()) + word.size());
    const bool is_declared = is_macro || rest.find_first_of("([;") == 0 || rest.starts_with(" =");
    if (name.empty() && is_kernel_name(word) && is_declared) name = word;
  });
  return name;
}

std::vector<std::string> pieces_of(std::string_view file) {
  std::vector<std::string> pieces(1);
  int64_t depth = 0;
  for (const std::string_view line : cut_at(file, '\n')) {
    if (line.empty() && depth == 0) {
      pieces.emplace_back();
      continue;
    }
    if (line.starts_with("// clang-format")) continue;
    const std::string_view code = line.substr(0, line.find("//"));
    depth += std::ranges::count(code, '{') - std::ranges::count(code, '}');
    depth += (code.starts_with("#if") ? 1 : 0) - (code.starts_with("#endif") ? 1 : 0);
    pieces.back().append(line).push_back('\n');
  }
  return pieces;
}

struct KernelTemplate {
  /// The parts of the name between its underscores.
  std::vector<std::string> name;
  std::string piece;
};

const std::vector<KernelTemplate>& definitions() {
  static const std::vector<KernelTemplate> all = [] {
    std::vector<KernelTemplate> found;
    for (const KernelFile& file : kernel_files) {
      for (const std::string& piece : pieces_of(file.text)) {
        if (piece.starts_with("// Lint only")) continue;
        for (const std::string_view line : cut_at(piece, '\n')) {
          const std::vector<std::string_view> name = cut_at(name_defined_by(line), '_');
          if (name.size() > 1) found.push_back({{name.begin(), name.end()}, piece});
        }
      }
    }
    return found;
  }();
  return all;
}

using Bindings = std::map<std::string_view, std::string_view>;

std::optional<Bindings> match_name(const KernelTemplate& definition,
                                   const std::vector<std::string_view>& name) {
  if (definition.name.size() != name.size()) return std::nullopt;
  Bindings bindings;
  for (size_t i = 0; i < name.size(); ++i) {
    const std::string_view part = definition.name[i];
    if (name[i] != (is_placeholder(part) ? bindings.emplace(part, name[i]).first->second : part))
      return std::nullopt;
  }
  return bindings;
}

std::string instantiated(std::string_view piece, const Bindings& bindings) {
  const auto bound = [&](std::string_view part) {
    const auto binding = bindings.find(part);
    return std::string(binding != bindings.end() ? binding->second : part);
  };
  std::string text;
  size_t copied = 0;
  for_each_word(piece, [&](std::string_view word) {
    if (!bindings.contains(word) && !is_kernel_name(word)) return;
    const auto start = static_cast<size_t>(word.data() - piece.data());
    text += piece.substr(copied, start - copied);
    text += is_kernel_name(word) ? join(cut_at(word, '_'), "_", bound) : type_of_tag(bound(word));
    copied = start + word.size();
  });
  return text.append(piece.substr(copied));
}

/// Empty if there is none.
std::string definition_of(std::string_view name) {
  const std::vector<std::string_view> parts = cut_at(name, '_');
  const KernelTemplate* best = nullptr;
  Bindings fewest;
  for (const KernelTemplate& definition : definitions()) {
    std::optional<Bindings> bindings = match_name(definition, parts);
    if (!bindings) continue;
    if (best != nullptr && best->name == definition.name && best->piece != definition.piece)
      throw std::logic_error(rq::format("two C kernels define {}", name));
    if (best != nullptr && bindings->size() >= fewest.size()) continue;
    best = &definition;
    fewest = std::move(*bindings);
  }
  return best == nullptr ? "" : instantiated(best->piece, fewest);
}

class Collector {
 public:
  /// Adds the pieces that `code` needs. The recursion is only as deep as the kernels' own call graph.
  void add_needs_of(std::string_view code) {
    for_each_word(code, [&](std::string_view word) {
      if (!is_kernel_name(word) || !names_.emplace(word).second) return;
      const std::string piece = definition_of(word);
      if (piece.empty()) missing_ = word;
      if (!pieces_.insert(piece).second) return;
      add_needs_of(piece);
      text_ += piece + "\n";
    });
  }
  const std::string& text() const { return text_; }
  /// A name that no piece defines, if there is one.
  const std::string& missing() const { return missing_; }

 private:
  std::set<std::string> names_;
  std::set<std::string> pieces_;
  std::string text_;
  std::string missing_;
};

}  // namespace

std::string kernels_for(std::string_view code) {
  Collector collector;
  collector.add_needs_of(code);
  if (!collector.missing().empty()) throw std::logic_error("no C kernel defines " + collector.missing());
  return collector.text();
}

bool has_kernel(std::string_view name) {
  Collector collector;
  collector.add_needs_of(name);
  return collector.missing().empty();
}

}  // namespace rq::c
