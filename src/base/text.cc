// fmt's implementation is compiled here and nowhere else, so the core links no library for it and other
// files parse only its small header.
#define FMT_HEADER_ONLY
#include "base/text.h"

#include <fmt/format.h>

namespace rq {
namespace {

struct Character {
  uint32_t code = 0;
  size_t length = 0;  ///< 0 if the bytes are not UTF-8.
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xc2 || lead > 0xf4) return {};
  const size_t length = 2 + size_t{lead >= 0xe0} + size_t{lead >= 0xf0};
  if (text.size() < length) return {};
  uint32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return {};
    code = code << 6 | (next & 0x3fU);
  }
  constexpr uint32_t smallest[] = {0x80, 0x800, 0x10000};  // below: overlong
  const bool valid = code >= smallest[length - 2] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return valid ? Character{code, length} : Character{};
}

/// The length of the printable UTF-8 character that starts `text`, or 0.
size_t printable_length(std::string_view text) {
  const auto [code, length] = first_character(text);
  const bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool moves_text = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return is_control || moves_text ? 0 : length;
}

std::string escaped(std::string_view text, std::string_view backslash) {
  std::string safe;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length == 0) {
      safe += rq::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else {
      safe += text[0] == '\\' ? backslash : text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return safe;
}

}  // namespace

std::string detail::format_erased(std::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string escape(std::string_view text) { return escaped(text, "\\\\"); }

std::string printable(std::string_view text) { return escaped(text, "\\"); }

std::string as_utf8(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    const size_t length = first_character(rest).length;
    if (length == 0) return escape(text);
    rest.remove_prefix(length);
  }
  return std::string(text);
}

std::string quote(std::string_view text) {
  constexpr size_t longest = 240;
  return rq::format("'{}{}'", escape(text.substr(0, longest)), text.size() > longest ? "..." : "");
}

}  // namespace rq
