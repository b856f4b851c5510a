// Rounding each weight to its nearest table entry gives the least error in the weights, but not in the
// layer's outputs. Inputs are correlated, so one weight can make up for the rounding of another. This is
// error feedback, as in GPTQ. Take two inputs that are always equal, the weights 0.4 and 0.4, and the table
// {0, 1}. Nearest rounding gives 0 and 0, which loses 0.8 x. With feedback the first weight becomes 0, its
// error moves the second to 0.8, and that becomes 1. The output is then off by only 0.2 x.
//
// In general, a row's mean squared output error is (q - t)' H (q - t) plus a constant. Here q is the
// palettized row and H is the covariance of the patches. The target t is the best unrounded row: the original
// weights, moved to undo the error that earlier layers have brought in. A bias can absorb the mean of the
// error, so H includes the patches' mean only for a layer without one.
//
// The first pass rounds the weights one by one with feedback. After that the indices and the tables are
// improved in turn, and each such step lowers the error.
#include "tools/fitting/error_feedback.h"

#include <algorithm>
#include <cmath>

#include "tools/fitting/clustering.h"
#include "tools/fitting/objective.h"

namespace rq::compression {
namespace {

/// A row's part in one block, in the order of the objective's columns.
class Segment {
 public:
  Segment(const Objective& objective, size_t row) : objective_(&objective), row_(row) {}

  size_t row() const { return objective_->block->first_row + row_; }
  size_t size() const { return objective_->columns.size(); }

  void set_target(const Matrix& weights, double patches) {
    for (size_t k = 0; k < size(); ++k) target_.push_back(objective_->drift_covariance(row_, k, patches));
    solve_with_factor(objective_->factor, target_);
    for (size_t k = 0; k < size(); ++k) target_[k] += weights[row()][column(k)];
  }

  /// Lists the values to cluster. Each is weighted by its squared Cholesky pivot, which is the part of its
  /// column's variance that feedback cannot compensate.
  void list_targets(const Grid& grid, std::vector<WeightedValue>& values) const {
    for (size_t k = 0; k < size(); ++k) {
      const double pivot = objective_->factor[k][k];
      values.push_back({grid.nearest(target_[k]), pivot * pivot});
    }
  }

  /// With H = C C', the error is the sum of the squares of C' (q - t). From the last column to the first,
  /// each weight makes one of those terms as small as it can. The columns that vary most thus come first.
  void round_with_feedback(std::span<const double> table) {
    indices_.resize(size());
    std::vector<double> carried(size());
    for (size_t k = size(); k-- > 0;) {
      const std::span<const double> factor = objective_->factor[k];
      indices_[k] = static_cast<uint8_t>(nearest_entry(table, target_[k] - carried[k] / factor[k]));
      add_scaled(carried, table[indices_[k]] - target_[k], factor.first(k));
    }
  }

  /// Gives each weight in turn its best entry, with the others as they are.
  void improve_indices(std::span<const double> table) {
    std::vector<double> error(size());
    for (size_t k = 0; k < size(); ++k) error[k] = table[indices_[k]] - target_[k];
    slope_.resize(size());
    for (size_t k = 0; k < size(); ++k) slope_[k] = dot(objective_->hessian[k], error);
    for (size_t k = size(); k-- > 0;) {
      const std::span<const double> hessian = objective_->hessian[k];
      const double before = table[indices_[k]];
      indices_[k] = static_cast<uint8_t>(nearest_entry(table, before - slope_[k] / hessian[k]));
      if (table[indices_[k]] != before) add_scaled(slope_, table[indices_[k]] - before, hessian);
    }
  }

  /// Adds the Hessian and the slope of the error as a function of the table. Follows `improve_indices`.
  void add_table_terms(Matrix& hessian, std::span<double> slope) const {
    Matrix by_entry(slope.size(), size());
    for (size_t k = 0; k < size(); ++k) {
      add_scaled(by_entry[indices_[k]], 1.0, objective_->hessian[k]);
      slope[indices_[k]] += slope_[k];
    }
    for (size_t entry = 0; entry < slope.size(); ++entry) {
      for (size_t k = 0; k < size(); ++k) hessian[entry][indices_[k]] += by_entry[entry][k];
    }
  }

  void write(std::span<const double> table, const Matrix& weights, double patches, Fit& fit) const {
    double shift = objective_->block->drift[row_] / patches;
    for (size_t k = 0; k < size(); ++k) {
      fit.weights[row()][column(k)] = table[indices_[k]];
      shift += (weights[row()][column(k)] - table[indices_[k]]) * objective_->mean[k];
    }
    fit.bias_shifts[row()] += shift;
  }

 private:
  size_t column(size_t k) const { return objective_->block->first_column + objective_->columns[k]; }

  const Objective* objective_;
  size_t row_;
  std::vector<double> target_;
  std::vector<uint8_t> indices_;
  std::vector<double> slope_;  ///< H (q - t).
};

/// A table, and the segments that use it.
struct SharedTable {
  std::vector<double> entries;
  std::vector<const Segment*> segments;

  void start(const FitRequest& request) {
    std::vector<WeightedValue> values;
    for (const Segment* segment : segments) segment->list_targets(request.grid, values);
    entries = cluster(std::move(values), request.entries, request.grid.integers);
    for (double& entry : entries) entry = request.grid.nearest(entry);
  }

  /// Gives each entry in turn its best value, with the others and all indices as they are.
  void improve(const Grid& grid) {
    constexpr int sweeps = 8;
    Matrix hessian(entries.size(), entries.size());
    std::vector<double> slope(entries.size());
    for (const Segment* segment : segments) segment->add_table_terms(hessian, slope);
    for (int sweep = 0; sweep < sweeps; ++sweep) {
      for (size_t i = 0; i < entries.size(); ++i) {
        if (hessian[i][i] <= 0) continue;  // no weight uses it
        const double better = grid.nearest(entries[i] - slope[i] / hessian[i][i]);
        add_scaled(slope, better - entries[i], hessian[i]);
        entries[i] = better;
      }
    }
  }
};

template <class Item, class Work>
void for_each_in_parallel(ThreadPool& pool, std::vector<Item>& items, const Work& work) {
  pool.run(std::ssize(items), [&](int64_t task, int /*thread*/) { work(items[static_cast<size_t>(task)]); });
}

}  // namespace

double Grid::nearest(double value) const {
  const double inside = std::isnan(value) ? 0 : std::clamp(value, min, max);
  return integers ? std::floor(inside + 0.5) : static_cast<float>(inside);
}

Fit fit_weights(const Matrix& weights, const Moments& moments, const FitRequest& request, ThreadPool& pool) {
  const auto patches = static_cast<double>(std::max<int64_t>(moments.patches, 1));
  const std::vector<Objective> objectives = objectives_of(moments, request.has_bias, Damping::even, pool);

  std::vector<Segment> segments;
  for (const Objective& objective : objectives) {
    for (size_t row = 0; row < objective.block->rows(); ++row) segments.emplace_back(objective, row);
  }
  std::vector<SharedTable> tables(request.shares_table ? 1 : weights.rows());
  const auto table_of = [&](const Segment& segment) -> SharedTable& {
    return tables[request.shares_table ? 0 : segment.row()];
  };
  for (const Segment& segment : segments) table_of(segment).segments.push_back(&segment);

  for_each_in_parallel(pool, segments, [&](Segment& segment) { segment.set_target(weights, patches); });
  for_each_in_parallel(pool, tables, [&](SharedTable& table) { table.start(request); });
  for_each_in_parallel(pool, segments,
                       [&](Segment& segment) { segment.round_with_feedback(table_of(segment).entries); });
  for (int round = 0; round < request.rounds; ++round) {
    for_each_in_parallel(pool, segments,
                         [&](Segment& segment) { segment.improve_indices(table_of(segment).entries); });
    for_each_in_parallel(pool, tables, [&](SharedTable& table) { table.improve(request.grid); });
  }

  Fit fit{Matrix(weights.rows(), weights.columns()), std::vector<double>(weights.rows())};
  for (const Segment& segment : segments) segment.write(table_of(segment).entries, weights, patches, fit);
  return fit;
}

}  // namespace rq::compression
