#include "plan/arena.h"

#include <algorithm>
#include <numeric>

#include "base/checked.h"
#include "base/integers.h"

namespace rq {
namespace {

template <class Key>
std::vector<size_t> indices_by(size_t count, const Key& key) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](size_t a, size_t b) { return std::pair(key(a), a) < std::pair(key(b), b); });
  return order;
}

struct Conflicts {
  std::vector<std::vector<size_t>> of;
  /// Blocks that begin while very many others are live. Each gets space of its own, which keeps planning
  /// linear on a wide graph.
  std::vector<bool> unshared;
};

Conflicts find_conflicts(std::span<const Block> blocks) {
  constexpr size_t most_live = 256;
  Conflicts conflicts{std::vector<std::vector<size_t>>(blocks.size()), std::vector<bool>(blocks.size())};
  std::vector<size_t> live;
  for (const size_t block : indices_by(blocks.size(), [&](size_t i) { return blocks[i].first; })) {
    std::erase_if(live, [&](size_t other) { return blocks[other].last < blocks[block].first; });
    if (live.size() == most_live) {
      conflicts.unshared[block] = true;
      continue;
    }
    conflicts.of[block] = live;
    for (const size_t other : live) conflicts.of[other].push_back(block);
    live.push_back(block);
  }
  return conflicts;
}

}  // namespace

// Largest first, each at the lowest offset that is free throughout its life.
ArenaLayout plan_arena(std::span<const Block> blocks, int64_t alignment) {
  constexpr int64_t unplaced = -1;
  const Conflicts conflicts = find_conflicts(blocks);
  const auto size = [&](size_t i) { return round_up(blocks[i].bytes, alignment); };
  ArenaLayout layout{std::vector(blocks.size(), unplaced)};
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const size_t block :
       indices_by(blocks.size(), [&](size_t i) { return conflicts.unshared[i] ? 1 : -size(i); })) {
    taken.clear();
    for (const size_t other : conflicts.of[block]) {
      if (layout.offsets[other] != unplaced)
        taken.emplace_back(layout.offsets[other], layout.offsets[other] + size(other));
    }
    std::sort(taken.begin(), taken.end());
    int64_t offset = conflicts.unshared[block] ? layout.bytes : 0;
    for (const auto& [begin, end] : taken) {
      if (offset + size(block) <= begin) break;
      offset = std::max(offset, end);
    }
    layout.offsets[block] = offset;
    layout.bytes = std::max(layout.bytes, checked_add(offset, size(block)));
  }
  return layout;
}

}  // namespace rq
