// The quick arena planner, which is greedy by size. It takes the largest block first, and gives each block
// the lowest offset that no block with an overlapping lifetime has taken.
//
// For example, let A have 100 bytes during steps 0-1, B 60 during steps 1-2, and C 80 during steps 2-3. A
// goes to offset 0. C is never live with A, so it goes to 0 too. B is live with both and goes to 100, which
// makes 160 bytes in place of 240. memory/plan.h has a slower planner that saves more.
#include "plan/arena.h"

#include <algorithm>
#include <utility>

#include "base/checked.h"
#include "base/integers.h"

namespace rq {
namespace {

template <class Key>
std::vector<size_t> indices_by(size_t count, const Key& key) {
  std::vector<std::pair<int64_t, size_t>> ranks(count);
  for (size_t i = 0; i < count; ++i) ranks[i] = {key(i), i};
  if (!std::ranges::is_sorted(ranks)) std::ranges::sort(ranks);
  std::vector<size_t> order(count);
  std::ranges::transform(ranks, order.begin(), &std::pair<int64_t, size_t>::second);
  return order;
}

std::pair<int64_t, size_t> placing_order(std::span<const Block> blocks, size_t i) {
  return {-blocks[i].bytes, i};
}

/// For each block, a linked list of those that are live at the same time and placed before it. The lists
/// share one vector, because every new shape plans an arena.
struct Conflicts {
  struct Link {
    size_t block;
    size_t next;
  };
  static constexpr size_t end = SIZE_MAX;

  void add(size_t block, size_t other) {
    links.push_back({other, std::exchange(first[block], links.size())});
  }

  std::vector<Link> links;
  std::vector<size_t> first;
  /// Where very many blocks are live, the smallest get space of their own, which keeps planning linear on a
  /// wide graph.
  std::vector<bool> unshared;
};

Conflicts find_conflicts(std::span<const Block> blocks) {
  constexpr size_t most_live = 256;
  Conflicts conflicts{{}, std::vector(blocks.size(), Conflicts::end), std::vector<bool>(blocks.size())};
  conflicts.links.reserve(4 * blocks.size());
  std::vector<size_t> live;
  for (const size_t block : indices_by(blocks.size(), [&](size_t i) { return blocks[i].first; })) {
    std::erase_if(live, [&](size_t other) { return blocks[other].last < blocks[block].first; });
    if (live.size() == most_live) {
      const auto smallest = std::ranges::min_element(live, {}, [&](size_t i) { return blocks[i].bytes; });
      // Among blocks of about one size, the smallest may be about to die, and evictions would then cascade.
      if (blocks[block].bytes / 2 <= blocks[*smallest].bytes) {
        conflicts.unshared[block] = true;
        continue;
      }
      conflicts.unshared[*smallest] = true;
      live.erase(smallest);
    }
    for (const size_t other : live) {
      const bool goes_first = placing_order(blocks, block) < placing_order(blocks, other);
      conflicts.add(goes_first ? other : block, goes_first ? block : other);
    }
    live.push_back(block);
  }
  return conflicts;
}

}  // namespace

ArenaLayout plan_arena(std::span<const Block> blocks, int64_t alignment) {
  const Conflicts conflicts = find_conflicts(blocks);
  const auto size = [&](size_t i) { return round_up(blocks[i].bytes, alignment); };
  ArenaLayout layout{std::vector<int64_t>(blocks.size())};
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const size_t block : indices_by(blocks.size(), [&](size_t i) {
         return conflicts.unshared[i] ? 1 : placing_order(blocks, i).first;
       })) {
    taken.clear();
    for (size_t link = conflicts.first[block]; link != Conflicts::end; link = conflicts.links[link].next) {
      const size_t other = conflicts.links[link].block;
      if (conflicts.unshared[block] || conflicts.unshared[other]) continue;
      taken.emplace_back(layout.offsets[other], layout.offsets[other] + size(other));
    }
    std::ranges::sort(taken);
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
