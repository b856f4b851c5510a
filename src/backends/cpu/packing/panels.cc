#include "backends/cpu/packing/panels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/integers.h"

namespace rq::cpu {
namespace {

/// What the positive weights of one 16-bit sum may total, and the negative ones.
constexpr int sum_budget = 128;
constexpr int window_words = kernels::repair_window / 4;

/// The part of a weight that was cut off.
struct Excess {
  int32_t position;  ///< Among the column's padded weights.
  int16_t column;
  int16_t amount;
};

/// Packs one panel at a time, reusing its buffers.
class PanelPacker {
 public:
  PanelPacker(const kernels::Kernels& kernels, Segments segments)
      : segments_(segments),
        columns_(kernels.panel_columns),
        words_(segments.words()),
        stride_(4 * round_up(words_, 4)),
        bounded_(!kernels.has_dot_product),
        weights_(columns_ * stride_),
        unpadded_(segments.count * segments.length),
        overflows_(columns_ * stride_ / 4),
        any_overflow_(stride_ / 4) {}

  /// Appends the panel's bytes and its repairs' words. The pointers in the result are not set.
  kernels::Panel pack(int64_t first, int64_t count, PackedPanels::ReadColumn read, std::vector<int8_t>& bytes,
                      std::vector<int32_t>& repair_words) {
    read_columns(first, count, read);
    kernels::Panel panel = bounded_ ? choose_grouping() : kernels::Panel();
    cut_to_fit(panel);
    write_words(bytes);
    panel.repairs = write_repairs(bytes, repair_words);
    return panel;
  }

 private:
  int16_t* column(int64_t index) { return weights_.data() + index * stride_; }

  void read_columns(int64_t first, int64_t count, PackedPanels::ReadColumn read) {
    std::fill(column(count), column(columns_), 0);
    const bool is_dense = segments_.count == 1 || segments_.length % 4 == 0;
    for (int64_t c = 0; c < count; ++c) {
      read(first + c, {is_dense ? column(c) : unpadded_.data(), unpadded_.size()});
      for (int64_t s = 0; !is_dense && s < segments_.count; ++s) {
        std::copy_n(&unpadded_[s * segments_.length], segments_.length,
                    column(c) + 4 * s * segments_.words_each());
      }
      find_overflows(c);
    }
    std::fill(overflows_.begin() + count * stride_ / 4, overflows_.end(), 0);
  }

  /// For each word, bit g is set if summing g words at once would break the bound there. (g is 1, 2 or 4.)
  void find_overflows(int64_t c) {
    using Eight [[gnu::vector_size(16)]] = int16_t;
    using Four [[gnu::vector_size(16)]] = int32_t;
    for (int64_t word = 0; word < words_; word += 4) {
      Eight low;
      Eight high;
      std::memcpy(&low, column(c) + 4 * word, sizeof low);
      std::memcpy(&high, column(c) + 4 * word + 8, sizeof high);
      const Eight even = __builtin_shufflevector(low, high, 0, 2, 4, 6, 8, 10, 12, 14);
      const Eight odd = __builtin_shufflevector(low, high, 1, 3, 5, 7, 9, 11, 13, 15);
      const Eight outside_int8 = (even > 127) | (odd > 127) | (even < -128) | (odd < -128);
      Eight flags = outside_int8 & 1;
      if (bounded_) {
        Eight positive = (even > 0 ? even : 0) + (odd > 0 ? odd : 0);
        Eight negative = positive - even - odd;
        positive += outside_int8 & (sum_budget + 1);
        const auto over = [&] { return (positive > negative ? positive : negative) > sum_budget; };
        flags |= over() & 1;
        for (Eight* sum : {&positive, &negative})
          *sum += __builtin_shufflevector(*sum, *sum, 2, 3, 0, 1, 6, 7, 4, 5);
        flags |= over() & 2;
        for (Eight* sum : {&positive, &negative})
          *sum += __builtin_shufflevector(*sum, *sum, 4, 5, 6, 7, 0, 1, 2, 3);
        flags |= over() & 4;
      }
      const auto pairs = reinterpret_cast<Four>(flags);
      const Four by_word = pairs | pairs >> 16;
      for (int i = 0; i < 4; ++i) overflows_[c * stride_ / 4 + word + i] = static_cast<uint8_t>(by_word[i]);
    }
  }

  /// Counts instructions. A word costs 2, each widening 1 more than the addition that it replaces, and a
  /// repair 4. One repair mends about two broken sums in each column, anywhere in its window.
  kernels::Panel choose_grouping() {
    const auto cost = [&](int group) {
      int64_t repairs = 0;
      for (int64_t word = 0; word < words_; ++word) {
        if ((any_overflow_[word] & group) == 0) continue;
        ++repairs;
        word = std::min(word + window_words, round_up(word + 1, segments_.words_each())) - 1;
      }
      const int64_t broken = std::count_if(overflows_.begin(), overflows_.end(),
                                           [&](uint8_t flags) { return (flags & group) != 0; }) /
                             group;
      return words_ / group + words_ % group + 4 * repairs + 2 * broken * group / columns_;
    };
    std::fill(any_overflow_.begin(), any_overflow_.end(), 0);
    for (int64_t c = 0; c < columns_; ++c) {
      for (int64_t word = 0; word < words_; ++word) any_overflow_[word] |= overflows_[c * stride_ / 4 + word];
    }
    const std::array costs = {cost(1), cost(2), cost(4)};
    const auto best = std::min_element(costs.begin(), costs.end()) - costs.begin();
    return {.fours_end = static_cast<int32_t>(best == 2 ? words_ / 4 * 4 : 0),
            .twos_end = static_cast<int32_t>(best >= 1 ? words_ / 2 * 2 : 0)};
  }

  void cut_to_fit(const kernels::Panel& panel) {
    excesses_.clear();
    for (int64_t word = 0, group = 0; word < words_; word += group) {
      group = word < panel.fours_end ? 4 : (word < panel.twos_end ? 2 : 1);
      if (bounded_ && (any_overflow_[word] & group) == 0) continue;
      const size_t before = excesses_.size();
      for (int64_t c = 0; c < columns_; ++c) {
        if ((overflows_[c * stride_ / 4 + word] & group) == 0) continue;
        cut_sum(c, 4 * word, group);
        cut_sum(c, 4 * word + 2, group);
      }
      std::sort(excesses_.begin() + static_cast<ptrdiff_t>(before), excesses_.end(),
                [](const Excess& a, const Excess& b) { return a.position < b.position; });
    }
  }

  /// One 16-bit sum takes two adjacent weights from each of `group` words. The largest gives way first.
  void cut_sum(int64_t c, int64_t start, int64_t group) {
    int16_t* weights = column(c);
    for (const int sign : {1, -1}) {
      for (;;) {
        int total = 0;
        int64_t largest = start;
        for (int64_t i = 0; i < 2 * group; ++i) {
          const int64_t at = start + i / 2 * 4 + i % 2;
          total += std::max(sign * weights[at], 0);
          if (sign * weights[at] > sign * weights[largest]) largest = at;
        }
        const int magnitude = sign * weights[largest];
        const int over = std::max(bounded_ ? total - sum_budget : 0, magnitude - (sign > 0 ? 127 : 128));
        if (over <= 0) break;
        const auto amount = static_cast<int16_t>(sign * std::min({over, magnitude, 127}));
        weights[largest] = static_cast<int16_t>(weights[largest] - amount);
        excesses_.push_back({static_cast<int32_t>(largest), static_cast<int16_t>(c), amount});
      }
    }
  }

  void write_words(std::vector<int8_t>& bytes) {
    using Wide [[gnu::vector_size(32)]] = int16_t;
    using Narrow [[gnu::vector_size(16)]] = int8_t;
    const size_t start = bytes.size();
    bytes.resize(start + columns_ * stride_);
    for (int64_t c = 0; c < columns_; ++c) {
      for (int64_t word = 0; word < words_; word += 4) {
        Wide wide;
        std::memcpy(&wide, column(c) + 4 * word, sizeof wide);
        const auto narrow = std::bit_cast<std::array<int32_t, 4>>(__builtin_convertvector(wide, Narrow));
        for (int i = 0; i < 4; ++i)
          std::memcpy(&bytes[start + 4 * ((word + i) * columns_ + c)], &narrow[i], 4);
      }
    }
    bytes.resize(start + 4 * columns_ * words_);
  }

  /// Puts an excess into one of a column's four places in a repair, if the bound allows.
  bool place(const Excess& excess, int64_t window_start, int8_t* indices, int8_t* amounts) const {
    for (const int slot : {0, 2, 1, 3}) {
      if (amounts[slot] != 0 || (bounded_ && std::abs(amounts[slot ^ 1] + excess.amount) > sum_budget))
        continue;
      indices[slot] = static_cast<int8_t>(excess.position - window_start);
      amounts[slot] = static_cast<int8_t>(excess.amount);
      return true;
    }
    return false;
  }

  /// Each repair's window starts at the word of the first excess left, and ends with that word's segment.
  int32_t write_repairs(std::vector<int8_t>& bytes, std::vector<int32_t>& repair_words) {
    int32_t repairs = 0;
    for (auto first = excesses_.begin(); first != excesses_.end(); ++first) {
      if (first->amount == 0) continue;
      const int64_t word = first->position / 4;
      const int64_t end = 4 * std::min(word + window_words, round_up(word + 1, segments_.words_each()));
      bytes.resize(bytes.size() + 8 * columns_);
      int8_t* indices = &bytes[bytes.size() - 8 * columns_];
      for (auto excess = first; excess != excesses_.end() && excess->position < end; ++excess) {
        int8_t* column_indices = indices + 4 * int64_t{excess->column};
        if (excess->amount != 0 && place(*excess, 4 * word, column_indices, column_indices + 4 * columns_))
          excess->amount = 0;
      }
      repair_words.push_back(static_cast<int32_t>(word));
      ++repairs;
    }
    return repairs;
  }

  Segments segments_;
  int64_t columns_;
  int64_t words_;
  int64_t stride_;  ///< Between columns in `weights_`: whole groups of four words.
  bool bounded_;
  std::vector<int16_t> weights_;
  std::vector<int16_t> unpadded_;
  std::vector<uint8_t> overflows_;
  std::vector<uint8_t> any_overflow_;
  std::vector<Excess> excesses_;
};

}  // namespace

PackedPanels::PackedPanels(const kernels::Kernels& kernels, int64_t columns, Segments segments,
                           ReadColumn read) {
  PanelPacker packer(kernels, segments);
  std::vector<int8_t> bytes;
  bytes.reserve(round_up(columns, kernels.panel_columns) * segments.words() * 6);
  for (int64_t first = 0; first < columns; first += kernels.panel_columns) {
    panels_.push_back(packer.pack(first, std::min<int64_t>(kernels.panel_columns, columns - first), read,
                                  bytes, repair_words_));
  }
  bytes_ = std::ssize(bytes);
  weights_ = Buffer(bytes.size());
  std::memcpy(weights_.data(), bytes.data(), bytes.size());

  const int8_t* weights = weights_.as<int8_t>();
  const int32_t* repair_words = repair_words_.data();
  for (kernels::Panel& panel : panels_) {
    panel.weights = std::exchange(
        weights, weights + 4 * (segments.words() + 2 * int64_t{panel.repairs}) * kernels.panel_columns);
    panel.repair_words = std::exchange(repair_words, repair_words + panel.repairs);
  }
}

}  // namespace rq::cpu
