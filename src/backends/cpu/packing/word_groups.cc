#include "backends/cpu/packing/word_groups.h"

#include <array>
#include <bit>
#include <cstring>

namespace rq::cpu {
namespace {

using SixteenBytes [[gnu::vector_size(16)]] = uint8_t;
using EightSums [[gnu::vector_size(16)]] = int16_t;

template <class Vector>
bool any_bit(Vector vector) {
  const auto halves = std::bit_cast<std::array<uint64_t, 2>>(vector);
  return (halves[0] | halves[1]) != 0;
}

}  // namespace

kernels::Panel WordGrouper::order(std::span<const int8_t> rows, int64_t row_bytes, bool grouped,
                                  std::vector<int32_t>& words) {
  parts_ = row_bytes / sizeof(Totals);
  totals_.resize(rows.size() / sizeof(Totals));
  singles_.clear();
  twos_.clear();
  for (size_t word = 0, part = 0; part < totals_.size(); ++word) {
    EightSums any{};
    for (const size_t end = part + parts_; part < end; ++part) {
      EightSums pairs;
      std::memcpy(&pairs, &rows[part * sizeof pairs], sizeof pairs);
      const EightSums first = ((pairs & 0xff) ^ 0x80) - 0x80;
      const EightSums second = pairs >> 8;
      const EightSums positive = (first > 0 ? first : 0) + (second > 0 ? second : 0);
      const auto negative = std::bit_cast<SixteenBytes>(positive - first - second);
      totals_[part] =
          std::bit_cast<Totals>(__builtin_shufflevector(std::bit_cast<SixteenBytes>(positive), negative, 0, 2,
                                                        4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30));
      any |= pairs;
    }
    if (any_bit(any)) singles_.push_back(static_cast<int32_t>(word));
  }

  const size_t start = words.size();
  if (grouped) {
    match(singles_, 1, 32, twos_);
    match(twos_, 2, 12, words);
  }
  const auto append = [&](const std::vector<int32_t>& more) {
    words.insert(words.end(), more.begin(), more.end());
    return static_cast<int32_t>(words.size() - start);
  };
  return {.fours_end = append({}), .twos_end = append(twos_), .singles_end = append(singles_)};
}

void WordGrouper::match(std::vector<int32_t>& from, size_t size, size_t tries, std::vector<int32_t>& to) {
  const auto totals = [&](size_t at, size_t part) {
    return std::bit_cast<SixteenBytes>(totals_[from[at] * parts_ + part]);
  };
  const auto fit = [&](size_t a, size_t b) {
    for (size_t part = 0; part < parts_; ++part) {
      if (any_bit(totals(b, part) > uint8_t{sum_budget} - totals(a, part))) return false;
    }
    return true;
  };
  size_t kept = 0;
  for (size_t at = 0; at < from.size();) {
    // Where few groups find a partner, searching on costs more at load time than it gains.
    const bool hopeless = kept > 6 * size + 2 * (at - kept);
    const size_t last = std::min(from.size(), at + (1 + (hopeless ? 1 : tries)) * size);
    size_t partner = at + size;
    while (partner < last && !fit(at, partner)) partner += size;
    if (partner == last) {
      for (size_t i = 0; i < size; ++i) from[kept++] = from[at++];
      continue;
    }
    for (size_t part = 0; part < parts_; ++part)
      totals_[from[at] * parts_ + part] = std::bit_cast<Totals>(totals(at, part) + totals(partner, part));
    for (size_t i = 0; i < size; ++i) std::swap(from[at + size + i], from[partner + i]);
    for (size_t i = 0; i < 2 * size; ++i) to.push_back(from[at++]);
  }
  from.resize(kept);
}

}  // namespace rq::cpu
