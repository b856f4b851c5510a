#include "runtime/kv_cache.h"

#include <algorithm>
#include <cstring>

#include "ops/tensor/cached_rows.h"

namespace rq {
namespace {

bool is_started(const CacheEntry& entry) { return entry.past.dtype != DType::unknown; }

/// Moves the first `count` rows of each line together.
void keep_first_rows(std::byte* data, const Input& tensor, int axis, int64_t count) {
  const int64_t row_bytes =
      tensor.extents.slice(axis + 1, tensor.extents.size()).product() * bytes_of(tensor.dtype);
  for (int64_t line = 1; line < tensor.extents.slice(0, axis).product(); ++line)
    std::memmove(data + line * count * row_bytes, data + line * tensor.extents[axis] * row_bytes,
                 count * row_bytes);
}

/// Whether the rows of `past` are still the first. All lines behave alike, so one is compared.
bool starts_with(const Input& present, const Input& past, int axis) {
  const auto line_bytes = [&](const Input& tensor) {
    return tensor.extents.slice(axis, tensor.extents.size()).product() * bytes_of(tensor.dtype);
  };
  return past.byte_count() == 0 || (present.byte_count() > 0 && line_bytes(present) >= line_bytes(past) &&
                                    std::memcmp(present.data, past.data, line_bytes(past)) == 0);
}

}  // namespace

KvCache::KvCache(const CacheLayout& layout, CacheStore& store)
    : layout_(layout),
      inputs_(layout.input_count),
      other_results_(layout.other_outputs.size()),
      outputs_(layout.output_count),
      lengths_(layout.tensors.size()) {
  // Two signatures share a tensor only if they lay it out alike.
  for (const CachedTensor& tensor : layout.tensors) {
    entries_.push_back(&store[rq::format("{} {}{} {} {}", tensor.name, tensor.dtype, tensor.empty,
                                         tensor.is_in_place, tensor.appended ? tensor.appended->axis : 0)]);
  }
}

Extents KvCache::room_extents(const CachedTensor& tensor, Extents extents) const {
  if (tensor.appended) extents[tensor.appended->axis] = layout_.capacity;
  return extents;
}

// A lender of the wrong rank is left for the check of the inputs to report.
Input KvCache::empty_past(const CachedTensor& tensor, CacheEntry& entry) {
  Input past{tensor.dtype, tensor.empty};
  for (const auto& [axis, input, input_axis] : tensor.borrowed) {
    if (input_axis < inputs_[input].extents.size()) past.extents[axis] = inputs_[input].extents[input_axis];
  }
  const int64_t bytes = validated({past.dtype, room_extents(tensor, past.extents)}).byte_count();
  if (tensor.is_in_place) {
    // Rows are appended before they are read, so an earlier room needs no clearing.
    if (!tensor.appended || std::ssize(entry.room) != bytes) {
      entry.room = {};
      entry.room = Buffer(bytes, Buffer::Pages::small);
    }
    past.data = entry.room.data();
  } else {
    std::byte* const zeros = entry.current.fitted_to(bytes);
    std::fill_n(zeros, bytes, std::byte{0});
    past.data = zeros;
  }
  return past;
}

std::span<const Input> KvCache::graph_inputs(std::span<const Input> others) {
  if (entries_.empty()) return others;
  for (size_t i = 0; i < others.size(); ++i) inputs_[layout_.other_inputs[i]] = others[i];
  for (size_t i = 0; i < entries_.size(); ++i) {
    const CachedTensor& tensor = layout_.tensors[i];
    const Input past = is_started(*entries_[i]) ? entries_[i]->past : empty_past(tensor, *entries_[i]);
    inputs_[tensor.input] = past;
    if (tensor.appended)
      inputs_[tensor.appended->room_input] = {past.dtype, room_extents(tensor, past.extents), past.data};
  }
  return inputs_;
}

std::span<const Type> KvCache::other_results(std::span<const Type> results) {
  if (entries_.empty()) return results;
  results_ = results;
  for (const CachedTensor& tensor : layout_.tensors) {
    const Input& past = inputs_[tensor.input];
    const Type& present = results[tensor.output];
    if (present.dtype != past.dtype || present.shape.rank() != past.extents.size())
      fail("expected an output for the cache of {} that is like {}{}, found {}", quote(tensor.name),
           past.dtype, past.extents, present);
    if (const std::optional<int> axis = tensor.token_axis; axis && !tensor.appended)
      ops::require_cache_room(past.extents[*axis], present.shape[*axis].extent() - past.extents[*axis],
                              layout_.capacity);
  }
  for (size_t i = 0; i < other_results_.size(); ++i) other_results_[i] = results[layout_.other_outputs[i]];
  return other_results_;
}

std::span<void* const> KvCache::graph_outputs(std::span<void* const> others) {
  if (entries_.empty()) return others;
  for (size_t i = 0; i < others.size(); ++i) outputs_[layout_.other_outputs[i]] = others[i];
  for (size_t i = 0; i < entries_.size(); ++i) {
    const CachedTensor& tensor = layout_.tensors[i];
    outputs_[tensor.output] = tensor.is_in_place
                                  ? entries_[i]->room.data()
                                  : entries_[i]->next.fitted_to(results_[tensor.output].byte_count());
    if (tensor.appended) outputs_[tensor.appended->length_output] = &lengths_[i];
  }
  return outputs_;
}

void KvCache::advance() {
  for (size_t i = 0; i < entries_.size(); ++i) {
    const CachedTensor& tensor = layout_.tensors[i];
    const Type& present = results_[tensor.output];
    CacheEntry& entry = *entries_[i];
    entry.past = inputs_[tensor.input];
    if (tensor.appended) entry.past.extents[tensor.appended->axis] = lengths_[i];
    if (tensor.is_in_place || (tensor.is_for_encoder && present.shape.is_empty())) continue;
    entry.past = {present.dtype, present.extents(), outputs_[tensor.output]};
    if (tensor.token_axis && !starts_with(entry.past, inputs_[tensor.input], *tensor.token_axis))
      entry.has_moved_rows = true;
    std::swap(entry.current, entry.next);
  }
}

int64_t KvCache::tokens() const {
  int64_t most = 0;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (const std::optional<int> axis = layout_.tensors[i].token_axis; axis && is_started(*entries_[i]))
      most = std::max(most, entries_[i]->past.extents[*axis]);
  }
  return most;
}

void KvCache::rewind(int64_t tokens) {
  require(!entries_.empty(), "the model was loaded without a cache");
  const int64_t held = this->tokens();
  require(tokens >= 0 && tokens <= held, "expected from 0 to the {} tokens in the cache, found {}", held,
          tokens);
  if (tokens == 0) return reset();
  if (tokens == held) return;
  for (size_t i = 0; i < entries_.size(); ++i) {
    const CachedTensor& tensor = layout_.tensors[i];
    const std::optional<int> axis = tensor.token_axis;
    require(tensor.is_for_encoder ||
                (axis && entries_[i]->past.extents[*axis] == held && !entries_[i]->has_moved_rows),
            "{} does not keep each of the {} tokens apart, so the cache can only be reset",
            quote(tensor.name), held);
  }
  for (size_t i = 0; i < entries_.size(); ++i) {
    const CachedTensor& tensor = layout_.tensors[i];
    if (!tensor.token_axis) continue;
    Input& past = entries_[i]->past;
    if (!tensor.appended) keep_first_rows(entries_[i]->current.at_least(0), past, *tensor.token_axis, tokens);
    past.extents[*tensor.token_axis] = tokens;
  }
}

void KvCache::reset() {
  for (CacheEntry* entry : entries_) {
    entry->past = {};
    entry->has_moved_rows = false;
  }
}

}  // namespace rq
