// Any convolution or fully connected layer, seen as a matrix of weights times patches of its input.
#pragma once

#include <optional>

#include "formats/tflite/writer/compression/compression.h"
#include "ops/nn/window.h"

namespace rq::compression {

/// Whether an operator only multiplies by this input, or hands it on to one that will. Binning anything else,
/// such as a bias or a list of indices, would gain little and could break the model.
bool takes_weights(const tflite::Document::Operator& op, size_t input);

/// A row of the matrix is an output channel. The rows fall into `groups` equal runs, each with its own patch.
struct Layer {
  enum class Kind : uint8_t { matrix, convolution, transposed_convolution };

  /// Fitting holds about two kilobytes for each value of a patch, however few weights the layer has.
  static constexpr size_t longest_patch = size_t{1} << 18;

  /// Empty unless the weights belong to a single such operator, in the main subgraph, whose patches are no
  /// longer than that. The model must have been read without an error, which vouches for the operator's
  /// shapes.
  static std::optional<Layer> of(const tflite::Document& document, const tflite::StoredConstant& weights);

  Kind kind = Kind::matrix;
  /// Tensors of the main subgraph. There is a bias only if it is constant and can be corrected.
  int32_t input = 0;
  std::optional<int32_t> bias{};

  size_t rows = 0;
  size_t depth = 0;
  size_t groups = 1;
  /// Whether the file stores the matrix column by column.
  bool transposed = false;
  /// The height and width of a convolution.
  std::array<ops::WindowAxis, 2> axes{};

  size_t weight_at(size_t row, size_t column) const {
    return transposed ? column * rows + row : row * depth + column;
  }

  int64_t patch_count(const ConstView& x) const;
  /// `groups * depth` stored values of `x`, less its zero point.
  void read_patch(const ConstView& x, int64_t index, std::span<float> patch) const;
};

}  // namespace rq::compression
