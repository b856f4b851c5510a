// Patterns for float32 formulas. Sums and products match with their operands in either order.
#pragma once

#include "ir/pattern.h"
#include "ops/math/binary.h"
#include "ops/math/unary.h"

namespace rq::formulas {

Pattern binary(ops::BinaryFunction function, const Pattern& a, const Pattern& b);
Pattern unary(ops::UnaryFunction function, const Pattern& x);

Pattern plus(const Pattern& a, const Pattern& b);
Pattern times(const Pattern& a, const Pattern& b);
Pattern over(const Pattern& a, const Pattern& b);

/// The same, or `a` alone.
Pattern maybe_plus(const Pattern& a, const Pattern& b);
Pattern maybe_times(const Pattern& a, const Pattern& b);
Pattern maybe_over(const Pattern& a, const Pattern& b);

/// An f32 constant with one element: any, or this one.
Pattern number();
Pattern number(float value);
/// An f32 constant whose extents are all 1, except perhaps the last.
Pattern row_constant();

bool is_last_axis(int64_t axis, const Shape& shape);
/// For the result of a `MatMul`: whether that has no bias, rescale or clamp.
bool is_bare_matmul(const Graph& graph, ValueId value);

/// Whether broadcasting `operand` may leave `shape` as it is, where that is at least of `least_rank`. With
/// dynamic extents, a kernel has to check again. True if the operand was not matched.
bool broadcasts_to(const Match& match, const Pattern& operand, const Shape& shape, int least_rank = 0);

/// Whether no constant that the matched nodes read adds axes to `x`, which is at least of `least_rank`.
bool constants_keep_rank(const Match& match, const Pattern& x, int least_rank = 0);

}  // namespace rq::formulas
