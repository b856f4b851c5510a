// The weights of a 3x3 convolution, after Winograd's transform.
#pragma once

#include "backends/cpu/packing/filters.h"

namespace rq::cpu {

struct WinogradFilters {
  Buffer weights;
  StageBlocks stage;
};

/// The output channels that go through Winograd's products together, in whole panels.
int64_t winograd_block_columns(const kernels::Kernels& kernels, int64_t columns);
/// For each such block, and each position of the transform, the panels of a `WideGemm`. Null where
/// `pack_gemm_filters` would be, or if a weight or a sum is too large for that tile.
std::shared_ptr<const WinogradFilters> pack_winograd_filters(const Layer& layer, int tile);

}  // namespace rq::cpu
