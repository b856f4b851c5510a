// Which of a model's inputs and outputs a context keeps as a cache, and how.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "passes/decoder/cache_in_place.h"
#include "runtime/options.h"
#include "runtime/port_info.h"

namespace rq {

struct CachedTensor {
  /// The same in each signature that has it.
  std::string name;
  /// Indices into the graph's inputs and outputs.
  size_t input;
  size_t output;

  /// The extents of an empty cache. An axis in `borrowed`, such as the batch, takes that of another input.
  DType dtype = DType::unknown;
  Extents empty{};
  struct Borrowed {
    int axis;
    size_t input;
    int input_axis;
  };
  std::vector<Borrowed> borrowed{};

  /// The axis that has a position for each token, if one has.
  std::optional<int> token_axis{};
  /// It holds an encoder's keys or values, which no token changes. An empty output then leaves it as it is.
  bool is_for_encoder = false;
  std::optional<AppendedCache> appended{};
  /// The input and the output share their memory. Otherwise a run reads one copy and writes another.
  bool is_in_place = false;
};

struct CacheLayout {
  std::vector<CachedTensor> tensors{};
  int64_t capacity = 0;
  /// The graph's ports that are not the cache's, in order.
  std::vector<size_t> other_inputs{};
  std::vector<size_t> other_outputs{};
  /// Of the graph.
  size_t input_count = 0;
  size_t output_count = 0;
};

/// Judges by the name alone.
bool is_cache_output(std::string_view name, const CacheOptions& options);

/// Rewrites the graph so that what can grow in place does. The two lists describe its first ports, and lose
/// the cache's.
CacheLayout lay_out_cache(Graph& graph, const CacheOptions& options, std::vector<PortInfo>& inputs,
                          std::vector<PortInfo>& outputs);

}  // namespace rq
