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
  PanelPacker(const kernels::Kernels& kernels, const StoredColumns& source, Segments segments)
      : kernels_(kernels),
        source_(source),
        segments_(segments),
        columns_(kernels.panel_columns),
        word_count_(segments.words()),
        bounded_(!kernels.has_dot_product),
        padded_((segments.length | reinterpret_cast<intptr_t>(source.bytes)) % 4 == 0
                    ? 0
                    : word_count_ * columns_),
        stored_(4 * word_count_ * columns_),
        rows_(stored_.size()),
        totals_(bounded_ ? stored_.size() : 0),
        unsafe_(ceil_div(2 * word_count_ * columns_, 64)) {}

  /// Appends the panel's weights and words. The pointers in the result are not set.
  kernels::Panel pack(int64_t first, int64_t count, PackedPanels::Keeps keeps, std::vector<int8_t>& weights,
                      std::vector<int32_t>& words) {
    transpose_columns(first, count);
    choose_live_columns(first, count, keeps);
    kernels_.survey_panel({stored_words(0, word_count_), live_.data(), rows_.data(), totals_.data(),
                           reinterpret_cast<uint8_t*>(unsafe_.data())});
    excesses_.clear();
    for (int64_t start = 0; uint64_t flags : unsafe_) {
      for (; flags != 0; flags &= flags - 1) cut_pair(start + std::countr_zero(flags));
      start += 64;
    }
    const auto start = std::ssize(words);
    const int64_t row_bytes = 4 * columns_;
    kernels::Panel panel = grouper_.order(rows_, totals_, row_bytes, words);
    int8_t* to = std::to_address(weights.insert(weights.end(), panel.singles_end * row_bytes, 0));
    for (auto word = words.begin() + start; word != words.end(); ++word) {
      for (int64_t at = 0; at < row_bytes; at += 16, to += 16)
        std::memcpy(to, &rows_[*word * row_bytes + at], 16);
    }
    write_repairs(weights, words);
    panel.repairs_end = static_cast<int32_t>(std::ssize(words) - start);
    return panel;
  }

 private:
  static constexpr size_t most_columns = 32;

  kernels::StoredPanel stored_words(int64_t first, int64_t count) const {
    return {&stored_[4 * first * columns_], count, source_.flip, zero_points_.data()};
  }

  /// A last panel's spare columns keep stale bytes, which are never live.
  void transpose_columns(int64_t first, int64_t count) {
    const uint8_t* from = source_.bytes + first * segments_.count * segments_.length;
    for (int64_t c = 0; c < count; ++c) {
      const int16_t zero_point = zero_points_[2 * c] = zero_points_[2 * c + 1] =
          source_.zero_points[first + c];
      for (int64_t s = 0; !padded_.empty() && s < segments_.count; ++s, from += segments_.length) {
        uint32_t* to = &padded_[c * word_count_ + s * segments_.words_each()];
        to[segments_.words_each() - 1] = 0x01010101U * static_cast<uint8_t>(zero_point ^ source_.flip);
        std::memcpy(to, from, segments_.length);
      }
    }
    kernels_.transpose(padded_.empty() ? static_cast<const void*>(from) : padded_.data(), word_count_,
                       stored_.data(), columns_, word_count_, count, 4);
  }

  void choose_live_columns(int64_t first, int64_t count, PackedPanels::Keeps keeps) {
    constexpr int64_t most_words = 1 << 21;
    std::array<WeightTotals, most_columns> sums{};
    for (int64_t word = 0; word < word_count_; word += most_words) {
      std::array<int32_t, most_columns> totals{};
      std::array<int32_t, most_columns> positives{};
      kernels_.sum_panel(stored_words(word, std::min(most_words, word_count_ - word)), totals.data(),
                         positives.data());
      for (int64_t c = 0; c < count; ++c)
        sums[c] = {sums[c].all + totals[c], sums[c].positive + positives[c]};
    }
    for (int64_t c = 0; c < columns_; ++c)
      live_[2 * c] = live_[2 * c + 1] = c < count && keeps(first + c, sums[c]) ? -1 : 0;
  }

  /// Takes out as much of the larger weight as a repair holds, which also helps the word find partners.
  void cut_pair(int64_t pair) {
    const auto is_int8 = [](int weight) { return weight >= INT8_MIN && weight <= INT8_MAX; };
    const int64_t in_row = pair & (2 * columns_ - 1);
    const int64_t position = 4 * (pair >> std::countr_zero<uint64_t>(2 * columns_)) + 2 * (pair % 2);
    std::array<int, 2> w{};
    for (const int i : {0, 1}) w[i] = (stored_[2 * pair + i] ^ source_.flip) - zero_points_[in_row];
    do {
      const int larger = std::abs(w[0]) >= std::abs(w[1]) ? 0 : 1;
      const int amount = std::clamp<int>(w[larger], INT8_MIN, INT8_MAX);
      w[larger] -= amount;
      excesses_.push_back({static_cast<int32_t>(position + larger), static_cast<int16_t>(in_row / 2),
                           static_cast<int16_t>(amount)});
    } while (!is_int8(w[0]) || !is_int8(w[1]) || (bounded_ && std::abs(w[0] + w[1]) > kernels::sum_budget));
    for (const int i : {0, 1}) rows_[2 * pair + i] = static_cast<int8_t>(w[i]);
    if (!bounded_) return;
    const int positive = std::max(w[0], 0) + std::max(w[1], 0);
    totals_[2 * pair] = static_cast<uint8_t>(positive);
    totals_[2 * pair + 1] = static_cast<uint8_t>(positive - w[0] - w[1]);
  }

  /// Puts an excess into one of a column's four places in a repair, if the bound allows.
  bool place(const Excess& excess, int64_t window_start, int8_t* indices, int8_t* amounts) const {
    constexpr std::array slots = {0, 2, 1, 3};
    const auto* slot = std::find_if(slots.begin(), slots.end(), [&](int i) {
      return amounts[i] == 0 &&
             (!bounded_ || std::abs(amounts[i ^ 1] + excess.amount) <= kernels::sum_budget);
    });
    if (slot == slots.end()) return false;
    indices[*slot] = static_cast<int8_t>(excess.position - window_start);
    amounts[*slot] = static_cast<int8_t>(excess.amount);
    return true;
  }

  /// Each repair's window starts at the word of the first excess left, and ends with that word's segment.
  void write_repairs(std::vector<int8_t>& weights, std::vector<int32_t>& words) {
    int64_t segment_end = 0;
    for (auto first = excesses_.begin(); first != excesses_.end(); ++first) {
      if (first->amount == 0) continue;
      const int64_t word = first->position / 4;
      while (segment_end <= word) segment_end += segments_.words_each();
      const int64_t end = std::min(4 * word + kernels::repair_window, 4 * segment_end);
      int8_t* indices = &*weights.insert(weights.end(), 8 * columns_, 0);
      for (auto excess = first; excess != excesses_.end() && excess->position < end; ++excess) {
        int8_t* column_indices = indices + 4 * int64_t{excess->column};
        if (excess->amount != 0 && place(*excess, 4 * word, column_indices, column_indices + 4 * columns_))
          excess->amount = 0;
      }
      words.push_back(static_cast<int32_t>(word));
    }
  }

  const kernels::Kernels& kernels_;
  StoredColumns source_;
  Segments segments_;
  int64_t columns_;  ///< A power of two.
  int64_t word_count_;
  bool bounded_;
  std::array<int16_t, 2 * most_columns> zero_points_{};
  std::array<int16_t, 2 * most_columns> live_{};
  std::vector<uint32_t> padded_;  ///< [column][word], unless the source has whole, aligned words.
  std::vector<uint8_t> stored_;   ///< These four are those of `PanelSurvey`.
  std::vector<int8_t> rows_;
  std::vector<uint8_t> totals_;
  std::vector<uint64_t> unsafe_;
  std::vector<Excess> excesses_;  ///< In the order of their words.
  WordGrouper grouper_;
};

}  // namespace

PackedPanels::PackedPanels(const kernels::Kernels& kernels, const StoredColumns& columns, Segments segments,
                           Keeps keeps) {
  const auto count = std::ssize(columns.zero_points);
  PanelPacker packer(kernels, columns, segments);
  // Panels gather in a buffer that stays in cache, and move out a chunk at a time.
  constexpr size_t chunk_bytes = 64 << 10;
  std::vector<int8_t> pending;
  std::vector<size_t> starts;
  std::vector<kernels::Panel>& panels = dense_.panels_;
  for (int64_t first = 0; first < count; first += kernels.panel_columns) {
    starts.push_back(pending.size());
    panels.push_back(packer.pack(first, std::min<int64_t>(kernels.panel_columns, count - first), keeps,
                                 pending, dense_.offsets_));
    if (pending.size() < chunk_bytes && first + kernels.panel_columns < count) continue;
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
