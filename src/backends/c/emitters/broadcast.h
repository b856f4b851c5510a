// Elementwise operators whose operands are broadcast.
#pragma once

#include "backends/c/site.h"

namespace rq::c {

/// Calls `kernel(before..., x, x_step, x1, x1_step, ..., y, count)` for each run of the result. A step is 1,
/// or 0 where one element serves the whole run. It tells the planner what that allows.
void call_for_each_run(Site& site, const std::string& kernel, std::vector<Expression> before,
                       const std::vector<size_t>& operands);

}  // namespace rq::c
