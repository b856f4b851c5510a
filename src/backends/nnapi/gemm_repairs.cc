#include <cmath>

#include "backends/nnapi/filters.h"
#include "backends/nnapi/repairs.h"
#include "numerics/rounding.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/strided.h"

namespace rq::nnapi {
namespace {

/// The weights of a GEMM with 8-bit activations, constant quantized weights and no computed bias, or null.
const Tensor* weights_of_gemm(const Graph& graph, const Node& node) {
  if (node.op.kind() != Kind::gemm || node.operands.size() > 3) return nullptr;
  const Tensor* weights = graph.constant(node.operands[1]);
  const bool has_constant_bias = node.operand(2) == ValueId::none || graph[node.operand(2)].constant;
  const Type& x = graph.type(node.operands[0]);
  const bool fits = weights != nullptr && weights->type().quantization &&
                    weights->type().element_count() > 0 && is_8_bit(x.dtype) && x.element_count() > 0 &&
                    has_constant_bias;
  return fits ? weights : nullptr;
}

/// Whether the GEMM outputs its raw accumulator, whose scale is the product of its operands' scales, and
/// every reader dequantizes or requantizes that.
bool is_open_product(const Graph& graph, const Node& node) {
  const Tensor* weights = weights_of_gemm(graph, node);
  const Value& sum = graph[node.result()];
  if (weights == nullptr || bits_of(sum.type.dtype) < 32 || sum.output_uses > 0) return false;
  const Quantization& scales = weights->type().quantization;
  const float x_scale = graph.type(node.operands[0]).quantization.scale();
  bool is_plain_sum =
      !*node.op.rescale() && node.op.clamp()->is_open() && sum.type.quantization.size() == scales.size();
  for (int64_t c = 0; is_plain_sum && c < scales.size(); ++c)
    is_plain_sum = sum.type.quantization.scale(c) == x_scale * scales.scale(c) &&
                   sum.type.quantization.zero_point(c) == 0;
  return is_plain_sum && std::all_of(sum.readers.begin(), sum.readers.end(), [&](NodeId id) {
           const auto* requantize = graph[id].op.as<ops::Requantize>();
           return graph[id].operands.size() == 1 &&
                  (graph[id].op.is<ops::Dequantize>() || (requantize != nullptr && requantize->rescale));
         });
}

ValueId product_in_float(const Node& node, Builder& builder) {
  std::vector<ValueId> operands = {builder.add(ops::Dequantize{}, {node.operands[0]}),
                                   builder.add(ops::Dequantize{}, {node.operands[1]})};
  if (const Tensor* bias = builder.graph().constant(node.operand(2))) {
    const Quantization& steps = builder.type(node.result()).quantization;
    operands.push_back(
        builder.constant(Tensor::make({DType::f32, bias->type().shape}, [&](const View& reals) {
          for (int64_t c = 0; c < reals.size(); ++c)
            reals.set_number(c, bias->view().number(c) * steps.scale(c));
        })));
  }
  return builder.add(node.op, std::move(operands));
}

/// Merges each such GEMM with its readers. One that dequantizes gets a float GEMM. One that requantizes gets
/// an integer GEMM of its own, so its bytes do not change.
void close_open_products(Graph& graph) {
  for (const NodeId id : graph.nodes()) {
    if (!graph.is_live(id) || !is_open_product(graph, graph[id])) continue;
    const Node product = graph[id];
    const Readers readers = graph[product.result()].readers;
    for (const NodeId reader_id : readers) {
      const Node& reader = graph[reader_id];
      Origins origins = product.origins;
      for (const Origin& origin : reader.origins) {
        if (std::find(origins.begin(), origins.end(), origin) == origins.end()) origins.push_back(origin);
      }
      Builder builder(graph, std::move(origins));
      const auto* requantize = reader.op.as<ops::Requantize>();
      if (requantize == nullptr) {
        graph.replace(reader.result(), product_in_float(product, builder));
        continue;
      }
      const Op closed = product.op.with_rescale(requantize->rescale).with_clamp(requantize->clamp);
      graph.replace(reader.result(), builder.add(closed, product.operands, graph.type(reader.result())));
    }
  }
}

/// Negates the negative scales, and mirrors their weights to keep the real values. They are mirrored about
/// the zero point if they then fit the type, which keeps them symmetric, and otherwise about the middle of
/// its range.
Tensor with_positive_scales(const Tensor& weights) {
  const Type& type = weights.type();
  const ConstView stored = weights.view();
  const IntegerRange range = range_of(type.dtype);
  std::vector<float> scales = type.quantization.scales();
  std::vector<int32_t> zero_points = type.quantization.zero_points();
  const int axis = scales.size() == 1 ? 0 : type.quantization.axis();
  const ops::AxisSplit split(stored.extents(), axis, scales.size() == 1 ? axis : axis + 1);
  const Tensor mirrored = Tensor::make(type, [&](const View& out) {
    out.copy(0, stored, 0, stored.size());
    for (int64_t c = 0; c < split.length; ++c) {
      if (scales[c] >= 0) continue;
      int64_t sum = int64_t{2} * zero_points[c];
      for (int64_t lane = 0; lane < split.lanes(); ++lane) {
        if (!range.contains(sum - stored.integer(split.at(lane, c)))) sum = range.min + range.max;
      }
      for (int64_t lane = 0; lane < split.lanes(); ++lane)
        out.set_integer(split.at(lane, c), sum - stored.integer(split.at(lane, c)));
      scales[c] = -scales[c];
      zero_points[c] = static_cast<int32_t>(sum - zero_points[c]);
    }
  });
  return mirrored.retyped({type.dtype, type.shape, Quantization::per_axis(scales, zero_points, axis)});
}

// A channel's weights, bias and multiplier all change sign. That is exact, as ONNX's rounding is symmetric.
ValueId negate_channels(const Node& node, Builder& builder) {
  const Tensor* weights = weights_of_gemm(builder.graph(), node);
  if (weights == nullptr) return ValueId::none;
  const Quantization& given = weights->type().quantization;
  ops::Rescale rescale = *node.op.rescale();
  std::vector<Multiplier>& multipliers = rescale.multipliers;
  if (std::ranges::none_of(given.scales(), [](float each) { return each < 0; }) ||
      rescale.rounding != Rounding::float32 || std::ssize(multipliers) != given.size())
    return ValueId::none;
  for (int64_t c = 0; c < given.size(); ++c) {
    if (given.scale(c) < 0) multipliers[c] = Multiplier::exactly(static_cast<float>(-multipliers[c].value()));
  }
  const Op op = node.op.with_rescale(rescale);
  std::vector<ValueId> operands = {node.operands[0], builder.constant(with_positive_scales(*weights))};
  if (const Tensor* bias = builder.graph().constant(node.operand(2))) {
    operands.push_back(
        builder.constant(Tensor::make({bias->type().dtype, bias->type().shape}, [&](const View& out) {
          for (int64_t c = 0; c < out.size(); ++c)
            out.set_number(c, bias->view().number(c) * (given.scale(c) < 0 ? -1 : 1));
        })));
  }
  return builder.add(op, std::move(operands), builder.type(node.result()));
}

ValueId convolve_rows(const Node& node, Builder& builder) {
  const auto* matmul = node.op.as<ops::MatMul>();
  const Tensor* weights = matmul == nullptr ? nullptr : weights_of_gemm(builder.graph(), node);
  if (weights == nullptr || !matmul->rescale || weights->type().shape.rank() != 2) return ValueId::none;
  const Type& b = weights->type();
  const Axes order = matmul->transposed_b ? Axes{0, 1} : Axes{1, 0};
  const Extents rows = b.extents().permuted(order);
  const Tensor filter({b.dtype, {rows[0], 1, 1, rows[1]}, b.quantization.on_axis(0)},
                      transposed_bytes(weights->bytes(), b.dtype, b.extents(), order));
  const Type& y = builder.type(node.result());
  const ValueId image = builder.add(ops::Reshape{{1, 1, -1, rows[1]}}, {node.operands[0]});
  const ValueId sums = builder.add(ops::Conv{.rescale = matmul->rescale, .clamp = matmul->clamp},
                                   {image, builder.constant(filter), node.operand(2)}, y.encoding());
  return builder.add(ops::Reshape{y.extents()}, {sums});
}

/// A channel with a larger bias is coarsened. The other half of the int32 range is left for the products.
constexpr double largest_bias = 0x1p30;

// A bias that large means a tiny weight scale, so the weights hardly show in the result.
ValueId coarsen_channels(const Node& node, Builder& builder) {
  const Tensor* weights = weights_of_gemm(builder.graph(), node);
  const Tensor* bias = weights == nullptr ? nullptr : builder.graph().constant(node.operand(2));
  if (bias == nullptr || !weights->type().quantization.is_per_axis()) return ValueId::none;
  const Type& type = weights->type();
  const ConstView stored = weights->view();
  const ConstView biases = bias->view();
  const ops::AxisSplit split(stored.extents(), type.quantization.axis());
  const auto factor = [&](int64_t c) {
    return std::max(std::ceil(std::abs(biases.number(c)) / largest_bias), 1.0);
  };

  std::vector<float> scales = type.quantization.scales();
  ops::Rescale rescale = *node.op.rescale();
  if (std::ssize(rescale.multipliers) != split.length) return ValueId::none;
  for (int64_t c = 0; c < split.length; ++c) {
    if (factor(c) == 1) continue;
    const double multiplier = rescale.at(c).value() * factor(c);
    scales[c] = static_cast<float>(scales[c] * factor(c));
    // Each weight and the bias move by at most half of their new step.
    const bool is_close = std::abs(multiplier) * (255 * static_cast<double>(split.lanes()) + 1) / 2 <= 0.5;
    if (!is_close || !std::isfinite(scales[c])) return ValueId::none;
    rescale.multipliers[c] = Multiplier::exactly(static_cast<float>(multiplier));
  }
  if (scales == type.quantization.scales()) return ValueId::none;
  const Op op = node.op.with_rescale(rescale);

  const Quantization coarser =
      Quantization::per_axis(scales, type.quantization.zero_points(), type.quantization.axis());
  const Tensor new_weights = Tensor::make({type.dtype, type.shape, coarser}, [&](const View& out) {
    for (int64_t i = 0; i < out.size(); ++i) {
      const int64_t c = i / split.inner % split.length;
      const int64_t zero_point = coarser.zero_point(c);
      out.set_integer(
          i, zero_point + round_ties_even(static_cast<double>(stored.integer(i) - zero_point) / factor(c)));
    }
  });
  const Tensor new_bias = Tensor::make({DType::i32, bias->type().shape}, [&](const View& out) {
    for (int64_t c = 0; c < out.size(); ++c)
      out.set_integer(c, round_ties_even(biases.number(c) / factor(c)));
  });
  return builder.add(op, {node.operands[0], builder.constant(new_weights), builder.constant(new_bias)},
                     builder.type(node.result()));
}

}  // namespace

Repair open_product_in_float() {
  return {.name = "open-product-in-float",
          .summary = "computes a product in float where its result is read as float",
          .error_bound = "the rounding of a float32 sum",
          .of_graph = close_open_products};
}

Repair negate_weights() {
  return {.name = "negate-weights",
          .summary = "negates the weights whose scales are negative",
          .of_node = negate_channels};
}

Repair matmul_as_convolution() {
  return {.name = "matmul-as-convolution",
          .summary = "writes a matrix product as a 1x1 convolution, which may have a scale for each channel",
          .of_node = convolve_rows};
}

Repair coarsen_weights() {
  return {.name = "coarsen-weights",
          .summary = "enlarges the weight scale of each channel whose bias nearly fills 32 bits",
          .error_bound = "at most one step of the result",
          .of_node = coarsen_channels};
}

}  // namespace rq::nnapi
