// Packing 9-bit weights into the panels of kernels/gemm.h, so that the fast multiplication is exact.
#pragma once

#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/function_ref.h"
#include "kernels/kernels.h"

namespace rq::cpu {

/// A row of the left matrix is read in segments: runs of bytes that lie together in memory. Each is padded
/// to whole words, with zero weights.
struct Segments {
  int64_t count = 1;
  int64_t length = 0;

  int64_t words_each() const { return (length + 3) / 4; }
  int64_t words() const { return count * words_each(); }
};

class PackedPanels {
 public:
  /// Writes one column's weights, each within +-255, segment after segment with no padding.
  using ReadColumn = FunctionRef<void(int64_t column, std::span<int16_t> weights)>;

  PackedPanels(const kernels::Kernels& kernels, int64_t columns, Segments segments, ReadColumn read);

  const kernels::Panel* panels() const { return panels_.data(); }
  int64_t bytes() const { return bytes_; }

 private:
  std::vector<kernels::Panel> panels_;
  Buffer weights_;
  std::vector<int32_t> repair_words_;
  int64_t bytes_ = 0;
};

}  // namespace rq::cpu
