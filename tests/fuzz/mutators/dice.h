// The random choices of a mutator. A seed gives the same ones under every compiler and library.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <limits>

namespace rq::fuzz {

class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  /// 0 if `count` is.
  size_t below(size_t count) { return count == 0 ? 0 : next() % count; }
  bool one_in(size_t count) { return below(count) == 0; }

  /// Of a list that is not empty.
  template <class List>
  auto& pick(List& list) {
    return list[below(std::size(list))];
  }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  /// Mostly a value that may still be valid where `old` was, and otherwise one at the edge of some range.
  int64_t integer_near(int64_t old) {
    const auto bits = static_cast<uint64_t>(old);
    switch (below(8)) {
      case 0:
      case 1: return static_cast<int64_t>(one_of({bits + 1, bits - 1, bits * 2, bits / 2, 0 - bits}));
      case 2:
      case 3: return static_cast<int64_t>(below(8)) - 2;
      case 4: return static_cast<int64_t>(below(70));
      case 5: return one_of<int64_t>({0, 1, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN});
      default: break;
    }
    const uint64_t power = uint64_t{1} << (one_in(2) ? below(17) : below(64));
    const uint64_t magnitude = power + below(3) - 1;
    return static_cast<int64_t>(one_in(4) ? 0 - magnitude : magnitude);
  }

  float real_near(float old) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    if (one_in(2)) return old * one_of({-1.0F, 0.5F, 2.0F, 1.01F, 1e-3F, 1e3F, 1e-7F, 1e7F});
    return one_of({0.0F, 1.0F, -1.0F, 0.5F, 0x1p-8F, 1e-45F, 1e-38F, 1e-20F, 1e20F, 3e38F, infinity,
                   -infinity, std::numeric_limits<float>::quiet_NaN()});
  }

  /// A small extent, often beside the width of a vector.
  int64_t extent() {
    return one_of<int64_t>({0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65, 129});
  }

 private:
  /// SplitMix64.
  uint64_t next() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
  }

  uint64_t state_;
};

}  // namespace rq::fuzz
