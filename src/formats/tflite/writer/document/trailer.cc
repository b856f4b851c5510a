#include "formats/tflite/writer/document/trailer.h"

#include <cstring>

#include "base/checked.h"

namespace rq::tflite {
namespace {

constexpr std::string_view zip_end_mark = "PK\x05\x06";
constexpr std::string_view zip_entry_mark = "PK\x01\x02";
constexpr std::string_view zip64_mark = "PK\x06\x07";
constexpr int64_t zip_end_size = 22;
constexpr int64_t zip_entry_size = 46;
constexpr int64_t zip64_locator_size = 20;

template <class T>
int64_t zip_number(const std::string& bytes, int64_t offset) {
  require(offset >= 0 && offset + static_cast<int64_t>(sizeof(T)) <= std::ssize(bytes),
          "the zip archive at the end of the file is damaged");
  T value{};
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

void move_zip_offset(std::string& bytes, int64_t offset, int64_t distance) {
  const auto moved = narrow<uint32_t>(zip_number<uint32_t>(bytes, offset) + distance);
  std::memcpy(bytes.data() + offset, &moved, sizeof moved);
}

}  // namespace

std::string trailer_placed_at(std::string trailer, uint64_t start) {
  const size_t found = trailer.rfind(zip_end_mark);
  if (found == std::string::npos) return trailer;
  const auto end = static_cast<int64_t>(found);
  // The record ends the file, but for a comment whose length it gives.
  const int64_t comment = std::ssize(trailer) - end - zip_end_size;
  if (comment < 0 || zip_number<uint16_t>(trailer, end + 20) != comment) return trailer;
  require(end < zip64_locator_size || trailer.compare(found - zip64_locator_size, 4, zip64_mark) != 0,
          "the Zip64 archive at the end of the file cannot be carried over");

  // The directory lies just before that record, so where it says it lies tells how far everything moves.
  int64_t entry = end - zip_number<uint32_t>(trailer, end + 12);
  const int64_t distance = static_cast<int64_t>(start) + entry - zip_number<uint32_t>(trailer, end + 16);
  while (entry < end) {
    require(entry >= 0 && trailer.compare(static_cast<size_t>(entry), 4, zip_entry_mark) == 0,
            "the zip archive at the end of the file is damaged");
    move_zip_offset(trailer, entry + 42, distance);
    // A name, an extra field and a comment follow.
    entry += zip_entry_size + zip_number<uint16_t>(trailer, entry + 28) +
             zip_number<uint16_t>(trailer, entry + 30) + zip_number<uint16_t>(trailer, entry + 32);
  }
  move_zip_offset(trailer, end + 16, distance);
  return trailer;
}

}  // namespace rq::tflite
