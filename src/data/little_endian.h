#pragma once

#include <bit>
#include <cstring>

#include "base/bytes.h"

namespace rq {

static_assert(std::endian::native == std::endian::little);

/// Fails unless the number lies inside `bytes`.
template <class T>
T little_endian_at(const Bytes& bytes, uint64_t offset) {
  T value{};
  std::memcpy(&value, bytes.slice(offset, sizeof(T)).data(), sizeof(T));
  return value;
}

}  // namespace rq
