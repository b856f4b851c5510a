#include "ops/layout/as_strided_copy.h"

#include <algorithm>

#include "ops/tensor/gather.h"

namespace rq::ops {
namespace {

/// A gather whose indices are constant and evenly spaced is a slice.
std::vector<StridedCopy> gather_as_copy(const Node& node, const Tensor* indices, StridedCopy copy) {
  if (indices == nullptr) return {};
  const int axis = normalize_axis(node.op.as<Gather>()->axis, copy.counts.size());
  std::vector<int64_t> picked = indices->view().integers();
  for (int64_t& index : picked) {
    if (index < -copy.counts[axis] || index >= copy.counts[axis]) return {};
    if (index < 0) index += copy.counts[axis];
  }
  const int64_t step = picked.size() > 1 ? picked[1] - picked[0] : 0;
  if (std::adjacent_find(picked.begin(), picked.end(), [&](int64_t a, int64_t b) { return b - a != step; }) !=
      picked.end())
    return {};
  copy.offset = picked[0] * copy.strides[axis];
  copy.counts[axis] = std::ssize(picked);
  copy.strides[axis] *= step;
  return {copy};
}

}  // namespace

std::vector<StridedCopy> as_strided_copies(const Node& node, FunctionRef<const Type&(ValueId)> type_of,
                                           const Tensor* indices) {
  const auto is_empty = [&](ValueId value) { return type_of(value).shape.is_empty(); };
  if (node.op.kind() != Kind::movement || is_empty(node.operands[0]) ||
      std::ranges::all_of(node.results, is_empty))
    return {};
  const Extents in = type_of(node.operands[0]).extents();
  std::vector<Extents> outs(node.results.size());
  std::ranges::transform(node.results, outs.begin(), [&](ValueId out) { return type_of(out).extents(); });
  if (node.op.is<Gather>()) return gather_as_copy(node, indices, {0, in, strides_of(in), outs[0]});
  std::vector<StridedCopy> copies;
  copies.reserve(outs.size());
  for (const StridedRead& read : node.op.strided_reads(in, outs))
    copies.push_back({read.offset, read.counts, read.strides, outs[copies.size()]});
  return copies;
}

}  // namespace rq::ops
