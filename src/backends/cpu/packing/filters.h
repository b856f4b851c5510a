// The constant weights and biases of a convolution or matrix product, in the forms that the kernels read.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/packing/panels.h"
#include "backends/cpu/packing/stage_blocks.h"
#include "backends/cpu/site.h"

namespace rq::cpu {

/// Whether the node multiplies u8 by constant weights of at most 8 bits, and gives u8 or the plain sums.
/// Output channels are on axis 0 of the weights.
bool has_byte_filters(const Site& site, const ops::Clamp& clamp);
/// Whether it multiplies f32 by constant weights.
bool has_float_filters(const Site& site);

/// One group's output channels.
struct GemmFilters {
  PackedPanels panels;
  StageBlocks stage;
  std::vector<int32_t> weight_sums;  ///< Only where the input's zero point arrives at run time.
};
using GroupFilters = std::vector<GemmFilters>;

struct DepthwiseFilters {
  Buffer weights;
  StageBlocks stage;
};

/// Each is null if a sum could leave 32 bits, or if no output stage follows the rounding rule.
std::shared_ptr<const GroupFilters> pack_gemm_filters(const Site& site, int64_t groups, Segments segments,
                                                      const ops::Rescale& rescale, const ops::Clamp& clamp);
std::shared_ptr<const DepthwiseFilters> pack_depthwise_filters(const Site& site, int height, int width,
                                                               const ops::Rescale& rescale,
                                                               const ops::Clamp& clamp);

/// As `FloatGemm` and `FloatDepthwise` take them.
std::shared_ptr<const Buffer> pack_float_filters(const Site& site, int64_t groups);
std::shared_ptr<const Buffer> pack_float_depthwise_filters(const Site& site);

}  // namespace rq::cpu
