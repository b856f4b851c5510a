// Ordering a panel's words so that most of them can be summed in 16 bits with others.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/gemm.h"

namespace rq::cpu {

/// What the positive weights of one 16-bit sum may total, and the negative ones.
inline constexpr int sum_budget = 128;

/// Two neighbouring words of a typical per-channel layer fit the budget in every column only about one time
/// in four, but nearly every word fits with one of the next few. So words are matched greedily into twos, and
/// those into fours.
class WordGrouper {
 public:
  /// `rows` has each word's weights, which keep the budget on their own. Appends the words that have any
  /// weight, and returns a panel with the bounds of their groups. They stay single unless `grouped`.
  kernels::Panel order(std::span<const int8_t> rows, int64_t row_bytes, bool grouped,
                       std::vector<int32_t>& words);

 private:
  /// For eight sums: the total of the positive weights, then of the negative ones.
  using Totals = std::array<uint8_t, 16>;

  /// Moves each group of `size` words that finds a partner from `from` to `to`, together with that partner.
  void match(std::vector<int32_t>& from, size_t size, size_t tries, std::vector<int32_t>& to);

  size_t parts_ = 0;
  std::vector<Totals> totals_;  ///< `parts_` for each word. Those of a group are kept under its first word.
  std::vector<int32_t> singles_;
  std::vector<int32_t> twos_;
};

}  // namespace rq::cpu
