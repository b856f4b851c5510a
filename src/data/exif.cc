#include "data/exif.h"

#include <cstdint>

#include "data/jpeg.h"

namespace rq {
namespace {

/// 0 if the number lies past the end.
uint64_t unsigned_at(std::string_view bytes, uint64_t offset, uint64_t width, bool big_endian = true) {
  if (offset + width > bytes.size()) return 0;
  uint64_t value = 0;
  for (uint64_t i = 0; i < width; ++i) {
    value = value << 8 | static_cast<unsigned char>(bytes[offset + (big_endian ? i : width - 1 - i)]);
  }
  return value;
}

std::string_view exif_of_jpeg(std::string_view file) {
  constexpr uint8_t application_1 = 0xe1;
  constexpr std::string_view signature("Exif\0\0", 6);
  std::string_view first;
  for_each_jpeg_segment(file, [&](uint8_t marker, std::string_view content) {
    if (first.empty() && marker == application_1 && content.starts_with(signature))
      first = content.substr(signature.size());
  });
  return first;
}

std::string_view exif_of_png(std::string_view file) {
  for (uint64_t at = 8; at + 8 <= file.size(); at += 12 + unsigned_at(file, at, 4)) {
    if (file.substr(at + 4, 4) == "eXIf") return file.substr(at + 8, unsigned_at(file, at, 4));
  }
  return {};
}

}  // namespace

int exif_orientation(std::string_view file) {
  constexpr uint64_t orientation_tag = 0x112;
  std::string_view tiff;
  if (file.starts_with("\xff\xd8")) tiff = exif_of_jpeg(file);
  if (file.starts_with("\x89PNG")) tiff = exif_of_png(file);
  const auto field = [&](uint64_t offset, uint64_t width) {
    return unsigned_at(tiff, offset, width, tiff.starts_with("MM"));
  };
  const uint64_t directory = field(4, 4);
  for (uint64_t index = 0; index < field(directory, 2); ++index) {
    const uint64_t entry = directory + 2 + 12 * index;
    const uint64_t value = field(entry + 8, 2);
    if (field(entry, 2) == orientation_tag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

}  // namespace rq
