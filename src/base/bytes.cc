#include "base/bytes.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "base/error.h"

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

// calloc leaves the pages of a large block untouched until they are used; an aligned new would not.
Buffer::Buffer(size_t size) : block_(std::calloc(size + alignment, 1)), size_(size) {
  require(block_ != nullptr, "out of memory: could not allocate {} bytes", size);
  void* start = block_.get();
  size_t room = size + alignment;
  data_ = static_cast<std::byte*>(std::align(alignment, size, start, room));
}

void Buffer::Free::operator()(void* block) const { std::free(block); }

Bytes Buffer::freeze() && { return {{data_, size_}, std::shared_ptr<const void>(std::move(block_))}; }

}  // namespace rq
