// The weights of a depthwise convolution. kernels/windows.h has the layouts.
#pragma once

#include "backends/cpu/packing/filters.h"

namespace rq::cpu {

/// The fields of `kernels::Depthwise`.
struct DepthwiseFilters {
  Buffer weights;
  bool stacked = false;
  StageBlocks stage;
};

/// Null where `pack_gemm_filters` would be.
std::shared_ptr<const DepthwiseFilters> pack_depthwise_filters(const Layer& layer, int height, int width,
                                                               int64_t joined, bool may_stack);

}  // namespace rq::cpu
