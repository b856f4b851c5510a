// The process's account of memory, which `Limit::memory` bounds.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

namespace rq {

/// A `Buffer` of three quarters of this or more starts on such a page, where the system has them.
inline constexpr int64_t huge_page_bytes = 2 << 20;

/// Counts as memory in use while it lives. Every `Buffer` has one. So should any other block whose size a
/// small file can choose, such as a vector with an entry for each element of a tensor.
class MemoryClaim {
 public:
  MemoryClaim() = default;
  /// Fails, naming `subject`, if the total would pass the limit.
  MemoryClaim(int64_t bytes, std::string_view subject);
  MemoryClaim(MemoryClaim&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  MemoryClaim& operator=(MemoryClaim&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MemoryClaim();

 private:
  int64_t bytes_ = 0;
};

/// Fails as a claim would. It refuses work ahead of time, or a block that will not live long.
void require_memory(int64_t bytes, std::string_view subject);

int64_t memory_in_use();

}  // namespace rq
