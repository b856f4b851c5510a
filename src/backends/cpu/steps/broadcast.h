#pragma once

#include "backends/cpu/site.h"

namespace rq::cpu {

/// A step that hands the broadcast operands 0 and 1 to `combine` as rows, made as long as they can be.
Step broadcast_step(std::string kernel, const Site& site, double cycles_per_element,
                    std::function<void(const kernels::Pairs&)> combine);

}  // namespace rq::cpu
