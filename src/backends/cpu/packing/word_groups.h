// Ordering a panel's words so that most of them can be summed in 16 bits with others.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/gemm.h"
#include "kernels/packing.h"

namespace rq::cpu {

/// Two neighbouring words of a typical per-channel layer fit the budget in every column only about one time
/// in four, but nearly every word fits with one of the next few. So words are matched greedily into twos, and
/// those into fours.
class WordGrouper {
 public:
  /// `rows` and `totals` are as in `PanelSurvey`, and each word keeps the budget on its own. Appends the
  /// words that have any weight, and returns a panel with the bounds of their groups. Without totals they
  /// stay single.
  kernels::Panel order(std::span<const int8_t> rows, std::span<const uint8_t> totals, int64_t row_bytes,
                       std::vector<int32_t>& words);

 private:
  /// Only AVX2 needs groups, and its rows have 16 sums.
  static constexpr int64_t grouped_row_bytes = 32;

  struct Group {
    /// For each sum, the total of the positive weights and that of the negative ones.
    alignas(16) std::array<uint8_t, grouped_row_bytes> totals;
    std::array<int32_t, 4> words;
  };

  /// Moves each group of `size` words that finds a partner from `from` to `to`, joined with that partner.
  static void match(std::vector<Group>& from, int size, ptrdiff_t tries, std::vector<Group>& to);

  std::vector<Group> singles_;
  std::vector<Group> twos_;
  std::vector<Group> fours_;
};

}  // namespace rq::cpu
