// The nodes that quantizing is for: convolutions, matrix products and embedding tables.
#pragma once

#include "tools/fitting/linear_layer.h"
#include "tools/fitting/matrix.h"
#include "tools/quantize/scheme.h"

namespace rq::quantizing {

using compression::LinearLayer;
using compression::Matrix;

struct Layer {
  /// Empty for a table, and for a product of two activations.
  std::optional<LinearLayer> linear{};
  ValueId weights = ValueId::none;
  /// No other node reads the weights, so they may be fitted or scaled for this one.
  bool owns_weights = false;
};
using Layers = std::map<NodeId, Layer>;

/// The node as a matrix, if it has constant weights of f32, and no bias but a constant one.
std::optional<LinearLayer> linear_layer_of(const Graph& graph, const Node& node);
/// The axis of the channels in a layer's input and result, counted from the back.
int channel_axis_of(const LinearLayer& layer);
Tensor tensor_of(const LinearLayer& layer, const Matrix& matrix, const Type& type);

/// Those for which the scheme has a kernel that gains. Fails if a weight is not finite.
Layers find_layers(const Graph& graph, const Scheme& scheme);

}  // namespace rq::quantizing
