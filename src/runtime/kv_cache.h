// The keys and values that a context keeps for a decoder.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/cache_layout.h"
#include "runtime/growing_buffer.h"
#include "runtime/input.h"

namespace rq {

struct CacheEntry {
  /// The past. It has no type before the first run, or after a reset.
  Input past{};
  /// For a tensor that is updated in place.
  Buffer room{};
  /// For any other. `past` lies in the first, and a run writes the second.
  GrowingBuffer current{};
  GrowingBuffer next{};
  /// A run has dropped or moved rows, as a sliding window does.
  bool has_moved_rows = false;
};

/// The caches of all the signatures that run together, by name.
using CacheStore = std::map<std::string, CacheEntry>;

/// Stands between a caller's ports and a graph's. A run writes only where no cached token lies, so one that
/// fails changes nothing, unless the inputs place new tokens over cached ones. With an empty layout, it
/// passes everything through.
class KvCache {
 public:
  /// Both must outlive it.
  KvCache(const CacheLayout& layout, CacheStore& store);

  /// These three are called in this order. Each result lasts until the next call of the same function.
  std::span<const Input> graph_inputs(std::span<const Input> others);
  std::span<const Type> other_results(std::span<const Type> results);
  std::span<void* const> graph_outputs(std::span<void* const> others);
  /// Makes what the run wrote the past.
  void advance();

  int64_t tokens() const;
  /// Forgets all but the first so many.
  void rewind(int64_t tokens);
  void reset();

 private:
  Input empty_past(const CachedTensor& tensor, CacheEntry& entry);
  Extents room_extents(const CachedTensor& tensor, Extents extents) const;

  const CacheLayout& layout_;
  std::vector<CacheEntry*> entries_;
  std::vector<Input> inputs_;
  std::span<const Type> results_;
  std::vector<Type> other_results_;
  std::vector<void*> outputs_;
  std::vector<int64_t> lengths_;
};

}  // namespace rq
