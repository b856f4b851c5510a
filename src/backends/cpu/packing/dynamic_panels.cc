#include "backends/cpu/packing/dynamic_panels.h"

#include <cstring>

#include "base/checked.h"

namespace rq::cpu {

DynamicPanels::DynamicPanels(const kernels::Kernels& kernels, int64_t k_groups, int64_t columns,
                             int64_t width, int64_t bias_rows)
    : kernels_(&kernels), columns_(columns), width_(width), bias_rows_(bias_rows) {
  for (int64_t k_group = 0; k_group <= k_groups; ++k_group) offsets_.push_back(narrow<int32_t>(4 * k_group));
}

void DynamicPanels::pack(const void* from, bool by_column, uint8_t* packed) const {
  const auto* source = static_cast<const uint32_t*>(from);
  for (int64_t first = 0; first < columns_; first += width_, packed += panel_bytes()) {
    const int64_t count = std::min(width_, columns_ - first);
    uint8_t* rows = packed + 4 * bias_rows_ * width_;
    std::memset(packed, 0, count == width_ ? rows - packed : panel_bytes());
    if (by_column) {
      kernels_->transpose(source + first * k_groups(), k_groups(), rows, width_, k_groups(), count, 4);
    } else {
      kernels_->copy_rows(source + first, 4 * columns_, rows, 4 * width_, k_groups(), 4 * count);
    }
  }
}

kernels::Panel DynamicPanels::panel(const uint8_t* packed, int64_t index) const {
  const auto end = static_cast<int32_t>(k_groups());
  return {.weights = reinterpret_cast<const int8_t*>(packed + index * panel_bytes()),
          .offsets = offsets_.data(),
          .singles_end = end,
          .corrections_end = end};
}

void DynamicPanels::multiply_floats(const float* left, int64_t rows, const uint8_t* packed, float* out,
                                    float min, float max) const {
  kernels_->float_gemm({kernels::dense_rows(left, rows, 4 * k_groups()), offsets_.data(),
                        static_cast<int32_t>(k_groups()), reinterpret_cast<const float*>(packed), columns_,
                        min, max, out, columns_});
}

MatrixOffsets::MatrixOffsets(const Extents& operand, const Extents& batch) {
  const int batch_rank = std::max(operand.size() - 2, 0);
  const Extents strides = broadcast_strides(operand.slice(0, batch_rank), batch);
  const int64_t size = operand.slice(batch_rank, operand.size()).product();
  for (int axis = 0; axis < batch.size(); ++axis) loops_.append(batch[axis], strides[axis] * size);
}

}  // namespace rq::cpu
