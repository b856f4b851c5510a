// The first and second moments of a layer's input. The squared error of its outputs depends on nothing else.
#pragma once

#include "base/thread_pool.h"
#include "tools/fitting/linear_layer.h"
#include "tools/fitting/matrix.h"
#include "tools/probe.h"

namespace rq::compression {

/// Sums over patches, for a block of the layer's matrix. `x` is the block's part of a patch in the model as
/// it is compressed so far. A row's `drift` is how much more the original weights give on the original patch
/// than on `x`: the error that earlier layers have brought in, which this one may undo.
struct BlockMoments {
  size_t first_row = 0;
  size_t first_column = 0;
  std::vector<double> x{};
  Matrix x_by_x{};  ///< Only the lower triangle.
  std::vector<double> drift{};
  Matrix drift_by_x{};

  size_t rows() const { return drift.size(); }
  size_t columns() const { return x.size(); }
};

/// A block for each group. Fitting takes time in the square of a block's width, so a very deep layer is cut
/// into several, whose correlations are then ignored.
struct Moments {
  int64_t patches = 0;
  std::vector<BlockMoments> blocks{};
};

class MomentCollector {
 public:
  /// `weights` is the layer's matrix, less its zero points.
  MomentCollector(const LinearLayer& layer, const Matrix& weights, ThreadPool& pool);

  /// Takes at most `most` patches, from the same places of the layer's input in the two models.
  void add(const ConstView& original, const ConstView& compressed, int64_t most);
  int64_t patches() const { return moments_.patches; }
  /// Fails if a value was not finite.
  Moments finish() &&;

 private:
  void flush();
  void add_row(BlockMoments& block, size_t row);
  void add_wide_block(size_t index);

  const LinearLayer& layer_;
  const Matrix& weights_;
  ThreadPool& pool_;
  Moments moments_;
  /// A batch of patches that are not yet in the sums. Each is a column, so that the sums run along rows.
  MatrixOf<float> pending_;
  MatrixOf<float> pending_errors_;
  size_t pending_count_ = 0;
  /// For each block, if they are wide: its sums over a batch, which the cpu back end computes.
  std::vector<Probe> wide_sums_;
  bool has_drift_ = false;
};

}  // namespace rq::compression
