// Palettizing a layer's weights so that its outputs change least, rather than the weights themselves.
#pragma once

#include "tools/fitting/moments.h"

namespace rq::compression {

/// The values that an entry of a table may have.
struct Grid {
  bool integers = true;
  double min = 0;
  double max = 0;

  double nearest(double value) const;
};

struct FitRequest {
  int entries = 0;
  /// Otherwise each row has a table of its own.
  bool shares_table = false;
  bool has_bias = false;
  Grid grid{};
  /// Of improving indices and tables in turn, after the first pass.
  int rounds = 0;
};

struct Fit {
  Matrix weights;
  /// To add to each row's sum, so that its mean stays what it was.
  std::vector<double> bias_shifts;
};

/// `weights` is the layer's matrix, less its zero points, and so is the result.
Fit fit_weights(const Matrix& weights, const Moments& moments, const FitRequest& request, ThreadPool& pool);

}  // namespace rq::compression
