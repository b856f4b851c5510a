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

/// Panels for one arrangement of the left matrix. It borrows their weights.
class PanelList {
 public:
  PanelList() = default;
  PanelList(PanelList&&) = default;
  PanelList& operator=(PanelList&&) = default;

  const kernels::Panel* panels() const { return panels_.data(); }

 private:
  friend class PackedPanels;
  void link();

  std::vector<kernels::Panel> panels_;
  std::vector<int32_t> offsets_;
};

class PackedPanels {
 public:
  /// Writes one column's weights, each within +-255, segment after segment with no padding.
  using ReadColumn = FunctionRef<void(int64_t column, std::span<int16_t> weights)>;

  PackedPanels(const kernels::Kernels& kernels, int64_t columns, Segments segments, ReadColumn read);

  /// For rows whose words are adjacent.
  const PanelList& dense() const { return dense_; }
  /// For rows with each word at its own offset.
  PanelList for_offsets(std::span<const int32_t> word_offsets) const;
  int64_t bytes() const { return bytes_; }

 private:
  PanelList dense_;
  std::vector<Buffer> chunks_;
  int64_t bytes_ = 0;
};

}  // namespace rq::cpu
