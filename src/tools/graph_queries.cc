#include "tools/graph_queries.h"

#include <cmath>

#include "ops/math/softmax.h"
#include "ops/nn/fixed_point_softmax.h"
#include "ops/quant/quantize.h"
#include "ops/quant/table_softmax.h"
#include "plan/node_names.h"

namespace rq::comparing {
namespace {

/// Bounds each walk along a chain, so that the work stays linear in the number of nodes.
constexpr int longest_chain = 16;

}  // namespace

std::vector<bool> data_values(const Graph& graph) {
  std::vector<bool> is_data(graph.value_count());
  for (const Port& input : graph.inputs()) is_data[index_of(input.value)] = true;
  for (const NodeId id : graph.nodes()) {
    const std::vector<ValueId> reads = graph[id].reads();
    const bool from_data =
        graph[id].op.kind() != Kind::shape_query &&
        std::any_of(reads.begin(), reads.end(), [&](ValueId read) { return is_data[index_of(read)]; });
    for (const ValueId result : graph[id].results)
      is_data[index_of(result)] = from_data && graph[result].use_count() > 0;
  }
  return is_data;
}

bool is_conversion(const Node& node) {
  return (node.op.kind() == Kind::conversion && node.results.size() == 1) || node.op.is<ops::Reinterpret>();
}

bool is_copy(const Node& node) {
  return (node.op.kind() == Kind::view || node.op.kind() == Kind::movement) && !is_conversion(node);
}

ValueId source_of_copies(const Graph& graph, ValueId value) {
  for (int distance = 0; distance < longest_chain; ++distance) {
    const Node* node = graph.producer(value);
    if (node == nullptr || !(is_copy(*node) || is_conversion(*node))) break;
    value = node->operands[0];
  }
  return value;
}

ValueId logits_of(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(source_of_copies(graph, value));
  const bool is_softmax =
      node != nullptr && node->op.is<ops::Softmax, ops::FixedPointSoftmax, ops::TableSoftmax>();
  return is_softmax ? node->operands[0] : value;
}

Origin origin_of(const Graph& graph, const Node& node) {
  Origin origin = principal_origin(graph, node);
  if (origin.name.empty()) origin.name = graph[node.result()].name;
  return origin;
}

std::string name_of(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  return graph[value].name.empty() && node != nullptr ? origin_of(graph, *node).name : graph[value].name;
}

std::optional<TensorRange> representable_range(const Graph& graph, ValueId value) {
  const Type& type = graph.type(value);
  const Node* node = graph.producer(value);
  const ops::Clamp clamp = node != nullptr && node->op.clamp() != nullptr ? *node->op.clamp() : ops::Clamp{};
  if (is_float(type.dtype)) return TensorRange{clamp.min, clamp.max};
  if (!type.quantization.is_per_tensor() || !std::isnormal(type.quantization.scale())) return std::nullopt;
  const IntegerRange stored = clamp.range(type.dtype);
  // In float32, as `Dequantize` computes it, so that a value at an end is within the range.
  const float scale = type.quantization.scale();
  const int64_t zero_point = type.quantization.zero_point();
  const auto [low, high] = std::minmax({scale * static_cast<float>(stored.min - zero_point),
                                        scale * static_cast<float>(stored.max - zero_point)});
  return TensorRange{low, high, std::abs(scale)};
}

int channel_axis(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  for (int distance = 0; node != nullptr && distance < longest_chain; ++distance) {
    const ops::Layout* layout = node->op.layout();
    if (node->op.kind() == Kind::gemm)
      return layout != nullptr && *layout == ops::Layout::channels_first ? 1 : -1;
    if (is_copy(*node)) break;
    node = graph.producer(node->operand(0));
  }
  return -1;
}

}  // namespace rq::comparing
