#include "backends/cpu/packing/word_groups.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace rq::cpu {
namespace {

using SixteenBytes [[gnu::vector_size(16)]] = uint8_t;

SixteenBytes sixteen_at(const void* from) {
  SixteenBytes bytes;
  std::memcpy(&bytes, from, sizeof bytes);
  return bytes;
}

bool any_bit(SixteenBytes bytes) {
  const auto halves = std::bit_cast<std::array<uint64_t, 2>>(bytes);
  return (halves[0] | halves[1]) != 0;
}

}  // namespace

kernels::Panel WordGrouper::order(std::span<const int8_t> rows, std::span<const uint8_t> totals,
                                  int64_t row_bytes, std::vector<int32_t>& words) {
  const bool grouped = !totals.empty() && row_bytes == grouped_row_bytes;
  for (std::vector<Group>* groups : {&singles_, &twos_, &fours_}) groups->clear();
  for (int32_t word = 0; word * row_bytes < std::ssize(rows); ++word) {
    SixteenBytes any{};
    for (int64_t at = 0; at < row_bytes; at += 16) any |= sixteen_at(&rows[word * row_bytes + at]);
    if (!any_bit(any)) continue;
    Group& group = singles_.emplace_back();
    group.words[0] = word;
    if (grouped) std::memcpy(group.totals.data(), &totals[word * row_bytes], grouped_row_bytes);
  }
  if (grouped) {
    match(singles_, 1, 32, twos_);
    match(twos_, 2, 12, fours_);
  }

  const size_t start = words.size();
  const auto append = [&](const std::vector<Group>& groups, int size) {
    for (const Group& group : groups) {
      for (int i = 0; i < size; ++i) words.push_back(group.words[i]);
    }
    return static_cast<int32_t>(words.size() - start);
  };
  return {.fours_end = append(fours_, 4), .twos_end = append(twos_, 2), .singles_end = append(singles_, 1)};
}

void WordGrouper::match(std::vector<Group>& from, int size, ptrdiff_t tries, std::vector<Group>& to) {
  auto kept = from.begin();
  for (auto group = from.begin(); group != from.end(); ++group) {
    const SixteenBytes low_room = uint8_t{kernels::sum_budget} - sixteen_at(group->totals.data());
    const SixteenBytes high_room = uint8_t{kernels::sum_budget} - sixteen_at(&group->totals[16]);
    // Where few groups find a partner, searching on costs more at load time than it gains.
    const bool hopeless = kept - from.begin() > 6 + 2 * (group - kept);
    const auto last = group + std::min(from.end() - group, 1 + (hopeless ? 1 : tries));
    const auto partner = std::find_if(group + 1, last, [&](const Group& other) {
      const SixteenBytes low = sixteen_at(other.totals.data());
      const SixteenBytes high = sixteen_at(&other.totals[16]);
      return !any_bit(((low > low_room ? low : low_room) ^ low_room) |
                      ((high > high_room ? high : high_room) ^ high_room));
    });
    if (partner == last) {
      *kept++ = *group;
      continue;
    }
    Group& joined = to.emplace_back(*group);
    for (const size_t at : {0, 16}) {
      const SixteenBytes totals = sixteen_at(&joined.totals[at]) + sixteen_at(&partner->totals[at]);
      std::memcpy(&joined.totals[at], &totals, sizeof totals);
    }
    for (int i = 0; i < size; ++i) joined.words[size + i] = partner->words[i];
    *partner = *++group;  // the next group takes the partner's place
  }
  from.erase(kept, from.end());
}

}  // namespace rq::cpu
