#include "base/bytes.h"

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
  return {bytes_.subspan(offset, length), owner_};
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
