#include "backends/cpu/tensor_parts.h"

#include "ops/tensor/concat.h"

namespace rq::cpu {

std::map<ValueId, TensorPart> find_tensor_parts(const BoundGraph& graph, std::span<const ValueId> owners,
                                                const std::vector<bool>& in_arena) {
  std::map<ValueId, TensorPart> parts;
  const auto bytes = [&](ValueId value) { return graph.type(value).byte_count(); };
  const auto is_fixed = [&](ValueId value) { return graph.graph().type(value).is_static(); };
  const auto place = [&](ValueId part, ValueId whole, int64_t offset) {
    if (in_arena[index_of(part)] && in_arena[index_of(whole)] && bytes(whole) <= INT32_MAX)
      parts.try_emplace(owners[index_of(part)],
                        TensorPart{owners[index_of(whole)], static_cast<int32_t>(offset)});
  };
  for (const Node* node : graph.nodes) {
    const auto* concat = node->op.as<ops::Concat>();
    const auto* copy = node->op.as<ops::StridedCopy>();
    if ((concat == nullptr && copy == nullptr) || !is_fixed(node->result()) ||
        !std::ranges::all_of(node->operands, is_fixed) || graph.touches_empty_tensor(*node))
      continue;
    const ValueId result = node->result();
    const Extents extents = graph.type(result).extents();
    if (concat != nullptr && extents.slice(0, normalize_axis(concat->axis, extents.size())).product() == 1) {
      for (int64_t offset = 0; const ValueId operand : node->operands)
        place(operand, result, std::exchange(offset, offset + bytes(operand)));
    }
    // A small slice would keep much memory in use. One whose start follows from the shapes has no fixed
    // place.
    if (copy != nullptr && node == &graph.source_of(*node) && is_one_run(*copy) &&
        4 * bytes(result) >= bytes(node->operands[0]))
      place(result, node->operands[0], copy->offset * bytes_of(graph.type(result).dtype));
  }
  for (auto start = parts.begin(); start != parts.end(); ++start) {
    std::vector<TensorPart*> path;
    for (auto at = start; at != parts.end(); at = parts.find(at->second.whole)) path.push_back(&at->second);
    for (size_t i = path.size() - 1; i-- > 0;)
      *path[i] = {path[i + 1]->whole, path[i]->byte_offset + path[i + 1]->byte_offset};
  }
  return parts;
}

}  // namespace rq::cpu
