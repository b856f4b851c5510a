// A convolution or a matrix product of the graph, seen as a matrix of weights times patches of its input
// (im2col).
#pragma once

#include <optional>

#include "ir/graph.h"
#include "ops/nn/window.h"
#include "tools/fitting/matrix.h"

namespace rq::compression {

/// A row of the matrix is an output channel. The rows fall into `groups` equal runs, and each run multiplies
/// its own `depth` values of a patch.
struct LinearLayer {
  /// Fitting holds about two kilobytes for each value of a patch, however few weights the layer has.
  static constexpr size_t longest_patch = size_t{1} << 18;

  /// The layer whose weights are this constant. Empty unless one node is its only reader, multiplies by it as
  /// one matrix, and has patches of at most `longest_patch` values.
  static std::optional<LinearLayer> of(const Graph& graph, ValueId weights);
  /// The same for a node whose weights, which others may read too, are the operand that it has.
  static std::optional<LinearLayer> of(const Graph& graph, const Node& node, bool swapped = false);

  Op op;
  ValueId input = ValueId::none;
  /// A constant that only this layer adds, with one value for each row. `none` if there is no such bias.
  ValueId bias = ValueId::none;
  /// The weights' spatial extents. Empty for a matrix product.
  Extents kernel{};
  size_t rows = 0;
  size_t depth = 0;
  size_t groups = 1;
  /// Whether the constant stores the matrix column by column.
  bool transposed = false;

  size_t weight_at(size_t row, size_t column) const {
    return transposed ? column * rows + row : row * depth + column;
  }
  size_t taps() const { return static_cast<size_t>(kernel.product()); }
  bool has_channels_first() const {
    return op.layout() != nullptr && *op.layout() == ops::Layout::channels_first;
  }
  /// The channel of the input that a weight multiplies.
  size_t channel_at(size_t row, size_t column) const {
    const size_t channels = depth / taps();
    return row / (rows / groups) * channels + (has_channels_first() ? column / taps() : column % channels);
  }
};

/// The stored values of a layer's weights, less `zero`.
Matrix matrix_of(const LinearLayer& layer, const Tensor& weights, double zero = 0);

/// The patches of one input of a layer. There is one for each position of the result, in row-major order.
class Patches {
 public:
  Patches(const LinearLayer& layer, const ConstView& x);

  int64_t count() const {
    return image_.batches() * window_[0].output * window_[1].output * window_[2].output;
  }
  /// Gives `groups * depth` stored values of `x`, less its zero point. Padding is 0.
  void read(int64_t index, std::span<float> patch) const;

 private:
  void read_pixel(int64_t from, int64_t tap, std::span<float> patch) const;

  const LinearLayer& layer_;
  ConstView x_;
  ops::Volume image_;
  ops::VolumeWindow window_{};
  /// In one group.
  int64_t channels_;
  /// Within a patch.
  int64_t tap_stride_ = 1;
  int64_t channel_stride_ = 1;
};

}  // namespace rq::compression
