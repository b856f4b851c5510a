// The constant weights and biases of a convolution or matrix product, in the forms that the kernels read.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/packing/panels.h"
#include "backends/cpu/packing/stage_blocks.h"
#include "backends/cpu/site.h"
#include "ops/nn/products.h"

namespace rq::cpu {

/// A node that multiplies operand 0 by filters, and which of its operands is what.
struct Layer {
  template <class Product>
  static Layer of(const Site& site) {
    return {site, site.op<Product>().rescale, site.op<Product>().clamp};
  }

  int64_t channels() const { return site.extents(weights)[channels_last ? 1 : 0]; }
  /// Whether it multiplies u8 by constant weights of at most 8 bits, for u8 or for sums that it does not
  /// clamp.
  bool has_byte_filters() const;
  bool has_float_filters() const;

  const Site& site;
  ops::Rescale rescale{};
  ops::Clamp clamp{};
  size_t weights = ops::products::weights;
  size_t bias = ops::products::bias;
  size_t x_zero_point = ops::products::x_zero_point;
  size_t weights_zero_point = ops::products::weights_zero_point;
  /// The weights are a matrix with a column for each output channel. Otherwise those are on axis 0.
  bool channels_last = false;
  /// So many neighbouring groups of a convolution count as one, with no weight on each other's inputs.
  int64_t joined_groups = 1;
};

/// One group's output channels.
struct GemmFilters {
  PackedPanels panels;
  StageBlocks stage;
  std::vector<int32_t> weight_sums;  ///< Only where the input's zero point arrives at run time.
};
using GroupFilters = std::vector<GemmFilters>;

/// Null if a sum could leave 32 bits, or if no output stage follows the rounding rule.
std::shared_ptr<const GroupFilters> pack_gemm_filters(const Layer& layer, int64_t groups, Segments segments);

/// As `FloatGemm` and `FloatDepthwise` take them.
std::shared_ptr<const Buffer> pack_float_filters(const Site& site, int64_t groups);
std::shared_ptr<const Buffer> pack_float_depthwise_filters(const Site& site);

}  // namespace rq::cpu
