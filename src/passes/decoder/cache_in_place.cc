#include "passes/decoder/cache_in_place.h"

#include <algorithm>

#include "ops/composer.h"
#include "ops/tensor/cached_rows.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/update_cache.h"

namespace rq {
namespace {

/// The node that makes the output, if it has the input as its first operand and is the only reader of its
/// values.
const Node* sole_update(const Graph& graph, size_t input, size_t output) {
  const Value& past = graph[graph.inputs()[input].value];
  const Value& present = graph[graph.outputs()[output].value];
  const auto reads_values = [&](NodeId reader) { return graph[reader].op.kind() != Kind::shape_query; };
  if (present.producer == NodeId::none || past.output_uses != 0 || present.output_uses != 1 ||
      past.type.quantization || std::ranges::count_if(past.readers, reads_values) != 1)
    return nullptr;
  const Node& node = graph[present.producer];
  return node.operand(0) == graph.inputs()[input].value ? &node : nullptr;
}

/// Empty unless the node appends its second operand to its first.
std::optional<int64_t> appending_axis(const Node& node) {
  if (const auto* concat = node.op.as<ops::Concat>(); concat != nullptr && node.operands.size() == 2)
    return concat->axis;
  const auto* update = node.op.as<ops::UpdateCache>();
  if (update != nullptr && !update->circular && !node.attribute_inputs.empty()) return update->axis;
  return std::nullopt;
}

}  // namespace

std::optional<int> growing_axis(const Graph& graph, size_t input, size_t output) {
  const Node* node = graph.producer(graph.outputs()[output].value);
  const Shape& past = graph.type(graph.inputs()[input].value).shape;
  const std::optional<int64_t> stated = node != nullptr ? appending_axis(*node) : std::nullopt;
  if (!stated || !past.ranked()) return std::nullopt;
  const int axis = normalize_axis(*stated, past.rank());
  return past[axis].known() ? std::nullopt : std::optional(axis);
}

std::optional<AppendedCache> append_in_place(Graph& graph, size_t input, size_t output, int64_t capacity) {
  const Node* node = sole_update(graph, input, output);
  const int axis = growing_axis(graph, input, output).value_or(0);
  if (node == nullptr || axis == 0) return std::nullopt;

  const ValueId past = graph.inputs()[input].value;
  const ValueId present = node->result();
  const ValueId added = node->operands[1];
  const bool states_positions = node->op.is<ops::UpdateCache>();
  Type room_type = graph.type(past);
  room_type.shape[axis] = capacity;
  const AppendedCache cache{axis, graph.inputs().size(), graph.outputs().size()};
  const ValueId room = graph.add_input(graph.inputs()[input].name, room_type);

  ops::Composer in(graph, node->origins);
  const ValueId starts =
      states_positions ? node->operands[ops::UpdateCache::starts] : in.extent_of(past, axis);
  const ValueId total = states_positions ? node->attribute_inputs[0].value : ValueId::none;
  const ValueId filled = in.add(ops::UpdateCache{axis}, {room, added, starts});
  const ValueId used =
      in.add_dynamic(ops::CachedRows{axis}, {filled, past, added}, {{"total", total}}, graph.type(present));
  graph.add_output(graph.outputs()[output].name, in.extent_of(used, axis));
  graph.replace(present, used);
  graph.set_output(output, filled);
  return cache;
}

bool is_scattered_into(const Graph& graph, size_t input, size_t output) {
  const Node* node = sole_update(graph, input, output);
  const auto* update = node != nullptr ? node->op.as<ops::UpdateCache>() : nullptr;
  return update != nullptr && update->capacity == 0 && !update->circular && node->attribute_inputs.empty();
}

}  // namespace rq
