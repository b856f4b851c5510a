#include "backends/cpu/packing/panels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "backends/cpu/packing/word_groups.h"
#include "base/integers.h"

namespace rq::cpu {
namespace {

/// The part of a weight that was taken out.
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
        word_count_(segments.words()),
        bounded_(!kernels.has_dot_product),
        column_(4 * round_up(word_count_, 4)),
        unpadded_(segments.count * segments.length),
        rows_(columns_ * std::ssize(column_)) {}

  /// Appends the panel's weights and words. The pointers in the result are not set.
  kernels::Panel pack(int64_t first, int64_t count, PackedPanels::ReadColumn read,
                      std::vector<int8_t>& weights, std::vector<int32_t>& words) {
    excesses_.clear();
    if (count < columns_) std::fill(rows_.begin(), rows_.end(), 0);
    for (int64_t c = 0; c < count; ++c) {
      read_column(first + c, read);
      spread_column(c);
    }
    const auto start = std::ssize(words);
    const int64_t row_bytes = 4 * columns_;
    kernels::Panel panel = grouper_.order({rows_.data(), static_cast<size_t>(word_count_ * row_bytes)},
                                          row_bytes, bounded_, words);
    auto to = weights.insert(weights.end(), panel.singles_end * row_bytes, 0);
    for (auto word = words.begin() + start; word != words.end(); ++word)
      to = std::copy_n(&rows_[*word * row_bytes], row_bytes, to);
    write_repairs(weights, words);
    panel.repairs_end = static_cast<int32_t>(std::ssize(words) - start);
    return panel;
  }

 private:
  void read_column(int64_t index, PackedPanels::ReadColumn read) {
    const bool is_dense = segments_.count == 1 || segments_.length % 4 == 0;
    read(index, {is_dense ? column_.data() : unpadded_.data(), unpadded_.size()});
    for (int64_t s = 0; !is_dense && s < segments_.count; ++s) {
      std::copy_n(&unpadded_[s * segments_.length], segments_.length,
                  &column_[4 * s * segments_.words_each()]);
    }
  }

  /// Makes the column's weights safe, and puts each word of them in its row.
  void spread_column(int64_t c) {
    using Wide [[gnu::vector_size(16)]] = int16_t;
    using Narrow [[gnu::vector_size(16)]] = int8_t;
    const auto load = [&]<class V>(int64_t at, V vector) {
      std::memcpy(&vector, &column_[at], sizeof vector);
      return vector;
    };
    const int16_t pair_limit = bounded_ ? sum_budget : INT16_MAX;
    for (int64_t at = 0; at < std::ssize(column_); at += 16) {
      const Wide even =
          __builtin_shufflevector(load(at, Wide{}), load(at + 8, Wide{}), 0, 2, 4, 6, 8, 10, 12, 14);
      const Wide odd =
          __builtin_shufflevector(load(at, Wide{}), load(at + 8, Wide{}), 1, 3, 5, 7, 9, 11, 13, 15);
      const Wide unsafe = (even + odd > pair_limit) | (even + odd < static_cast<int16_t>(-pair_limit)) |
                          (((even + 128) | (odd + 128)) >> 8 != 0);
      for (int64_t pair = at; uint64_t flags : std::bit_cast<std::array<uint64_t, 2>>(unsafe & 1)) {
        for (; flags != 0; flags &= flags - 1) cut_pair(c, pair + std::countr_zero(flags) / 8);
        pair += 8;
      }
      const auto words = std::bit_cast<std::array<int32_t, 4>>(
          __builtin_shufflevector(load(at, Narrow{}), load(at + 8, Narrow{}), 0, 2, 4, 6, 8, 10, 12, 14, 16,
                                  18, 20, 22, 24, 26, 28, 30));
      for (int i = 0; i < 4; ++i) std::memcpy(&rows_[(at + 4 * i) * columns_ + 4 * c], &words[i], 4);
    }
  }

  /// Takes out as much of the larger weight as a repair holds, which also helps the word find partners.
  void cut_pair(int64_t c, int64_t at) {
    const auto is_int8 = [](int weight) { return weight >= INT8_MIN && weight <= INT8_MAX; };
    int16_t& first = column_[at];
    int16_t& second = column_[at + 1];
    while (!is_int8(first) || !is_int8(second) || (bounded_ && std::abs(first + second) > sum_budget)) {
      int16_t& larger = std::abs(first) >= std::abs(second) ? first : second;
      const auto amount = std::clamp<int16_t>(larger, INT8_MIN, INT8_MAX);
      larger = static_cast<int16_t>(larger - amount);
      excesses_.push_back({static_cast<int32_t>(&larger - column_.data()), static_cast<int16_t>(c), amount});
    }
  }

  /// Puts an excess into one of a column's four places in a repair, if the bound allows.
  bool place(const Excess& excess, int64_t window_start, int8_t* indices, int8_t* amounts) const {
    constexpr std::array slots = {0, 2, 1, 3};
    const auto* slot = std::find_if(slots.begin(), slots.end(), [&](int i) {
      return amounts[i] == 0 && (!bounded_ || std::abs(amounts[i ^ 1] + excess.amount) <= sum_budget);
    });
    if (slot == slots.end()) return false;
    indices[*slot] = static_cast<int8_t>(excess.position - window_start);
    amounts[*slot] = static_cast<int8_t>(excess.amount);
    return true;
  }

  /// Each repair's window starts at the word of the first excess left, and ends with that word's segment.
  void write_repairs(std::vector<int8_t>& weights, std::vector<int32_t>& words) {
    std::sort(excesses_.begin(), excesses_.end(),
              [](const Excess& a, const Excess& b) { return a.position < b.position; });
    for (auto first = excesses_.begin(); first != excesses_.end(); ++first) {
      if (first->amount == 0) continue;
      const int64_t word = first->position / 4;
      const int64_t end =
          std::min(4 * word + kernels::repair_window, 4 * round_up(word + 1, segments_.words_each()));
      int8_t* indices = &*weights.insert(weights.end(), 8 * columns_, 0);
      for (auto excess = first; excess != excesses_.end() && excess->position < end; ++excess) {
        int8_t* column_indices = indices + 4 * int64_t{excess->column};
        if (excess->amount != 0 && place(*excess, 4 * word, column_indices, column_indices + 4 * columns_))
          excess->amount = 0;
      }
      words.push_back(static_cast<int32_t>(word));
    }
  }

  Segments segments_;
  int64_t columns_;
  int64_t word_count_;
  bool bounded_;
  std::vector<int16_t> column_;  ///< Padded to a multiple of four words.
  std::vector<int16_t> unpadded_;
  std::vector<int8_t> rows_;  ///< [word][column][4]
  std::vector<Excess> excesses_;
  WordGrouper grouper_;
};

}  // namespace

PackedPanels::PackedPanels(const kernels::Kernels& kernels, int64_t columns, Segments segments,
                           ReadColumn read) {
  PanelPacker packer(kernels, segments);
  // Panels gather in a buffer that stays in cache, and move out a chunk at a time.
  constexpr size_t chunk_bytes = 64 << 10;
  std::vector<int8_t> pending;
  std::vector<size_t> starts;
  std::vector<kernels::Panel>& panels = dense_.panels_;
  for (int64_t first = 0; first < columns; first += kernels.panel_columns) {
    starts.push_back(pending.size());
    panels.push_back(packer.pack(first, std::min<int64_t>(kernels.panel_columns, columns - first), read,
                                 pending, dense_.offsets_));
    if (pending.size() < chunk_bytes && first + kernels.panel_columns < columns) continue;
    auto* chunk = chunks_.emplace_back(pending.size()).as<int8_t>();
    std::copy(pending.begin(), pending.end(), chunk);
    for (size_t i = 0; i < starts.size(); ++i)
      panels[panels.size() - starts.size() + i].weights = chunk + starts[i];
    bytes_ += std::ssize(pending);
    pending.clear();
    starts.clear();
  }
  for (int32_t& word : dense_.offsets_) word *= 4;
  dense_.link();
}

PanelList PackedPanels::for_offsets(std::span<const int32_t> word_offsets) const {
  PanelList list;
  list.panels_ = dense_.panels_;
  list.offsets_.reserve(dense_.offsets_.size());
  for (const int32_t offset : std::span(dense_.offsets_).first(dense_.offsets_.size() - 1))
    list.offsets_.push_back(word_offsets[offset / 4]);
  list.link();
  return list;
}

void PanelList::link() {
  offsets_.push_back(0);  // kernels read one ahead
  offsets_.shrink_to_fit();
  const int32_t* offsets = offsets_.data();
  for (kernels::Panel& panel : panels_) panel.offsets = std::exchange(offsets, offsets + panel.repairs_end);
}

}  // namespace rq::cpu
