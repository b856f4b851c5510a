// Inputs for measuring a model when the user has none.
#pragma once

#include <optional>

#include "runtime/model.h"
#include "tools/inputs/shapes.h"

namespace rq {

/// The `assumed_extents` of each input. Empty if one has none, or no element type.
std::optional<std::vector<Extents>> assumed_input_shapes(const Model& model);

/// The normalized graph for those shapes, or with its open ones if they cannot be assumed.
Graph graph_for_assumed_inputs(const Model& model);

/// Fails if the shape cannot be assumed.
Type assumed_type(const PortInfo& input);

/// The same values on every call: noise over the range of an 8- or 16-bit type, in [-1, 1) for floats, and
/// zero for wider integers, which are likely to be indices.
Tensor made_up_input(const PortInfo& input);
std::vector<Tensor> made_up_inputs(const Model& model);

}  // namespace rq
