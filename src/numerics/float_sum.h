// The one order in which floats are summed, chosen so that vector code of any width can follow it.
#pragma once

#include <array>
#include <cstddef>

namespace rq {

inline constexpr size_t sum_lanes = 16;

/// Every partial sum starts at +0.
///  - Terms that are adjacent in memory: term i is added to partial sum i mod 16, and the 16 are then folded
///    by halves: p[j] += p[j + 8], then p[j + 4], p[j + 2] and p[j + 1].
///  - Any others are added one after another, since vector code then works on several sums at once.
template <class T>
class FloatSum {
 public:
  explicit FloatSum(bool adjacent) : lanes_(adjacent ? sum_lanes : 1) {}

  void add(T term) { partial_[count_++ & (lanes_ - 1)] += term; }

  T total() const {
    std::array<T, sum_lanes> folded = partial_;
    for (size_t half = lanes_ / 2; half > 0; half /= 2) {
      for (size_t j = 0; j < half; ++j) folded[j] += folded[j + half];
    }
    return folded[0];
  }

 private:
  std::array<T, sum_lanes> partial_{};
  size_t lanes_;
  size_t count_ = 0;
};

}  // namespace rq
