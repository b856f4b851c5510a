#include "base/bytes.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/memory.h"

namespace rq {

Bytes Bytes::copy_of(const void* data, size_t size) {
  Buffer copy(size);
  if (size != 0) std::memcpy(copy.data(), data, size);
  return std::move(copy).freeze();
}

Bytes Bytes::slice(uint64_t offset, uint64_t length) const {
  require(offset <= size() && length <= size() - offset,
          "expected {} bytes at offset {}, found only {} in all", length, offset, size());
  Bytes part = *this;
  part.bytes_ = bytes_.subspan(offset, length);
  return part;
}

Bytes Bytes::mapped(std::span<const std::byte> bytes, std::shared_ptr<const void> owner) {
  Bytes result(bytes, std::move(owner));
  result.is_mapped_ = true;
  return result;
}

void Bytes::release_pages() const {
  // The system call costs more than a few pages are worth.
  constexpr size_t fewest_bytes = 128 << 10;
  if (!is_mapped_ || size() < fewest_bytes) return;
  const size_t into_page = reinterpret_cast<uintptr_t>(data()) % static_cast<size_t>(getpagesize());
  madvise(const_cast<std::byte*>(data() - into_page), size() + into_page, MADV_DONTNEED);
}

Bytes Bytes::slice_at(const void* start, uint64_t length) const {
  if (length == 0) return {};
  return slice(reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(data()), length);
}

struct Buffer::Header {
  MemoryClaim claim;
};

// calloc leaves the pages of a large block untouched until they are used; an aligned new would not.
Buffer::Buffer(size_t size) : size_(size) {
  MemoryClaim claim(static_cast<int64_t>(std::min<size_t>(size, INT64_MAX)), "a block of memory");
  size_t room = size + alignment;
  void* block = std::calloc(sizeof(Header) + room, 1);
  require(block != nullptr, "out of memory: could not allocate {} bytes", size);
  block_.reset(new (block) Header{std::move(claim)});
  void* start = block_.get() + 1;
  data_ = static_cast<std::byte*>(std::align(alignment, size, start, room));
}

void Buffer::Free::operator()(Header* header) const {
  header->~Header();
  std::free(header);
}

Bytes Buffer::freeze() && { return {{data_, size_}, std::shared_ptr<const void>(std::move(block_))}; }

}  // namespace rq
