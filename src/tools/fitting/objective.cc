#include "tools/fitting/objective.h"

#include <algorithm>
#include <numeric>

namespace rq::compression {
namespace {

Objective objective_of(const BlockMoments& block, double patches, bool has_bias, Damping damping) {
  const size_t size = block.columns();
  const auto mean = [&](size_t k) { return has_bias ? block.x[k] / patches : 0; };
  const auto covariance = [&](size_t a, size_t b) {
    return block.x_by_x[std::max(a, b)][std::min(a, b)] / patches - mean(a) * mean(b);
  };
  Objective objective{&block, std::vector<size_t>(size), {}, Matrix(size, size), {}};
  std::iota(objective.columns.begin(), objective.columns.end(), 0);
  std::sort(objective.columns.begin(), objective.columns.end(), [&](size_t a, size_t b) {
    return std::pair(covariance(a, a), a) < std::pair(covariance(b, b), b);
  });

  // Subtracting a large mean leaves float32 rounding errors in the covariance. A little of the squared mean
  // is added, so that the damping exceeds them.
  double variance = 0;
  for (size_t k = 0; k < size; ++k) variance += covariance(k, k) + 1e-3 * mean(k) * mean(k);
  variance /= static_cast<double>(size);
  const double scarcity = 0.5 * static_cast<double>(size) / patches;
  const auto added = [&](double own) {
    if (variance <= 0) return 1.0;
    if (damping == Damping::even) return variance * (0.05 + scarcity);
    const size_t middle = objective.columns[size / 2];
    return (own + std::max(covariance(middle, middle), 1e-2 * variance)) * (0.005 + scarcity / 2);
  };
  for (size_t i = 0; i < size; ++i) {
    objective.mean.push_back(mean(objective.columns[i]));
    for (size_t j = 0; j < size; ++j)
      objective.hessian[i][j] = covariance(objective.columns[i], objective.columns[j]);
    // Rounding can leave a constant column with a variance below zero.
    const double least = 1e-4 * objective.mean[i] * objective.mean[i];
    const double own = std::max(objective.hessian[i][i], least);
    objective.hessian[i][i] = own + added(own);
  }
  objective.factor = cholesky_factor(objective.hessian);
  return objective;
}

}  // namespace

std::vector<Objective> objectives_of(const Moments& moments, bool has_bias, Damping damping,
                                     ThreadPool& pool) {
  const auto patches = static_cast<double>(std::max<int64_t>(moments.patches, 1));
  std::vector<Objective> objectives(moments.blocks.size());
  pool.run(std::ssize(objectives), [&](int64_t task, int /*thread*/) {
    const auto block = static_cast<size_t>(task);
    objectives[block] = objective_of(moments.blocks[block], patches, has_bias, damping);
  });
  return objectives;
}

}  // namespace rq::compression
