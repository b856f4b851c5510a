// Convolutions and matrix products of dequantized operands become exact integer sums.

#include "ops/nn/gemm.h"

#include <cmath>

#include "numerics/rounding.h"
#include "ops/math/binary.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/tensor/reshape.h"
#include "passes/qdq/float_reasons.h"
#include "passes/qdq/group.h"
#include "passes/qdq/rules.h"

namespace rq::qdq {
namespace {

struct GemmGroup {
  ValueId x = ValueId::none;
  ValueId weights = ValueId::none;
  Dim channels{};
  /// How many products one sum has, at most.
  Dim depth{};
  /// Of the result, counted from the back. Known once the weights' rank is.
  std::optional<int> channel_axis{};
  /// The real value of one step of the sum: one scale, or one for each channel.
  std::vector<float> scales{};

  float scale(int64_t channel) const { return scales[scales.size() == 1 ? 0 : static_cast<size_t>(channel)]; }
  Quantization quantization(int axis) const { return Quantization::per_axis(scales, {0}, axis); }
};

template <class Convolution>
int describe_axes(GemmGroup& gemm, const Convolution& op, const Shape& weights) {
  if (weights.rank() < 3) return -1;
  gemm.channel_axis = ops::channel_axis(op.layout, weights.rank()) - weights.rank();
  gemm.depth = Shape(std::vector(weights.dims().begin() + 1, weights.dims().end())).element_count();
  return 0;
}

int describe_axes(GemmGroup& gemm, const ops::MatMul& op, const Shape& weights) {
  if (weights.rank() < 2) return -1;
  gemm.channel_axis = -1;
  gemm.depth = weights[weights.rank() - (op.transposed_b ? 1 : 2)];
  return weights.rank() - (op.transposed_b ? 2 : 1);
}

template <class T>
std::optional<GemmGroup> gemm_group_as(Graph& graph, const Node& node) {
  const T* op = node.op.as<T>();
  if (op == nullptr || !op->clamp.is_open()) return std::nullopt;
  GemmGroup gemm{.x = quantized_source(graph, node.operands[0]),
                 .weights = quantized_source(graph, node.operands[1])};
  const Type& x = graph.type(gemm.x);
  if (!is_activation(x)) return decline(graph, node.result(), FloatReason::wide_tensor);
  if (gemm.weights == ValueId::none) return decline(graph, node.result(), FloatReason::float_weights);
  const Type& weights = graph.type(gemm.weights);
  if (bits_of(weights.dtype) > 16) return decline(graph, node.result(), FloatReason::wide_tensor);

  const int weights_axis = describe_axes(gemm, *op, weights.shape);
  if (weights_axis >= 0) gemm.channels = weights.shape[weights_axis];
  const Quantization& pairs = weights.quantization;
  const bool per_channel = pairs.is_per_axis() && weights_axis >= 0 && pairs.axis() == weights_axis;
  if (!pairs.is_per_tensor() && !per_channel)
    return decline(graph, node.result(), FloatReason::float_weights);
  if (per_channel) gemm.channels = pairs.size();

  gemm.scales = pairs.scales();
  for (float& scale : gemm.scales) {
    scale *= x.quantization.scale();
    if (!std::isfinite(scale)) return decline(graph, node.result(), FloatReason::no_rule);
  }
  return gemm;
}

std::optional<GemmGroup> gemm_group_of(Graph& graph, const Node& node) {
  if (node.op.is<ops::Conv>()) return gemm_group_as<ops::Conv>(graph, node);
  if (node.op.is<ops::MatMul>()) return gemm_group_as<ops::MatMul>(graph, node);
  return gemm_group_as<ops::ConvTranspose>(graph, node);
}

bool is_float_gemm(const Graph& graph, const Node& node) {
  return node.op.kind() == Kind::gemm && quantized_source(graph, node.operands[0]) != ValueId::none;
}

/// Quantizers form the product of two scales in float32 or in double, which differ by an ulp or two.
bool is_same_scale(float a, float b) { return std::abs(a - b) <= std::abs(b) * 0x1p-21F; }

/// A constant bias in steps of the sum.
struct BiasSteps {
  std::vector<int64_t> values;
  bool was_rounded = false;

  double largest() const {
    double largest = 0;
    for (const int64_t value : values) largest = std::max(largest, std::abs(static_cast<double>(value)));
    return largest;
  }
};

/// `bias` is float or dequantized, with one value or one for each channel. Empty unless it is constant and
/// a sum can hold it.
std::optional<BiasSteps> bias_steps(const Graph& graph, const GemmGroup& gemm, ValueId bias) {
  const ValueId integers = quantized_source(graph, bias);
  const Tensor* tensor = graph.constant(integers == ValueId::none ? bias : integers);
  if (tensor == nullptr || !gemm.channels.known() || tensor->type().quantization.is_blocked()) {
    return std::nullopt;
  }
  const ConstView stored = tensor->view();
  const bool repeats = stored.size() == 1 && graph[gemm.weights].constant;
  const int64_t pairs = stored.quantization().size();
  if ((!repeats && !gemm.channels.is(stored.size())) || (pairs > 1 && pairs != stored.size())) {
    return std::nullopt;
  }

  BiasSteps steps;
  for (int64_t channel = 0; channel < gemm.channels.extent(); ++channel) {
    const int64_t index = stored.size() == 1 ? 0 : channel;
    const float scale = stored.quantization().scale(index);
    double value = stored.number(index) - stored.quantization().zero_point(index);
    if (value != 0 && !is_same_scale(scale, gemm.scale(channel))) {
      value = value * scale / gemm.scale(channel);
    }
    if (std::isnan(value) || std::abs(value) >= 0x1p62) return std::nullopt;
    steps.values.push_back(round_ties_even(value));
    steps.was_rounded |= static_cast<double>(steps.values.back()) != value;
  }
  return steps;
}

ValueId add_bias(Graph& graph, const GemmGroup& gemm, const BiasSteps& steps, ValueId original) {
  const DType dtype = steps.largest() <= INT32_MAX ? DType::i32 : DType::i64;
  const Type type{dtype, {std::ssize(steps.values)}, gemm.quantization(0)};
  const ValueId integers = quantized_source(graph, original);
  return graph.add_constant(Tensor::make(type,
                                         [&](const View& view) {
                                           for (int64_t i = 0; i < view.size(); ++i)
                                             view.set_integer(i, steps.values[i]);
                                         }),
                            graph[integers == ValueId::none ? original : integers].name);
}

/// A bias that the graph computes can join the sum only as it is.
ValueId computed_bias(const Graph& graph, const GemmGroup& gemm, ValueId bias) {
  const ValueId integers = quantized_source(graph, bias);
  if (integers == ValueId::none) return ValueId::none;
  const Type& type = graph.type(integers);
  const int64_t pairs = std::max<int64_t>(type.quantization.size(), std::ssize(gemm.scales));
  bool fits = type.dtype == DType::i32 && !type.quantization.is_blocked() &&
              (type.quantization.is_per_tensor() || gemm.channels.is(type.quantization.size()));
  for (int64_t i = 0; fits && i < pairs; ++i) {
    fits = type.quantization.zero_point(i) == 0 && is_same_scale(type.quantization.scale(i), gemm.scale(i));
  }
  return fits ? integers : ValueId::none;
}

/// Whether adding `addend` to the product's result adds one value to each channel and keeps the shape.
bool adds_per_channel(const GemmGroup& gemm, const Shape& result, const Shape& addend) {
  if (!gemm.channel_axis || !addend.is_static()) return false;
  if (addend.rank() > (result.ranked() ? result.rank() : -*gemm.channel_axis)) return false;
  for (int axis = 0; axis < addend.rank(); ++axis) {
    if (!addend[axis].is(1) && axis - addend.rank() != *gemm.channel_axis) return false;
  }
  return true;
}

/// `added` is a float value that an `Add` puts on the product's result, or `none`.
ValueId form_requantized_gemm(Graph& graph, const Match& match, ValueId value, ValueId added) {
  const Node& node = *graph.producer(value);
  const std::optional<GemmGroup> gemm = gemm_group_of(graph, node);
  const QdqGroup group(match);
  if (!gemm) return match.root();
  if (added != ValueId::none &&
      (node.operand(2) != ValueId::none ||
       !adds_per_channel(*gemm, graph.type(value).shape, graph.type(added).shape))) {
    return match.root();
  }

  std::vector<float> ratios = gemm->scales;
  for (float& ratio : ratios) ratio /= group.result().quantization.scale();
  const ops::Rescale rescale = float32_rescale(ratios);
  if (!rescale) return match.root();

  ValueId bias = added == ValueId::none ? node.operand(2) : added;
  if (bias != ValueId::none) {
    // Rounding a bias costs up to half a step of the sum, which must not exceed half a step of the result.
    const bool may_round =
        std::all_of(ratios.begin(), ratios.end(), [](float each) { return std::abs(each) <= 1; });
    if (const std::optional<BiasSteps> steps = bias_steps(graph, *gemm, bias)) {
      bias = may_round || !steps->was_rounded ? add_bias(graph, *gemm, *steps, bias) : ValueId::none;
    } else {
      bias = added == ValueId::none ? computed_bias(graph, *gemm, bias) : ValueId::none;
    }
    if (bias == ValueId::none) return match.root();
  }

  const Op op = node.op.with_rescale(rescale).with_clamp(group.clamp());
  std::vector<NodeId> nodes = {graph[value].producer};
  nodes.insert(nodes.end(), match.nodes().rbegin(), match.nodes().rend());
  return group_builder(graph, nodes)
      .add_dynamic(op, {gemm->x, gemm->weights, bias}, node.attribute_inputs, group.result());
}

/// The result is float anyway, so a bias that the sum cannot hold exactly is added afterwards.
ValueId form_unrequantized_gemm(const Match& match, Builder& builder) {
  Graph& graph = builder.graph();
  const Node& node = *graph.producer(match.root());
  const std::optional<GemmGroup> gemm = gemm_group_of(graph, node);
  ValueId float_bias = node.operand(2);
  if (!gemm || (float_bias != ValueId::none && !gemm->channel_axis)) return match.root();

  ValueId bias = ValueId::none;
  double largest_bias = 0;
  if (float_bias != ValueId::none) {
    const std::optional<BiasSteps> steps = bias_steps(graph, *gemm, float_bias);
    if (steps && !steps->was_rounded) {
      bias = add_bias(graph, *gemm, *steps, std::exchange(float_bias, ValueId::none));
      largest_bias = steps->largest();
    }
  }

  const std::array nodes = {graph[match.root()].producer};
  Builder group = group_builder(graph, nodes);
  const int axis = gemm->channel_axis.value_or(-1);
  const Type sum_type{ops::accumulator_dtype(graph.type(gemm->x).dtype, graph.type(gemm->weights).dtype,
                                             gemm->depth, largest_bias),
                      graph.type(match.root()).shape, gemm->quantization(axis)};
  const ValueId sum =
      group.add_dynamic(node.op, {gemm->x, gemm->weights, bias}, node.attribute_inputs, sum_type);
  const ValueId result = group.add(ops::Dequantize{.opens_group = true}, {sum});
  if (float_bias == ValueId::none) return result;
  if (axis != -1) {
    Extents shape = Extents::filled(-axis, 1);
    shape[0] = -1;
    float_bias = group.add(ops::Reshape{.shape = shape}, {float_bias});
  }
  return group.add(ops::Binary{ops::BinaryFunction::add}, {result, float_bias});
}

}  // namespace

std::vector<Rule> gemm_rules() {
  const Pattern gemm = sole_result(is_float_gemm);
  const Pattern bias = any_value();
  const Pattern biased =
      op<ops::Binary>(gemm, bias).commutative().with<ops::Binary>([](const ops::Binary& op) {
        return op.function == ops::BinaryFunction::add;
      });
  return {{.name = "form-product",
           .pattern = final_quantize(either({gemm, biased})),
           .to = [=](const Match& match, Builder& builder) {
             return form_requantized_gemm(builder.graph(), match, match[gemm], match[bias]);
           }}};
}

std::vector<Rule> unrequantized_gemm_rules() {
  const Pattern gemm = any_value().where(
      [](const Graph& graph, ValueId value) { return is_float_gemm(graph, *graph.producer(value)); });
  return {{.name = "form-open-product", .pattern = gemm, .to = form_unrequantized_gemm}};
}

}  // namespace rq::qdq
