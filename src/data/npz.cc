#include "data/npz.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/checked.h"
#include "base/limits.h"
#include "data/little_endian.h"
#include "data/npy.h"

namespace rq {
namespace {

/// What the zip file's central directory says of one member.
struct ZipMember {
  std::string_view name;
  uint16_t flags = 0;
  uint16_t method = 0;
  uint32_t checksum = 0;
  uint64_t size = 0;
  uint64_t stored_size = 0;
  uint64_t header_offset = 0;
};

/// A 32-bit field that is all ones has its value in the extra field with tag 1.
void widen_to_zip64(ZipMember& member, const Bytes& extra) {
  for (uint64_t at = 0; at + 4 <= extra.size(); at += 4U + little_endian_at<uint16_t>(extra, at + 2)) {
    if (little_endian_at<uint16_t>(extra, at) != 1) continue;
    uint64_t next = at + 4;
    for (uint64_t* field : {&member.size, &member.stored_size, &member.header_offset}) {
      if (*field == UINT32_MAX) *field = little_endian_at<uint64_t>(extra, std::exchange(next, next + 8));
    }
  }
}

std::vector<ZipMember> zip_directory(const Bytes& zip) {
  const size_t end = zip.text().rfind("PK\5\6");
  require(end != std::string_view::npos, "the archive is truncated: it has no directory");
  uint64_t count = little_endian_at<uint16_t>(zip, end + 10);
  uint64_t at = little_endian_at<uint32_t>(zip, end + 16);
  if (end >= 20 && zip.text().substr(end - 20).starts_with("PK\6\7")) {
    const Bytes zip64_end = zip.slice(little_endian_at<uint64_t>(zip, end - 12), 56);
    count = little_endian_at<uint64_t>(zip64_end, 32);
    at = little_endian_at<uint64_t>(zip64_end, 48);
  }

  std::vector<ZipMember> members;
  while (members.size() < count) {
    const Bytes entry = zip.slice(at, 46);
    require(entry.text().starts_with("PK\1\2"), "the archive's directory is damaged at byte {}", at);
    const Bytes name = zip.slice(at + entry.size(), little_endian_at<uint16_t>(entry, 28));
    const Bytes extra = zip.slice(at + entry.size() + name.size(), little_endian_at<uint16_t>(entry, 30));
    members.push_back({.name = name.text(),
                       .flags = little_endian_at<uint16_t>(entry, 8),
                       .method = little_endian_at<uint16_t>(entry, 10),
                       .checksum = little_endian_at<uint32_t>(entry, 16),
                       .size = little_endian_at<uint32_t>(entry, 24),
                       .stored_size = little_endian_at<uint32_t>(entry, 20),
                       .header_offset = little_endian_at<uint32_t>(entry, 42)});
    widen_to_zip64(members.back(), extra);
    at += entry.size() + name.size() + extra.size() + little_endian_at<uint16_t>(entry, 32);
  }
  return members;
}

/// Members that share their bytes would let a small file ask for any amount of work and memory.
void require_room_for(const std::vector<ZipMember>& members, uint64_t room) {
  for (const ZipMember& member : members) {
    require(member.stored_size <= room,
            "the archive is damaged: {} takes {} bytes, but only {} are left for it", quote(member.name),
            member.stored_size, room);
    room -= member.stored_size;
  }
}

Bytes inflated(const Bytes& deflated, uint64_t size) {
  constexpr uint64_t best_ratio = 1032;  // of the deflate format
  require(size / best_ratio <= deflated.size(), "{} deflated bytes cannot hold the {} declared",
          deflated.size(), size);
  // A header has at most 64 KiB unless it describes records.
  limits::check(Limit::tensor_bytes, narrow<int64_t>(size) - (64 << 10), "the array");
  z_stream stream{};
  stream.avail_in = narrow<uInt>(deflated.size());
  stream.avail_out = narrow<uInt>(size);
  Buffer content(size);
  stream.next_in = reinterpret_cast<const Bytef*>(deflated.data());
  stream.next_out = content.as<Bytef>();
  const bool whole = inflateInit2(&stream, -MAX_WBITS) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
  inflateEnd(&stream);
  require(whole && stream.avail_out == 0, "its compressed data is damaged");
  return std::move(content).freeze();
}

Bytes member_content(const Bytes& zip, const ZipMember& member) {
  require((member.flags & 1) == 0, "it is encrypted");
  require(member.method == 0 || member.method == Z_DEFLATED,
          "expected it stored or deflated, found compression method {}", member.method);
  const Bytes header = zip.slice(member.header_offset, 30);
  const uint64_t start = member.header_offset + header.size() + little_endian_at<uint16_t>(header, 26) +
                         little_endian_at<uint16_t>(header, 28);
  Bytes content = zip.slice(start, member.stored_size);
  if (member.method == Z_DEFLATED) content = inflated(content, member.size);
  require(crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size()) == member.checksum,
          "it is damaged: its checksum does not match");
  return content;
}

}  // namespace

bool is_zip(const Bytes& bytes) {
  return bytes.text().starts_with("PK\3\4") || bytes.text().starts_with("PK\5\6");
}

std::vector<std::pair<std::string, Tensor>> read_npz(const Bytes& bytes) {
  constexpr std::string_view suffix = ".npy";
  std::vector<std::pair<std::string, Tensor>> arrays;
  const std::vector<ZipMember> members = zip_directory(bytes);
  require_room_for(members, bytes.size());
  for (const ZipMember& member : members) {
    if (!member.name.ends_with(suffix)) continue;
    arrays.emplace_back(member.name.substr(0, member.name.size() - suffix.size()),
                        in_context([&] { return quote(member.name); },
                                   [&] { return read_npy(member_content(bytes, member)); }));
  }
  require(!arrays.empty(), "this zip archive holds no NumPy array; if it is a spreadsheet, save it as CSV");
  return arrays;
}

}  // namespace rq
