#include "backends/openvino/repairs.h"

#include "ops/tensor/concat.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/slice.h"

namespace rq::openvino {
namespace {

ValueId join_far_ends(const Node& node, Builder& builder) {
  const auto* pad = node.op.as<ops::Pad>();
  if (pad == nullptr || pad->mode != ops::PadMode::wrap) return ValueId::none;
  ValueId padded = node.operands[0];
  const Extents extents = builder.type(padded).extents();
  const ops::Pad::Border border = pad->border_for(extents.size());
  for (int axis = 0; axis < extents.size(); ++axis) {
    const int64_t before = border.before[axis];
    const int64_t after = border.after[axis];
    if (std::min(before, after) < 0 || std::max(before, after) > extents[axis]) return ValueId::none;
    const auto part = [&](int64_t start, int64_t end) {
      return builder.add(ops::Slice{{start}, {end}, {axis}}, {padded});
    };
    std::vector<ValueId> parts = {padded};
    if (before > 0) parts.insert(parts.begin(), part(extents[axis] - before, extents[axis]));
    if (after > 0) parts.push_back(part(0, after));
    if (parts.size() > 1) padded = builder.add(ops::Concat{axis}, std::move(parts));
  }
  return padded == node.operands[0] ? ValueId::none : padded;
}

}  // namespace

Repair unroll_wrapped_padding() {
  return {.name = "unroll-wrapped-padding",
          .summary = "joins slices of the far ends in place of padding that wraps around",
          .of_node = join_far_ends};
}

}  // namespace rq::openvino
