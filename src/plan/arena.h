// Placing blocks in one arena, knowing only their sizes and lifetimes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rq {

struct Block {
  int64_t bytes = 0;
  /// The first and the last step during which it is live.
  int64_t first = 0;
  int64_t last = 0;
};

struct ArenaLayout {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

/// Blocks that are live at the same step never overlap. Every offset is a multiple of `alignment`.
ArenaLayout plan_arena(std::span<const Block> blocks, int64_t alignment);

}  // namespace rq
