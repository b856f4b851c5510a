// Packs the right operand of a GEMM quickly enough to do it on each run. There are no corrections.
#pragma once

#include "backends/cpu/op_kernel.h"
#include "ir/type.h"
#include "kernels/kernels.h"
#include "ops/tensor/strided.h"

namespace rq::cpu {

class DynamicPanels {
 public:
  static DynamicPanels of_floats(const kernels::Kernels& kernels, int64_t depth, int64_t columns) {
    return {kernels, depth, columns, kernels.float_panel_columns, 1};
  }
  static DynamicPanels of_int16(const kernels::Kernels& kernels, int64_t depth, int64_t columns) {
    return {kernels, ceil_div(depth, 2), columns, kernels.panel_columns, 0};
  }
  static DynamicPanels of_bytes(const kernels::Kernels& kernels, int64_t depth, int64_t columns) {
    return {kernels, ceil_div(depth, 4), columns, kernels.panel_columns, 0};
  }

  int64_t k_groups() const { return std::ssize(offsets_) - 1; }
  int64_t columns() const { return columns_; }
  int64_t panel_count() const { return ceil_div(columns_, width_); }
  int64_t panel_bytes() const { return 4 * (bias_rows_ + k_groups()) * width_; }
  int64_t bytes() const { return panel_count() * panel_bytes(); }

  /// The source is [column][K-group] if `by_column`, and otherwise [K-group][column].
  void pack(const void* from, bool by_column, uint8_t* packed) const;
  /// One panel of packed int8 values. Only valid on an instruction set with a dot product.
  kernels::Panel panel(const uint8_t* packed, int64_t index) const;
  /// Multiplies dense rows of floats by the packed matrix, and clamps the results.
  void multiply_floats(const float* left, int64_t rows, const uint8_t* packed, float* out,
                       float min = -__builtin_inff(), float max = __builtin_inff()) const;

 private:
  DynamicPanels(const kernels::Kernels& kernels, int64_t k_groups, int64_t columns, int64_t width,
                int64_t bias_rows);

  const kernels::Kernels* kernels_;
  int64_t columns_;
  int64_t width_;
  int64_t bias_rows_;
  std::vector<int32_t> offsets_;  ///< Includes the spare entry that `gemm` reads.
};

/// For each position in a batch, where an operand's matrix starts, in elements. Its last two axes are the
/// matrix.
class MatrixOffsets {
 public:
  MatrixOffsets(const Extents& operand, const Extents& batch);

  int64_t operator[](int64_t item) const {
    int64_t offset = 0;
    for (int axis = loops_.extents.size() - 1; axis > 0; item /= loops_.extents[axis--])
      offset += item % loops_.extents[axis] * loops_.strides[axis];
    return loops_.extents.empty() ? 0 : offset + item * loops_.strides[0];
  }

 private:
  ops::MergedAxes loops_;
};

}  // namespace rq::cpu
