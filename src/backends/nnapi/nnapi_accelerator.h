// Android's Neural Networks API as an accelerator.
#pragma once

#include "backends/accelerator.h"

namespace rq::nnapi {

/// Fails if the library cannot be loaded, or has no such device.
std::unique_ptr<Accelerator> make_accelerator(const AcceleratorOptions& options);

}  // namespace rq::nnapi
