#include "tools/fitting/linear_layer.h"

#include "ops/math/binary.h"
#include "ops/nn/conv.h"
#include "ops/nn/gemm.h"
#include "ops/nn/matmul.h"
#include "ops/tensor/transpose.h"

namespace rq::compression {
namespace {

/// Whether a node makes [rows, kernel..., 1] of [1, kernel..., rows], as for TFLite's depthwise weights.
bool swaps_outer_axes(const Graph& graph, const Node& node) {
  const auto* transpose = node.op.as<ops::Transpose>();
  const Extents extents = transpose != nullptr ? graph.type(node.operands[0]).extents() : Extents();
  if (extents.size() < 3 || extents[0] != 1) return false;
  Axes swapped = Axes::iota(extents.size());
  std::swap(swapped[0], swapped.back());
  return transpose->order == swapped;
}

// A hybrid operator of TFLite is several nodes with one origin. They quantize its float input, multiply,
// scale the accumulators back to float and add the bias. These two functions find that input and that bias.

ValueId input_of(const Graph& graph, const Node& gemm) {
  ValueId x = gemm.operands[ops::gemm::x];
  for (const Node* node = graph.producer(x); node != nullptr; node = graph.producer(x)) {
    const bool quantizes = node->op.kind() == Kind::elementwise || node->op.kind() == Kind::conversion;
    if (!quantizes || node->origins != gemm.origins || graph.sole_reader(x) == nullptr) break;
    x = node->operands[0];
  }
  return x;
}

ValueId later_bias_of(const Graph& graph, const Node& gemm) {
  const Node* node = graph.sole_reader(gemm.result());
  for (; node != nullptr && node->origins == gemm.origins; node = graph.sole_reader(node->result())) {
    const auto* binary = node->op.as<ops::Binary>();
    if (binary != nullptr && binary->function == ops::BinaryFunction::add) return node->operands[1];
  }
  return ValueId::none;
}

/// The constant that `bias` is a view of, if nothing else reads it and it has a value for each row.
ValueId correctable(const Graph& graph, ValueId bias, size_t rows) {
  while (bias != ValueId::none && graph.sole_reader(bias) != nullptr) {
    if (graph[bias].constant)
      return std::cmp_equal(graph.type(bias).element_count(), rows) ? bias : ValueId::none;
    const Node* view = graph.producer(bias);
    bias = view != nullptr && view->op.kind() == Kind::view ? view->operands[0] : ValueId::none;
  }
  return ValueId::none;
}

/// A matrix product counts as a convolution of a list of pixels with a kernel of one tap.
ops::Volume image_of(const LinearLayer& layer, const ConstView& x) {
  if (const ops::Layout* layout = layer.op.layout()) return {x.extents(), *layout};
  const auto depth = static_cast<int64_t>(layer.depth);
  return {Extents{x.size() / depth, 1, depth}, ops::Layout::channels_last};
}

/// The input position that a tap of an output position reads, or -1 in the padding.
int64_t source_of(const ops::WindowAxis& axis, bool is_transposed, int64_t position, int64_t tap) {
  int64_t source = axis.position(position, tap);
  if (is_transposed) {
    const int64_t strided = position + axis.before - tap * axis.dilation;
    source = strided % axis.stride == 0 ? strided / axis.stride : -1;
  }
  return source >= 0 && source < axis.input ? source : -1;
}

}  // namespace

std::optional<LinearLayer> LinearLayer::of(const Graph& graph, ValueId weights) {
  const Node* node = graph.sole_reader(weights);
  const bool swapped = node != nullptr && swaps_outer_axes(graph, *node);
  if (swapped) node = graph.sole_reader(weights = node->result());
  if (node == nullptr || node->operand(ops::gemm::weights) != weights) return std::nullopt;
  return of(graph, *node, swapped);
}

std::optional<LinearLayer> LinearLayer::of(const Graph& graph, const Node& node, bool swapped) {
  if (node.op.kind() != Kind::gemm || node.operand(ops::gemm::x_zero_point) != ValueId::none)
    return std::nullopt;
  const Extents extents = graph.type(node.operands[ops::gemm::weights]).extents();
  const int rank = extents.size();
  if (rank < 2 || extents.product() == 0) return std::nullopt;

  LinearLayer layer{.op = node.op, .input = input_of(graph, node), .transposed = swapped};
  if (const auto* matmul = node.op.as<ops::MatMul>()) {
    if (swapped || extents.slice(0, rank - 2).product() != 1) return std::nullopt;
    layer.transposed = !matmul->transposed_b;
    layer.rows = extents[rank - (layer.transposed ? 1 : 2)];
  } else {
    const int first = ops::first_spatial_axis(*node.op.layout());
    const auto* conv = node.op.as<ops::Conv>();
    layer.kernel = extents.slice(first, first + rank - 2);
    layer.rows = extents[0];
    layer.groups = conv != nullptr ? conv->groups : node.op.as<ops::ConvTranspose>()->groups;
  }
  layer.depth = extents.product() / layer.rows;
  const bool is_hybrid = layer.input != node.operands[ops::gemm::x];
  layer.bias =
      correctable(graph, is_hybrid ? later_bias_of(graph, node) : node.operand(ops::gemm::bias), layer.rows);
  return layer.groups * layer.depth <= longest_patch ? std::optional(layer) : std::nullopt;
}

Matrix matrix_of(const LinearLayer& layer, const Tensor& weights, double zero) {
  const ConstView values = weights.view();
  Matrix matrix(layer.rows, layer.depth);
  for (size_t row = 0; row < layer.rows; ++row) {
    for (size_t column = 0; column < layer.depth; ++column)
      matrix[row][column] = values.number(static_cast<int64_t>(layer.weight_at(row, column))) - zero;
  }
  return matrix;
}

Patches::Patches(const LinearLayer& layer, const ConstView& x)
    : layer_(layer),
      x_(x),
      image_(image_of(layer, x)),
      channels_(image_.channels() / static_cast<int64_t>(layer.groups)) {
  const bool channels_first = layer.has_channels_first();
  tap_stride_ = channels_first ? 1 : channels_;
  channel_stride_ = channels_first ? layer.kernel.product() : 1;
  if (const auto* conv = layer.op.as<ops::Conv>())
    window_ = ops::volume_window(conv->window, x.extents(), conv->layout, layer.kernel);
  if (const auto* conv = layer.op.as<ops::ConvTranspose>())
    window_ = ops::volume_window(*conv, x.extents(), conv->layout, layer.kernel);
}

void Patches::read(int64_t index, std::span<float> patch) const {
  const bool is_transposed = layer_.op.is<ops::ConvTranspose>();
  const auto& [front, down, across] = window_;
  const int64_t row = index / across.output;
  const int64_t plane = row / down.output;
  std::ranges::fill(patch, 0.0F);
  for (int64_t i = 0; i < front.kernel; ++i) {
    const int64_t z = source_of(front, is_transposed, plane % front.output, i);
    for (int64_t j = 0; z >= 0 && j < down.kernel; ++j) {
      const int64_t y = source_of(down, is_transposed, row % down.output, j);
      for (int64_t k = 0; y >= 0 && k < across.kernel; ++k) {
        const int64_t x = source_of(across, is_transposed, index % across.output, k);
        if (x >= 0)
          read_pixel(offset_of({plane / front.output, z, y, x}, image_.strides),
                     (i * down.kernel + j) * across.kernel + k, patch);
      }
    }
  }
}

// A patch has the order of a row of weights: [taps, channels] with channels last, and otherwise [channels,
// taps].
void Patches::read_pixel(int64_t from, int64_t tap, std::span<float> patch) const {
  const double zero_point = x_.quantization().zero_point();
  const int64_t input_stride = image_.strides.back();
  for (int64_t to = tap * tap_stride_; to < std::ssize(patch); to += static_cast<int64_t>(layer_.depth)) {
    for (int64_t channel = 0; channel < channels_; ++channel, from += input_stride)
      patch[to + channel * channel_stride_] = static_cast<float>(x_.number(from) - zero_point);
  }
}

}  // namespace rq::compression
