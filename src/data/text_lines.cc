#include "data/text_lines.h"

#include <iconv.h>

#include <algorithm>

#include "base/error.h"

namespace rq {
namespace {

std::string utf8_from_utf16(std::string source) {
  std::string text(source.size() * 2, '\0');
  char* from = source.data();
  char* to = text.data();
  size_t from_left = source.size();
  size_t to_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  require(reinterpret_cast<intptr_t>(converter) != -1,
          "this system cannot read UTF-16; save the file as UTF-8");
  iconv(converter, &from, &from_left, &to, &to_left);
  iconv_close(converter);
  require(from_left == 0, "invalid UTF-16 at byte {}", source.size() - from_left);
  text.resize(text.size() - to_left);
  return text;
}

}  // namespace

std::vector<std::string> text_lines(const Bytes& bytes) {
  std::string_view text = bytes.text();
  std::string converted;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    converted = utf8_from_utf16(std::string(text));
    text = converted;
  }
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  require(text.find('\0') == std::string_view::npos,
          "expected text, found a null byte; save the file as UTF-8");

  std::vector<std::string> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    lines.emplace_back(text.substr(0, end));
    text.remove_prefix(end);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  }
  return lines;
}

std::string_view trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\xc2\xa0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

}  // namespace rq
