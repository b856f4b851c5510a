// The mean squared error of a layer's outputs, as a quadratic form in the changes to its weights.
#pragma once

#include "tools/fitting/moments.h"

namespace rq::compression {

/// The error of one block, with its columns in the order of rising variance.
struct Objective {
  const BlockMoments* block = nullptr;
  std::vector<size_t> columns;
  std::vector<double> mean;  ///< Zero for a layer without a bias.
  Matrix hessian;
  Matrix factor;

  /// Between the drift of one of the block's rows and the input at `columns[k]`.
  double drift_covariance(size_t row, size_t k, double patches) const {
    return (block->drift_by_x[row][columns[k]] - block->drift[row] * mean[k]) / patches;
  }
};

/// What is added to the Hessian's diagonal. That keeps the weights near their own values in directions that
/// the samples hardly show, of which there are more when they are few.
enum class Damping : uint8_t {
  /// A share of the mean variance.
  even,
  /// Mostly a share of each column's own, so that a few very large inputs do not drown the others.
  relative,
};

/// One for each block. They point into `moments`.
std::vector<Objective> objectives_of(const Moments& moments, bool has_bias, Damping damping,
                                     ThreadPool& pool);

}  // namespace rq::compression
