// An emitter writes the C code for a node. To pass the node on to the operator's next emitter, it returns
// false before it has changed the context. For a node that no emitter could take, it calls `refuse`.
#pragma once

#include "backends/c/emit_context.h"
#include "backends/c/ranges.h"
#include "ir/op_table.h"

namespace rq::ops {
struct Resize;
}

namespace rq::c {

using EmitterTable = OpTable<bool(EmitContext&)>;

bool has_emitter(const Op& op);
/// Whether the node is a rare form of an operator that has an emitter, which only its expansion covers.
bool is_unrolled_recurrence(const Graph& graph, const Node& node);
/// Throws `Unsupported` if no emitter takes the node.
void emit(EmitContext& context);

/// Whether a Resize node changes this axis.
bool is_resampled(const EmitContext& context, const ops::Resize& op, int axis);

}  // namespace rq::c
