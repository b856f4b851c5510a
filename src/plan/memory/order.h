// Choosing the order in which the steps run.
#pragma once

#include "plan/memory/timeline.h"

namespace rq::memory {

/// In the problem's own order, unless one with a lower peak is found.
Timeline best_timeline(const Problem& problem);

}  // namespace rq::memory
