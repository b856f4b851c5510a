// With H = C C' and d the covariance of a row's drift with its inputs, the error of the rounded row q is the
// sum of the squares of C' (q - w) - u, where C u = d. From the last column to the first, each weight makes
// one of those terms as small as it can. Rows are independent, so many are rounded side by side.
#include "tools/fitting/rounding.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/integers.h"
#include "tools/fitting/objective.h"

namespace rq::compression {
namespace {

/// The share of the drift that the weights undo, which leaves the rest to later layers. A few huge
/// activations can make the whole correction fit only them, and push weights past their grid.
constexpr double drift_share = 0.5;

constexpr size_t rows_at_once = 32;
/// One number for each of those rows.
using RowLanes = std::array<float, rows_at_once>;

RowLanes weighted_sum(std::span<const float> factors, std::span<const RowLanes> terms) {
  RowLanes sum{};
  for (size_t k = 0; k < factors.size(); ++k) {
#pragma GCC unroll 32
    for (size_t lane = 0; lane < rows_at_once; ++lane) sum[lane] += factors[k] * terms[k][lane];
  }
  return sum;
}

/// C in the lower triangle, and C' in the upper one.
MatrixOf<float> mirrored(const Matrix& factor) {
  MatrixOf<float> both(factor.rows(), factor.rows());
  for (size_t i = 0; i < factor.rows(); ++i) {
    for (size_t j = 0; j <= i; ++j) both[i][j] = both[j][i] = static_cast<float>(factor[i][j]);
  }
  return both;
}

struct BlockRounder {
  const Matrix& weights;
  const UniformGrid& grid;
  const Objective& objective;
  MatrixOf<float> factor;
  double patches;
  Rounded& rounded;

  /// `first` counts the block's rows.
  std::vector<RowLanes> drift_terms(size_t first, size_t count) const {
    std::vector<RowLanes> terms(factor.rows());
    for (size_t k = 0; k < terms.size(); ++k) {
      const RowLanes earlier = weighted_sum(factor[k].first(k), terms);
      for (size_t lane = 0; lane < count; ++lane) {
        const auto covariance =
            static_cast<float>(drift_share * objective.drift_covariance(first + lane, k, patches));
        terms[k][lane] = (covariance - earlier[lane]) / factor[k][k];
      }
    }
    return terms;
  }

  void round_rows(size_t first) const {
    const BlockMoments& block = *objective.block;
    const size_t count = std::min(rows_at_once, block.rows() - first);
    const std::vector<RowLanes> drift = drift_terms(first, count);
    std::vector<RowLanes> errors(drift.size());
    for (size_t k = errors.size(); k-- > 0;) {
      const RowLanes carried = weighted_sum(factor[k].subspan(k + 1), std::span(errors).subspan(k + 1));
      const size_t column = block.first_column + objective.columns[k];
      for (size_t lane = 0; lane < count; ++lane) {
        const size_t row = block.first_row + first + lane;
        const auto weight = static_cast<float>(weights[row][column]);
        const float wanted = weight + (drift[k][lane] - carried[lane]) / factor[k][k];
        const int16_t code = rounded.codes[row][column] =
            grid.nearest(row, column, wanted, rounded.codes[row]);
        errors[k][lane] = grid.value(row, column, code) - weight;
        rounded.bias_shifts[row] -= errors[k][lane] * objective.mean[k];
      }
    }
    for (size_t row = first; row < first + count; ++row)
      rounded.bias_shifts[block.first_row + row] += block.drift[row] / patches;
  }
};

Rounded blank_for(const Matrix& weights) {
  return {{weights.rows(), weights.columns()}, std::vector<double>(weights.rows())};
}

}  // namespace

int16_t UniformGrid::nearest(size_t row, size_t column, float weight, std::span<const int16_t> codes) const {
  const int other = partners.empty() ? 0 : codes[partners[column]];
  const auto low = static_cast<float>(other < 0 ? std::max(min, -pair_limit - other) : min);
  const auto high = static_cast<float>(other > 0 ? std::min(max, pair_limit - other) : max);
  const float code =
      weight / scales[row][column / block] + static_cast<float>(zero_points[row][column / block]);
  // In this order, NaN becomes `low`.
  return static_cast<int16_t>(std::rint(std::min(std::max(low, code), high)));
}

Rounded round_to_nearest(const Matrix& weights, const UniformGrid& grid) {
  Rounded rounded = blank_for(weights);
  for (size_t row = 0; row < weights.rows(); ++row) {
    const std::span<int16_t> codes = rounded.codes[row];
    for (size_t column = 0; column < codes.size(); ++column)
      codes[column] = grid.nearest(row, column, static_cast<float>(weights[row][column]), codes);
  }
  return rounded;
}

Rounded round_with_feedback(const Matrix& weights, const UniformGrid& grid, const Moments& moments,
                            bool has_bias, ThreadPool& pool) {
  Rounded rounded = blank_for(weights);
  const auto patches = static_cast<double>(std::max<int64_t>(moments.patches, 1));
  for (const Objective& objective : objectives_of(moments, has_bias, Damping::relative, pool)) {
    const BlockRounder rounder{weights, grid, objective, mirrored(objective.factor), patches, rounded};
    pool.run(
        ceil_div(static_cast<int64_t>(objective.block->rows()), int64_t{rows_at_once}),
        [&](int64_t task, int /*thread*/) { rounder.round_rows(static_cast<size_t>(task) * rows_at_once); });
  }
  return rounded;
}

}  // namespace rq::compression
