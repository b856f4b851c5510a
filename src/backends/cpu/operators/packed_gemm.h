// A GEMM with packed weights, as used by convolutions and fully connected layers. Weights of 8 bits must be
// constant, and float ones may also be computed by the graph.
#pragma once

#include <optional>

#include "backends/cpu/packing/filters.h"
#include "backends/cpu/packing/float_filters.h"

namespace rq::cpu {

class PackedGemm {
 public:
  /// Returns nothing if the node is not supported. `starts` has the byte offset in a row of each segment of
  /// `length` elements. Convolution group g reads the same segments, g * `length` elements further on.
  static std::optional<PackedGemm> make(const GemmLayer& layer, int64_t groups,
                                        const std::vector<int64_t>& starts, int64_t length);

  /// Makes the results float(acc) * (the scalar operand * scale) + bias, with a scale and a bias for each
  /// column. It applies only if the input's zero point is dynamic.
  struct Dequantization {
    size_t scalar_operand = 0;
    SharedFloats scales;
    SharedFloats biases;
    /// An operand with an i32 for each column, which is first added to the accumulator modulo 2^32.
    std::optional<size_t> addend_operand{};
  };
  void set_dequantization(Dequantization dequantize) { dequantize_ = std::move(dequantize); }

  /// The index of the operand that holds the input's zero point, if that is only known at run time.
  std::optional<size_t> dynamic_zero_point() const { return dynamic_zero_point_; }
  /// For `OpKernel::packed_from`.
  size_t packed_from() const;
  std::string kernel() const { return floats_ ? "float gemm" : "gemm"; }

  int64_t columns() const { return groups_ * columns_; }
  int64_t weight_bytes() const { return weight_bytes_; }
  int64_t out_row_bytes() const { return columns() * out_element_bytes_; }
  /// Whole tiles whose results fit in the first-level cache, or more if the weights do not stay in the
  /// second.
  int64_t rows_for_rider() const {
    return block_panels_ < panel_count() ? 384 : round_up(ceil_div(16 << 10, out_row_bytes()), 24);
  }
  /// Panels are numbered consecutively across the convolution groups.
  int64_t panel_count() const { return groups_ * panels_per_group_; }

  /// How the work is split among threads: by rows of the activations, or by panels of the weights.
  struct Work {
    WorkSplit split;
    bool by_panels = false;
  };
  Work split(const KernelContext& context, int64_t rows) const;

  /// If the input's zero point is dynamic, `prepare` folds it into the initial accumulators. It writes those,
  /// or the panels of computed weights, to the first `shared_bytes` of the kernel's shared scratch.
  int64_t shared_bytes() const;
  void prepare(const KernelCall& call) const;

  /// `out` is the start of the first row's results.
  void run(const KernelCall& call, const kernels::Rows& rows, int64_t first_panel, int64_t last_panel,
           uint8_t* out) const;

 private:
  /// Completes the epilogue of the vector of columns from `first` on.
  void prepare_scaling(const KernelCall& call, int64_t first, uint32_t* block) const;
  PackedGemm() = default;
  void run_block(const KernelCall& call, kernels::Rows rows, int64_t group, int64_t first_panel,
                 int64_t last_panel, uint8_t* out) const;
  kernels::EpilogueKind dynamic_epilogue() const {
    return dequantize_ ? kernels::EpilogueKind::dequantize : kernels::EpilogueKind::accumulators;
  }
  int64_t slots_per_group() const { return panels_per_group_ * panel_columns_; }

  const kernels::Kernels* kernels_ = nullptr;
  std::shared_ptr<const GroupFilters> bytes_;
  std::shared_ptr<const std::vector<PanelList>> windowed_;  ///< Per group. Null if a row is one segment.
  std::optional<FloatFilters> floats_;
  /// Of each K-group in a row. Bytes need them only for `windowed_`.
  std::vector<int32_t> offsets_;
  int64_t k_groups_ = 0;
  ops::Clamp clamp_;
  std::optional<size_t> dynamic_zero_point_;
  std::optional<Dequantization> dequantize_;
  int64_t groups_ = 1;
  int64_t group_stride_ = 0;
  int64_t columns_ = 0;  ///< In one group.
  int64_t out_element_bytes_ = 1;
  int64_t panel_columns_ = 0;
  int64_t panels_per_group_ = 0;
  int64_t weight_bytes_ = 0;
  int64_t block_panels_ = 0;  ///< How many panels stay in L2 while the rows stream past.
};

}  // namespace rq::cpu
