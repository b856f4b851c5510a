// Inputs for measuring a model when the user has none.
#pragma once

#include <optional>

#include "runtime/model.h"

namespace rq {

/// The shape of an input with an open leading (batch) dimension taken as 1. Empty if more is unknown.
std::optional<Extents> assumed_extents(const Shape& shape);

/// The same values on every call: noise over the range of an 8- or 16-bit type, in [-1, 1) for floats, and
/// zero for wider integers, which are likely to be indices. Fails if the shape cannot be assumed.
Tensor made_up_input(const PortInfo& input);

}  // namespace rq
