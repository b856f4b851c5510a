// Bounds that no real model reaches. A file past one is refused before any memory is requested for it.
#pragma once

#include <cstdint>

namespace rq::limits {

inline constexpr int rank = 10;
inline constexpr int64_t tensor_bytes = int64_t{4} << 30;
inline constexpr int64_t arena_bytes = int64_t{16} << 30;
inline constexpr int64_t nodes = 4'000'000;
inline constexpr int nesting = 32;
inline constexpr int stages = 1024;
inline constexpr int threads = 1024;

}  // namespace rq::limits
