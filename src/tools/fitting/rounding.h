// Rounding a layer's weights to evenly spaced values, as quantizing does.
#pragma once

#include "tools/fitting/moments.h"

namespace rq::compression {

/// A weight is scale * (code - zero point), with one pair for each `block` columns of a row.
struct UniformGrid {
  size_t block = 0;
  MatrixOf<float> scales{};
  MatrixOf<int16_t> zero_points{};
  int min = 0;
  int max = 0;
  /// Empty, or another column for each, or itself. Codes of one sign in the two add up to at most
  /// `pair_limit`.
  std::vector<size_t> partners{};
  static constexpr int pair_limit = 128;

  /// `codes` are those of the row so far, with 0 for one that is not chosen yet.
  int16_t nearest(size_t row, size_t column, float weight, std::span<const int16_t> codes) const;
  float value(size_t row, size_t column, int code) const {
    return scales[row][column / block] * static_cast<float>(code - zero_points[row][column / block]);
  }
};

struct Rounded {
  MatrixOf<int16_t> codes;
  /// To add to each row's sum, so that its mean stays what it was.
  std::vector<double> bias_shifts;
};

Rounded round_to_nearest(const Matrix& weights, const UniformGrid& grid);

/// With the error feedback that error_feedback.cc explains.
Rounded round_with_feedback(const Matrix& weights, const UniformGrid& grid, const Moments& moments,
                            bool has_bias, ThreadPool& pool);

}  // namespace rq::compression
