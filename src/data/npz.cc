#include "data/npz.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <new>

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

/// How much is held at a time where a member is only passed through.
constexpr uint64_t piece_bytes = 64 << 10;

/// A deflated member, as a `ReadBytes`. To go back it has to start again.
class Inflater {
 public:
  explicit Inflater(const Bytes& deflated)
      : read_deflated_(reader_of(deflated)), deflated_size_(deflated.size()) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  Bytes read(uint64_t offset, uint64_t length) {
    if (offset < stream_.total_out) {
      inflateReset(&stream_);
      stream_.avail_in = 0;
    }
    while (stream_.total_out < offset) next(std::min<uint64_t>(offset - stream_.total_out, piece_bytes));
    return next(length);
  }

 private:
  Bytes next(uint64_t length) {
    stream_.avail_out = narrow<uInt>(length);
    Buffer content(length);
    stream_.next_out = content.as<Bytef>();
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        // The piece is a view of the archive, which the reader keeps alive.
        const Bytes piece = read_deflated_(
            stream_.total_in, std::min<uint64_t>(deflated_size_ - stream_.total_in, piece_bytes));
        stream_.next_in = reinterpret_cast<const Bytef*>(piece.data());
        stream_.avail_in = static_cast<uInt>(piece.size());
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      require(status == Z_OK || (status == Z_STREAM_END && stream_.avail_out == 0),
              "its compressed data is damaged");
    }
    return std::move(content).freeze();
  }

  ReadBytes read_deflated_;
  uint64_t deflated_size_;
  z_stream stream_{};
};

ReadBytes member_reader(const Bytes& zip, const ZipMember& member) {
  require((member.flags & 1) == 0, "it is encrypted");
  require(member.method == 0 || member.method == Z_DEFLATED,
          "expected it stored or deflated, found compression method {}", member.method);
  const Bytes header = zip.slice(member.header_offset, 30);
  const uint64_t start = member.header_offset + header.size() + little_endian_at<uint16_t>(header, 26) +
                         little_endian_at<uint16_t>(header, 28);
  const Bytes stored = zip.slice(start, member.stored_size);
  if (member.method != Z_DEFLATED) return reader_of(stored);
  constexpr uint64_t best_ratio = 1032;  // of the deflate format
  require(member.size / best_ratio <= stored.size(), "{} deflated bytes cannot hold the {} declared",
          stored.size(), member.size);
  // A header has at most 64 KiB unless it describes records.
  limits::check(Limit::tensor_bytes, narrow<int64_t>(member.size) - (64 << 10), "the array");
  // An inflater is larger than a small member.
  if (member.size <= piece_bytes) return reader_of(Inflater(stored).read(0, member.size));
  return [inflater = std::make_shared<Inflater>(stored)](uint64_t offset, uint64_t length) {
    return inflater->read(offset, length);
  };
}

ArraySource read_member(const Bytes& zip, const ZipMember& member) {
  const ReadBytes read = member_reader(zip, member);
  uLong checksum = 0;
  for (uint64_t at = 0; at < member.size; at += piece_bytes) {
    const Bytes piece = read(at, std::min(member.size - at, piece_bytes));
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
  }
  require(checksum == member.checksum, "it is damaged: its checksum does not match");
  return read_npy(read, member.size);
}

}  // namespace

bool is_zip(const Bytes& bytes) {
  return bytes.text().starts_with("PK\3\4") || bytes.text().starts_with("PK\5\6");
}

std::vector<std::pair<std::string, ArraySource>> read_npz(const Bytes& bytes) {
  constexpr std::string_view suffix = ".npy";
  std::vector<std::pair<std::string, ArraySource>> arrays;
  const std::vector<ZipMember> members = zip_directory(bytes);
  require_room_for(members, bytes.size());
  for (const ZipMember& member : members) {
    if (!member.name.ends_with(suffix)) continue;
    arrays.emplace_back(
        member.name.substr(0, member.name.size() - suffix.size()),
        in_context([&] { return quote(member.name); }, [&] { return read_member(bytes, member); }));
  }
  require(!arrays.empty(), "this zip archive holds no NumPy array; if it is a spreadsheet, save it as CSV");
  return arrays;
}

}  // namespace rq
