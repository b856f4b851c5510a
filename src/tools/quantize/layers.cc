#include "tools/quantize/layers.h"

#include <cmath>

#include "ops/nn/conv.h"
#include "ops/nn/gemm.h"
#include "ops/nn/matmul.h"
#include "ops/tensor/gather.h"
#include "tools/quantize/graph_copy.h"

namespace rq::quantizing {
namespace {

bool is_embedding(const Graph& graph, const Node& node) {
  constexpr int64_t least_size = 4096;
  constexpr int64_t least_width = 16;
  const auto* gather = node.op.as<ops::Gather>();
  if (gather == nullptr || gather->axis != 0 || float_constant(graph, node.operands[0]) == nullptr)
    return false;
  const Extents extents = graph.type(node.operands[0]).extents();
  return extents.size() == 2 && extents[1] >= least_width && extents.product() >= least_size;
}

bool is_finite_constant(const Tensor* tensor) {
  return tensor == nullptr ||
         std::ranges::all_of(tensor->view().as<float>(), [](float each) { return std::isfinite(each); });
}

/// A dynamically quantized convolution is slower than a float one in ONNX Runtime, and with groups in LiteRT.
bool gains_without_fixed_scales(const Graph& graph, const Node& node, const Scheme& scheme) {
  if (const auto* conv = node.op.as<ops::Conv>()) return scheme.makes_hybrids() && conv->groups == 1;
  return node.op.is<ops::MatMul>() && graph.type(node.operands[ops::gemm::weights]).shape.rank() == 2;
}

std::optional<Layer> layer_of(const Graph& graph, const Node& node, const Scheme& scheme) {
  // A table that holds infinity is one of masks.
  if (is_embedding(graph, node) && is_finite_constant(graph.constant(node.operands[0])))
    return Layer{.weights = node.operands[0]};
  if (node.op.kind() != Kind::gemm || graph.type(node.result()).dtype != DType::f32) return std::nullopt;
  for (const ValueId operand : node.operands) {
    require(is_finite_constant(float_constant(graph, operand)),
            "{}: expected finite weights, found NaN or infinity", describe(node));
  }
  const bool is_matmul = node.op.is<ops::MatMul>();
  const ValueId weights = node.operands[ops::gemm::weights];
  if (std::optional<LinearLayer> linear = linear_layer_of(graph, node)) {
    if (!scheme.has_fixed_scales() && !gains_without_fixed_scales(graph, node, scheme)) return std::nullopt;
    return Layer{std::move(linear), weights, graph[weights].use_count() == 1};
  }
  const bool has_bias = node.operand(ops::gemm::bias) != ValueId::none;
  return is_matmul && scheme.has_fixed_scales() && !has_bias ? std::optional(Layer{}) : std::nullopt;
}

}  // namespace

std::optional<LinearLayer> linear_layer_of(const Graph& graph, const Node& node) {
  if (node.op.kind() != Kind::gemm || float_constant(graph, node.operands[ops::gemm::weights]) == nullptr)
    return std::nullopt;
  std::optional<LinearLayer> layer = LinearLayer::of(graph, node);
  const ValueId bias = node.operand(ops::gemm::bias);
  if (!layer || (bias != ValueId::none && float_constant(graph, bias) == nullptr)) return std::nullopt;
  layer->input = node.operands[ops::gemm::x];
  layer->bias = bias;
  return layer;
}

int channel_axis_of(const LinearLayer& layer) {
  return layer.has_channels_first() ? -1 - layer.kernel.size() : -1;
}

Tensor tensor_of(const LinearLayer& layer, const Matrix& matrix, const Type& type) {
  return Tensor::make(type, [&](const View& view) {
    const std::span<float> values = view.as<float>();
    for (size_t row = 0; row < layer.rows; ++row) {
      for (size_t column = 0; column < layer.depth; ++column)
        values[layer.weight_at(row, column)] = static_cast<float>(matrix[row][column]);
    }
  });
}

Layers find_layers(const Graph& graph, const Scheme& scheme) {
  Layers layers;
  for (const NodeId id : graph.nodes()) {
    if (std::optional<Layer> layer = layer_of(graph, graph[id], scheme))
      layers.emplace(id, std::move(*layer));
  }
  return layers;
}

}  // namespace rq::quantizing
