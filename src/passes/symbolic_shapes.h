// Naming the dynamic dimensions of a graph, so that it can be lowered once for all its shapes.
#pragma once

#include <span>
#include <string>

#include "ir/graph.h"

namespace rq {

/// A tensor of at most so many elements may be shape arithmetic, which is evaluated when a shape is bound.
inline constexpr int64_t longest_shape_list = 64;

/// Gives every dynamic dimension a name, of which two are equal only where the extents will be, and finds the
/// extents that shape arithmetic leaves static. Shape arithmetic that is constant is folded, and of any that
/// is repeated only the first stays. `observed`, unless empty, has a static type for each value, from which a
/// rank that cannot be inferred is taken.
///
/// All this holds for inputs on which the graph is valid, and even then an empty tensor or another rank can
/// contradict it. `ShapeBinder` therefore checks it for each shape.
void name_dimensions(Graph& graph, std::span<const Type* const> observed = {});

/// Drops the names, which in a model's file promise nothing.
void forget_dimension_names(Graph& graph);

/// Two nodes with the same key have results of the same shapes. Empty if a dimension has no name.
std::string shape_key(const Graph& graph, const Node& node);

}  // namespace rq
