#include "data/jpeg.h"

#include <algorithm>

#include "base/error.h"

namespace rq {

void for_each_jpeg_segment(std::string_view file, FunctionRef<void(uint8_t, std::string_view)> visit) {
  constexpr uint8_t first_restart = 0xd0;
  constexpr uint8_t start_of_image = 0xd8;
  constexpr uint8_t end_of_image = 0xd9;
  const auto byte_at = [&](size_t at) { return static_cast<uint8_t>(file[at]); };
  for (size_t at = file.find('\xff'); at < file.size() && file.size() - at >= 4;
       at = file.find('\xff', at + 1)) {
    const uint8_t marker = byte_at(at + 1);
    if (marker == end_of_image) return;
    // An escaped byte of the coded pixels, padding, and the markers without a length.
    if (marker == 0 || marker == 0xff || (marker >= first_restart && marker <= start_of_image)) continue;
    const size_t length = size_t{byte_at(at + 2)} * 256 + byte_at(at + 3);
    if (length < 2) continue;
    visit(marker, file.substr(at + 4, length - 2));
    at += 1 + length;
  }
}

void check_huffman_tables(std::string_view file) {
  constexpr uint8_t define_huffman_tables = 0xc4;
  // A table has its number, a count of the codes of each length from 1 to 16, and then a byte for each code.
  constexpr size_t header_size = 17;
  for_each_jpeg_segment(file, [](uint8_t marker, std::string_view tables) {
    while (marker == define_huffman_tables && !tables.empty()) {
      size_t codes = 0;
      for (const char count : tables.substr(1, header_size - 1)) codes += static_cast<uint8_t>(count);
      require(codes <= 256 && header_size + codes <= tables.size(),
              "the picture is damaged or truncated: a Huffman table of {} has {}",
              counted(tables.size(), "byte"), counted(codes, "code"));
      tables.remove_prefix(header_size + codes);
    }
  });
}

}  // namespace rq
