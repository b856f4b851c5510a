#pragma once

#include "ir/rewrite.h"
#include "ops/nn/conv.h"

namespace rq::lowering {

/// Makes a channels-last transposed convolution a plain one, with a set of filters for each phase of the
/// stride, and a copy that interleaves the phases. `wanted` chooses among those for which that is possible.
Rule conv_transpose_as_conv(bool (*wanted)(const ops::ConvTranspose&, int spatial_rank));

}  // namespace rq::lowering
