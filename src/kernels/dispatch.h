// Choosing the kernels for this processor.
#pragma once

#include <span>
#include <string_view>

#include "kernels/kernels.h"

namespace rq::kernels {

/// Those that this processor can run, the fastest first. The last is always "scalar", which is portable C++.
std::span<const Kernels* const> available_kernels();

/// The fastest if `isa` is empty. Fails on a name that is unknown or that this processor lacks.
const Kernels& select_kernels(std::string_view isa);

}  // namespace rq::kernels
