// Rewriting a decoder so that its keys and values can stay where they are from one run to the next.
//
// An exporter writes `present = concat(past, added)`, which copies the whole past for every token. That
// becomes
//
//   filled = update_cache(room, added, the length of past)
//   present = cached_rows(filled, past, added)
//
// `room` is a new input with the cache's capacity, and `filled` takes the place of the output. When both have
// one address, only the added rows are written. `past` stays an input, but only its shape is read.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace rq {

struct AppendedCache {
  int axis;
  /// The index of the new input, and of a new output: the present's extent on `axis`, as i64 [1].
  size_t room_input;
  size_t length_output;
};

/// For one of the graph's inputs and the output that is fed back to it. Empty, with no change, unless the
/// output is that input with rows appended, and nothing else reads the input's values. The caller sorts the
/// graph.
std::optional<AppendedCache> append_in_place(Graph& graph, size_t input, size_t output, int64_t capacity);

/// The open axis of the input along which the output is put together from parts, whether or not in place.
std::optional<int> growing_axis(const Graph& graph, size_t input, size_t output);

/// Whether the output is the input with some rows overwritten, and nothing else reads the input's values.
bool is_scattered_into(const Graph& graph, size_t input, size_t output);

}  // namespace rq
