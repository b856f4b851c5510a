// Convolutions and matrix products.
#include "ops/nn/gemm.h"

#include "formats/onnx/writer/operators/windows.h"
#include "formats/onnx/writer/translators.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"

namespace rq::onnx::writer {
namespace {

namespace operand = ops::gemm;

/// The quantizations under which the float product of the factors is the node's result in real numbers.
struct Scaling {
  Quantization weights;
  Quantization bias;
};

/// `axis` is that of the weights' output channels.
Scaling scaling_of(const NodeWriter& node, const ops::Rescale& rescale, int axis) {
  if (is_float(node.type(operand::x).dtype)) return {};
  if (node.has(operand::x_zero_point) || node.has(operand::weights_zero_point))
    unsupported("computed zero points, other than for the sums of 8-bit factors");
  const Quantization& weights = node.type(operand::weights).quantization;
  const Quantization& result = node.result_type().quantization;
  const float x = node.type(operand::x).quantization.scale();
  const auto count =
      std::max<int64_t>({int64_t{1}, weights.size(), result.size(), std::ssize(rescale.multipliers)});
  std::vector<float> scales;
  std::vector<float> sum_scales;
  for (int64_t i = 0; i < count; ++i) {
    const double ratio = rescale ? rescale.at(i).value() : 1;
    const bool is_exact = !rescale && x * weights.scale(i) == result.scale(i);
    scales.push_back(is_exact ? weights.scale(i)
                              : scale_for(weights.scale(i), ratio, double{result.scale(i)} / x));
    sum_scales.push_back(x * scales.back());
  }
  return {Quantization::per_axis(std::move(scales), weights ? weights.zero_points() : std::vector{0}, axis),
          Quantization::per_axis(std::move(sum_scales), {0}, 0)};
}

template <class Product>
void define_product(NodeWriter& node, const Product& op, TensorRef real) {
  node.note_rounding(op.rescale);
  if (op.rescale || is_float(node.result_type().dtype)) {
    node.define_real(real, op.clamp);
    return;
  }
  if (!node.result_type().quantization) {
    node.depart(
        departure::rounding,
        "The integer sum is written as a float product, which a runtime may round once it passes 2^24.");
  }
  node.define_sum(real, op.clamp);
}

/// Whether it is what ConvInteger and MatMulInteger compute.
bool is_plain_sum(const NodeWriter& node, const ops::Rescale& rescale) {
  const auto is_plain_byte = [&](size_t factor) {
    return is_8_bit(node.type(factor).dtype) && !node.type(factor).quantization;
  };
  // A float product has no place for computed zero points, so there a sum of i64 is written with 32 bits too.
  const bool has_zero_points = node.has(operand::x_zero_point) || node.has(operand::weights_zero_point);
  return !rescale && is_plain_byte(operand::x) && is_plain_byte(operand::weights) &&
         (node.result_type().dtype == DType::i32 || has_zero_points);
}

TensorRef add_plain_sum(NodeWriter& node, std::string_view op, const Axes& x_order, const Axes& weights_order,
                        AttributeList attributes) {
  return node.add_principal(op,
                            {node.transpose(node.stored(operand::x), x_order),
                             node.transpose(node.stored(operand::weights), weights_order),
                             node.stored(operand::x_zero_point), node.stored(operand::weights_zero_point)},
                            std::move(attributes));
}

/// `trailing` axes of the sum follow that of the channels.
void define_plain_sum(NodeWriter& node, TensorRef sum, int trailing, const ops::Clamp& clamp) {
  if (node.has(operand::bias)) {
    const TensorRef bias = node.stored_as(operand::bias, DType::i32);
    const Extents column = joined({-1}, Extents::filled(trailing, 1));
    sum = node.add("Add", {sum, trailing == 0 ? bias : node.reshape(bias, column)});
  }
  node.define(node.cast(node.clamp(sum, DType::i32, clamp), DType::i32, node.result_type().dtype));
}

void add_kernel_and_groups(AttributeList& attributes, const Extents& kernel, int64_t groups) {
  if (!kernel.empty()) attributes.emplace_back("kernel_shape", kernel);
  attributes.emplace_back("group", groups);
}

void write_conv(NodeWriter& node, const ops::Conv& op) {
  if (op.window.ceil) unsupported("a convolution that rounds its output's extents up");
  const Extents kernel = spatial_extents(node.type(operand::weights).shape, op.layout);
  AttributeList attributes =
      window_attributes(op.window, spatial_extents(node.type(0).shape, op.layout), kernel);
  add_kernel_and_groups(attributes, kernel, op.groups);
  const Axes order = channels_first_order(node, op.layout, operand::weights);
  const Axes back = inverse_permutation(order);
  if (is_plain_sum(node, op.rescale)) {
    const TensorRef sum = add_plain_sum(node, "ConvInteger", order, order, std::move(attributes));
    const int trailing = order.empty() && node.has(operand::bias) ? node.rank(operand::weights) - 2 : 0;
    define_plain_sum(node, node.transpose(sum, back), trailing, op.clamp);
    return;
  }
  const Scaling scaling = scaling_of(node, op.rescale, 0);
  const TensorRef real = node.add_principal(
      "Conv",
      {node.transpose(node.real(operand::x), order), node.real(operand::weights, scaling.weights, order),
       real_bias(node, operand::bias, scaling.bias)},
      std::move(attributes));
  define_product(node, op, node.transpose(real, back));
}

AttributeList transposed_window_attributes(const ops::ConvTranspose& op, const Extents& image,
                                           const Extents& kernel) {
  ops::ConvTranspose stated = op;
  if (!image.empty() && !kernel.empty()) {
    stated = {};
    for (int i = 0; i < image.size(); ++i) {
      const ops::WindowAxis axis = op.along(i, image[i], kernel[i]);
      const int64_t surplus = (image[i] - 1) * axis.stride + axis.reach() - axis.before - axis.output;
      stated.window.before.push_back(axis.before);
      stated.window.after.push_back(std::max<int64_t>(surplus, 0));
      stated.output_padding.push_back(std::max<int64_t>(-surplus, 0));
    }
  }
  AttributeList attributes = step_attributes(op.window);
  add_stated_padding(attributes, stated.window);
  if (stated.output_padding != Extents::filled(stated.output_padding.size(), 0))
    attributes.emplace_back("output_padding", stated.output_padding);
  if (!stated.output_extents.empty()) attributes.emplace_back("output_shape", stated.output_extents);
  return attributes;
}

/// The pairs of the output channels as they lie in ONNX's grouped weights. Empty if they then vary along
/// both of its first axes.
Quantization regrouped_pairs(const Quantization& pairs, int64_t inputs, int64_t outputs) {
  if (pairs.size() <= 1) return pairs;
  const bool along_inputs = outputs == 1;
  for (int64_t i = outputs; !along_inputs && i < pairs.size(); ++i) {
    if (pairs.scale(i) != pairs.scale(i - outputs) || pairs.zero_point(i) != pairs.zero_point(i - outputs))
      return {};
  }
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  for (int64_t i = 0; i < (along_inputs ? pairs.size() * inputs : outputs); ++i) {
    scales.push_back(pairs.scale(along_inputs ? i / inputs : i));
    zero_points.push_back(pairs.zero_point(along_inputs ? i / inputs : i));
  }
  return Quantization::per_axis(std::move(scales), std::move(zero_points), along_inputs ? 0 : 1);
}

/// From [out, in / groups, kernel...] to ONNX's [in, out / groups, kernel...].
TensorRef inputs_first_weights(NodeWriter& node, const ops::ConvTranspose& op, const Quantization& pairs) {
  Axes order = channels_first_order(node, op.layout, operand::weights);
  if (order.empty()) order = Axes::iota(node.rank(operand::weights));
  if (op.groups == 1) {
    std::swap(order[0], order[1]);
    return node.real(operand::weights, pairs, order);
  }
  const Type& type = node.type(operand::weights);
  if (!type.is_static()) unsupported("groups with weights of an unknown shape");
  Extents extents = type.extents().permuted(order);
  const Extents grouped{op.groups, extents[0] / op.groups, extents[1],
                        extents.slice(2, extents.size()).product()};
  const Axes swapped{0, 2, 1, 3};
  extents[0] = op.groups * grouped[2];
  extents[1] = grouped[1];

  const Constant& weights = node.graph()[node.node().operands[operand::weights]].constant;
  const Type result{type.dtype, extents, regrouped_pairs(pairs, grouped[2], grouped[1])};
  if (!weights || (pairs && !result.quantization)) {
    const TensorRef real = node.real(operand::weights, pairs, order);
    return node.reshape(node.transpose(node.reshape(real, grouped), swapped), extents);
  }
  const Constant by_groups = transposed(weights, order).retyped({type.dtype, grouped});
  const TensorRef wire = node.constant(transposed(by_groups, swapped).retyped(result));
  node.name_after(wire, node.node().operands[operand::weights]);
  return pairs ? node.apply("DequantizeLinear", wire, node.parameters(result)) : wire;
}

void write_conv_transpose(NodeWriter& node, const ops::ConvTranspose& op) {
  const Extents kernel = spatial_extents(node.type(operand::weights).shape, op.layout);
  AttributeList attributes =
      transposed_window_attributes(op, spatial_extents(node.type(0).shape, op.layout), kernel);
  add_kernel_and_groups(attributes, kernel, op.groups);
  const Axes order = channels_first_order(node, op.layout, operand::weights);
  const Scaling scaling = scaling_of(node, op.rescale, 0);
  const TensorRef real = node.add_principal(
      "ConvTranspose",
      {node.transpose(node.real(operand::x), order), inputs_first_weights(node, op, scaling.weights),
       real_bias(node, operand::bias, scaling.bias)},
      std::move(attributes));
  define_product(node, op, node.transpose(real, inverse_permutation(order)));
}

/// ONNX Runtime's fused products fail on a list of scales for a stack of matrices, so a list that repeats one
/// pair becomes that pair.
Quantization without_repeats(const Quantization& pairs) {
  for (int64_t i = 1; i < pairs.size(); ++i) {
    if (pairs.scale(i) != pairs.scale() || pairs.zero_point(i) != pairs.zero_point()) return pairs;
  }
  return pairs ? Quantization::per_tensor(pairs.scale(), pairs.zero_point()) : pairs;
}

/// With -1 for a dynamic extent. Nothing if there are several.
std::optional<Extents> as_reshape_target(const Shape& shape) {
  if (shape.is_static()) return shape.extents();
  Extents extents;
  for (const Dim& dim : shape.dims()) extents.push_back(dim.known() ? dim.extent() : -1);
  const bool is_clear = std::count(extents.begin(), extents.end(), -1) == 1 && !extents.contains(0);
  return is_clear ? std::optional(extents) : std::nullopt;
}

void write_matmul(NodeWriter& node, const ops::MatMul& op) {
  Axes order = Axes::iota(op.transposed_b ? node.rank(operand::weights) : 0);
  if (order.size() >= 2) std::swap(order[order.size() - 2], order.back());
  if (is_plain_sum(node, op.rescale)) {
    define_plain_sum(node, add_plain_sum(node, "MatMulInteger", {}, order, {}), 0, op.clamp);
    return;
  }
  const Shape& b = node.type(operand::weights).shape;
  Scaling scaling = scaling_of(node, op.rescale, b.rank() - (op.transposed_b ? 2 : 1));
  if (b.rank() > 2) scaling.weights = without_repeats(scaling.weights);
  const TensorRef a = node.real(operand::x);
  const Type& x = node.type(operand::x);
  // ONNX Runtime fuses a constant matrix into a kernel that rounds the other factor to 8 bits, unless the
  // matrix is a Gemm's and is transposed.
  const bool is_wide_layer = b.rank() == 2 && node.constant_operand(operand::weights) != nullptr &&
                             is_integer(x.dtype) && bits_of(x.dtype) == 16 && x.shape.ranked() &&
                             x.shape.rank() >= 2;
  const bool transposes = is_wide_layer && !op.transposed_b;
  const auto gemm = [&](TensorRef rows) {
    return node.add_principal(
        "Gemm",
        {rows, node.real(operand::weights, scaling.weights, transposes ? Axes{1, 0} : Axes{}),
         real_bias(node, operand::bias, scaling.bias)},
        {{"transB", op.transposed_b || transposes}});
  };
  const bool is_layer = is_wide_layer || (b.rank() == 2 && node.has(operand::bias));
  if (is_layer && x.shape.rank() == 2) {
    define_product(node, op, gemm(a));
    return;
  }
  // ONNX Runtime makes a MatMul and its bias a Gemm by itself, but from this opset on it then fails on int8.
  const bool fails_as_matmul =
      is_layer && x.dtype == DType::i8 && x.is_static() && node.opset() >= more_types_opset;
  const std::optional<Extents> shape =
      is_wide_layer || fails_as_matmul ? as_reshape_target(node.result_type().shape) : std::nullopt;
  if (shape && op.rescale && can_quantize_linear(node.result_type())) {
    const TensorRef rows = node.rounded(node.add("Flatten", {a}, {{"axis", -1}}), node.parameters(x));
    node.note_rounding(op.rescale);
    node.define_real(node.reshape(node.rounded_like_result(gemm(rows), op.clamp), *shape));
    return;
  }
  if (shape && is_wide_layer && !x.quantization) {
    define_product(node, op, node.reshape(gemm(node.add("Flatten", {a}, {{"axis", -1}})), *shape));
    return;
  }
  // A transposed copy would double a table of embeddings that also gives the logits.
  const Value& weights = node.graph()[node.node().operands[operand::weights]];
  const bool is_tied = op.transposed_b && b.rank() == 2 && weights.constant && is_float(weights.type.dtype) &&
                       weights.readers.size() > 1;
  const TensorRef real = node.add_principal(
      "MatMul", {a, is_tied ? node.add("Transpose", {node.real(operand::weights)}, {{"perm", order}})
                            : node.real(operand::weights, scaling.weights, order)});
  define_product(
      node, op,
      node.has(operand::bias) ? node.add("Add", {real, real_bias(node, operand::bias, scaling.bias)}) : real);
}

}  // namespace

TensorRef real_bias(NodeWriter& node, size_t index, const Quantization& quantization) {
  const Tensor* bias = node.constant_operand(index);
  if (bias == nullptr || bias->type().dtype != DType::i64) return node.real(index, quantization);
  const std::vector<int64_t> steps = bias->view().integers();
  const bool fits =
      std::all_of(steps.begin(), steps.end(), [](int64_t each) { return std::in_range<int32_t>(each); });
  const Type type =
      fits ? Type{DType::i32, bias->type().shape, quantization} : Type{DType::f32, bias->type().shape};
  const TensorRef wire = node.constant(Tensor::make(type, [&](const View& out) {
    for (int64_t i = 0; i < out.size(); ++i)
      out.set_number(i, static_cast<double>(steps[i]) * (fits ? 1 : quantization.scale(i)));
  }));
  node.name_after(wire, node.node().operands[index]);
  return fits ? node.apply("DequantizeLinear", wire, node.parameters(type)) : wire;
}

void register_gemm(WriterTable& table) {
  table.add(write_conv);
  table.add(write_conv_transpose);
  table.add(write_matmul);
}

}  // namespace rq::onnx::writer
