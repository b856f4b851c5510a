// An array that is read a piece at a time, so that a file of many samples takes the memory of a few.
#pragma once

#include <functional>

#include "ir/tensor.h"

namespace rq {

/// Gives `length` bytes from `offset` on. It is quick, and keeps little, if the offsets go up.
using ReadBytes = std::function<Bytes(uint64_t offset, uint64_t length)>;

struct ArraySource {
  Type type;
  ReadBytes read;
};

/// If the bytes are mapped, it gives back the pages that it has left behind.
inline ReadBytes reader_of(Bytes bytes) {
  return [bytes = std::move(bytes)](uint64_t offset, uint64_t length) {
    constexpr uint64_t kept_bytes = 256 << 10;
    Bytes piece = bytes.slice(offset, length);
    if (offset / kept_bytes != (offset + length) / kept_bytes) bytes.slice(0, offset).release_pages();
    return piece;
  };
}

inline ArraySource source_of(const Tensor& array) { return {array.type(), reader_of(array.bytes())}; }

}  // namespace rq
