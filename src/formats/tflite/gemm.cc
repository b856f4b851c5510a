// Convolutions and matrix products.
#include "formats/tflite/arithmetic.h"
#include "formats/tflite/hybrid.h"
#include "formats/tflite/scales.h"
#include "formats/tflite/sizes.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"

namespace rq::tflite {
namespace {

/// The operands of a product, and the ways in which TFLite's operators differ in treating them.
struct GemmTensors {
  ValueId x;
  ValueId weights;
  ValueId bias = ValueId::none;
  schema::Activation activation = schema::Activation::none;

  bool is_matrix = false;
  /// Whether int16 activations are summed in 32 bits, which brings the usual rounding with it.
  bool narrow_accumulators = false;
  /// For float activations and integer weights.
  bool asymmetric_inputs = false;
};

bool has_narrow_sums(const Translation& node, schema::Scalar sum_type) {
  return node.has_input(2) ? node.input_type(2).dtype == DType::i32 : sum_type == schema::Scalar::int32;
}

/// TFLite's matrix products with one scale read the weights' zero point. Convolutions do so only for uint8.
bool reads_zero_point(const Translation& node, const GemmTensors& product) {
  return node.type(product.weights).quantization.is_per_tensor() &&
         (product.is_matrix || node.type(product.x).dtype == DType::u8);
}

ops::Rescale product_rescale(const Translation& node, const GemmTensors& product) {
  const Affine x(node.type(product.x));
  const Affine y(node.output_type());
  const bool is_wide = node.type(product.x).dtype == DType::i16 && !product.narrow_accumulators;

  ops::Rescale rescale{.rounding = is_wide ? Rounding::wide : Rounding::two_step};
  const std::vector<float>& scales = node.type(product.weights).quantization.scales();
  rescale.multipliers.reserve(scales.size());
  for (const float scale : scales)
    rescale.multipliers.push_back(Multiplier::fixed_point(x.scale * scale / y.scale));
  return rescale;
}

/// One value for each channel, whatever its shape, in a type that the sum can take.
ValueId bias_list(Translation& node, ValueId bias) {
  if (bias == ValueId::none) return bias;
  if (node.type(bias).dtype == DType::i16) bias = cast(node, bias, DType::i64);
  return node.reshape(bias, {node.type(bias).element_count()});
}

/// How many products one sum has, at most.
Dim depth_of(const Translation& node, const GemmTensors& product) {
  if (product.is_matrix) return node.type(product.x).shape.back();
  const Extents weights = node.type(product.weights).extents();
  return weights.slice(1, weights.size()).product();
}

template <class AnyProduct>
ValueId add_product(Translation& node, AnyProduct op, const GemmTensors& product) {
  const Type& x = node.type(product.x);
  const Type& weights = node.type(product.weights);

  if (is_float(x.dtype) && is_float(weights.dtype)) {
    op.clamp = clamp_for(product.activation, x);
    return node.add(std::move(op), {product.x, product.weights, bias_list(node, product.bias)});
  }
  require(static_cast<bool>(weights.quantization), "expected weights with a scale, found {}", weights);
  if (weights.quantization.is_blocked()) {
    // The activations stay floats, where LiteRT quantizes them. Without a clamp, the weights stay packed.
    if (!is_float(x.dtype)) unsupported("quantized activations with scales in blocks");
    const ValueId real = as_floats(node, product.weights);
    return activated(node, node.add(std::move(op), {product.x, real, bias_list(node, product.bias)}),
                     product.activation);
  }
  if (is_float(x.dtype)) {
    if (!is_signed(weights.dtype)) unsupported("float activations with {} weights", weights.dtype);
    const HybridProduct hybrid{.op = std::move(op),
                               .depth = depth_of(node, product),
                               .shared_from = product.is_matrix ? x.shape.rank() - 1 : 1,
                               .asymmetric = product.asymmetric_inputs};
    const ValueId bias = bias_list(node, product.bias);
    return activated(node, add_hybrid_product(node, hybrid, product.x, product.weights, bias),
                     product.activation);
  }
  op.rescale = product_rescale(node, product);
  op.clamp = clamp_for(product.activation, node.output_type());
  if (!reads_zero_point(node, product)) note_zero_points(node, product.weights);
  const ValueId bias = bias_in_steps(node, product.bias, x, weights, Affine(node.output_type()).scale);
  return node.add(std::move(op), {product.x, product.weights, bias_list(node, bias)}, node.output_type());
}

/// They decide the number of groups. Where they are computed, the stored shape gives them, and a run checks
/// it.
int64_t input_channels(const Translation& node) {
  const Dim& channels = node.input_shape(0, 4, "an input").back();
  if (channels.known()) return channels.extent();
  const Shape declared = node.input_signature(0);
  if (declared.rank() != 4 || !declared.back().known()) unsupported("channels that are decided at run time");
  return declared.back().extent();
}

void conv_2d(Translation& node) {
  const auto& options = node.options<schema::ConvOptions>();
  const int64_t depth = node.input_extents(1, 4, "weights").back();
  const int64_t channels = input_channels(node);
  const ops::Conv conv{.window = window_for(options.padding(), {options.stride_y(), options.stride_x()},
                                            {options.dilation_y(), options.dilation_x()}),
                       .groups = depth > 0 ? std::max<int64_t>(channels / depth, 1) : 1};
  node.define(add_product(node, conv,
                          {.x = node.input(0),
                           .weights = node.input(1),
                           .bias = node.optional_input(2),
                           .activation = options.activation(),
                           .narrow_accumulators = has_narrow_sums(node, options.sum_type()),
                           .asymmetric_inputs = node.input_type(1).quantization.is_per_axis()}));
}

void depthwise_conv_2d(Translation& node) {
  const auto& options = node.options<schema::DepthwiseOptions>();
  const ops::Conv conv{.window = window_for(options.padding(), {options.stride_y(), options.stride_x()},
                                            {options.dilation_y(), options.dilation_x()}),
                       .groups = input_channels(node)};
  const Extents weights = node.input_extents(1, 4, "weights");
  require(weights[0] == 1, "expected weights of shape [1, height, width, channels], found {}", weights);
  node.define(add_product(node, conv,
                          {.x = node.input(0),
                           .weights = node.transpose(node.input(1), {3, 1, 2, 0}),
                           .bias = node.optional_input(2),
                           .activation = options.activation(),
                           .asymmetric_inputs = true}));
}

/// The leading padding of the forward convolution, whose input is the result of the transposed one.
Size leading_padding(ops::Padding padding, const ops::WindowAxis& axis, const Size& output) {
  if (padding == ops::Padding::listed) return 0;
  const Size windows = (output + (axis.stride - 1)) / axis.stride;
  return max((windows - 1) * axis.stride + axis.reach() - output, 0) / 2;
}

/// Input 0 is the shape of the result. With fixed sizes, what the leading padding leaves over goes at the
/// end. Otherwise the node gives the largest result that fits its input, and a slice takes the part that is
/// asked for.
void define_transposed(Translation& node, const ops::Window& forward, const GemmTensors& product) {
  const Extents weights = node.type(product.weights).extents();
  const Shape input = node.input_shape(2, weights.size(), "an input");
  Sizes output = shape_from(node, 0);
  require(std::ssize(output) == input.rank(), "expected an output of rank {}, found shape {}", input.rank(),
          shape_for(output));
  require(output[0].dim().may_equal(input[0]) && output.back().dim().may_equal(weights[0]),
          "expected an output with a batch of {} and {} channels, found shape {}", input[0], weights[0],
          shape_for(output));
  output.back() = weights[0];

  const Axes spatial = Axes::iota(input.rank()).slice(1, input.rank() - 1);
  const bool is_fixed =
      std::ranges::all_of(spatial, [&](int64_t i) { return input[i].known() && output[i].known(); });
  ops::ConvTranspose conv{.window = {.strides = forward.strides, .dilations = forward.dilations}};
  Sizes starts;
  Sizes ends;
  for (const int64_t i : spatial) {
    const ops::WindowAxis axis = forward.listed_along(static_cast<int>(i) - 1, 0, weights[i]);
    starts.push_back(leading_padding(forward.padding, axis, output[i]));
    ends.push_back(starts.back() + output[i]);
    const int64_t surplus =
        is_fixed ? (Size(input[i].extent() - 1) * axis.stride + axis.reach() - ends.back()).number()
                 : 1 - axis.stride;
    conv.window.before.push_back(is_fixed ? starts.back().number() : 0);
    conv.window.after.push_back(std::max<int64_t>(surplus, 0));
    conv.output_padding.push_back(std::max<int64_t>(-surplus, 0));
  }
  const ValueId result = add_product(node, conv, product);
  if (is_fixed && !output[0].known()) return node.define(result);
  node.define(
      with_checked_shape(node, is_fixed ? result : sliced(node, result, spatial, starts, ends), output));
}

void transpose_conv(Translation& node) {
  const auto& options = node.options<schema::TransposeConvOptions>();
  node.input_extents(1, 4, "weights");  // checks the rank
  define_transposed(node, window_for(options.padding(), {options.stride_y(), options.stride_x()}),
                    {.x = node.input(2),
                     .weights = node.input(1),
                     .bias = node.optional_input(3),
                     .activation = options.activation(),
                     .asymmetric_inputs = true});
}

/// Only in float. The weights are [depth, height, width, in, out], or for the transposed form [..., out, in].
template <bool Transposed>
void conv_3d(Translation& node) {
  const auto& options = node.options<schema::Conv3dOptions>();
  const int x = Transposed ? 2 : 0;
  node.dtype_among({DType::f32}, x);
  node.dtype_among({DType::f32}, 1);
  node.input_extents(1, 5, "weights");  // checks the rank
  const ops::Window window =
      window_for(options.padding(), {options.stride_z(), options.stride_y(), options.stride_x()},
                 {options.dilation_z(), options.dilation_y(), options.dilation_x()});
  const GemmTensors product{
      .x = node.input(x),
      .weights = node.transpose(node.input(1), Transposed ? Axes{3, 0, 1, 2, 4} : Axes{4, 0, 1, 2, 3}),
      .bias = node.optional_input(Transposed ? 3 : 2),
      .activation = options.activation()};
  if (Transposed) return define_transposed(node, window, product);
  node.define(add_product(node, ops::Conv{.window = window}, product));
}

void fully_connected(Translation& node) {
  const auto& options = node.options<schema::FullyConnectedOptions>();
  if (options.weights_order() != 0) unsupported("shuffled weights");
  if (length_of(options.quantization_spec()) > 0) unsupported("a quantization spec");
  const int64_t depth = node.input_extents(1, 2, "weights").back();
  const Type& x = node.input_type(0);
  const Dim count = x.shape.element_count();
  require(depth > 0 && (!count.known() || count.extent() % depth == 0),
          "an input of shape {} does not divide into rows of {}", x.shape, depth);
  const bool keeps_axes = options.keep_axes() ? x.shape.rank() > 0 && x.shape.back().may_equal(depth)
                                              : x.shape.rank() == 2 && x.shape.back().is(depth);
  const ValueId rows =
      keeps_axes ? node.input(0)
                 : node.reshape(node.input(0), {count.known() ? count.extent() / depth : -1, depth});
  const ValueId result = add_product(node, ops::MatMul{.transposed_b = true},
                                     {.x = rows,
                                      .weights = node.input(1),
                                      .bias = node.optional_input(2),
                                      .activation = options.activation(),
                                      .is_matrix = true,
                                      .narrow_accumulators = has_narrow_sums(node, options.sum_type()),
                                      .asymmetric_inputs = options.asymmetric_inputs()});
  // Files from before `keep_axes` existed may keep them all the same.
  const Type declared = node.output_type();
  const bool same_count = !node.is_resized() && declared.shape.rank() > 0 &&
                          node.type(result).shape.element_count().is(declared.element_count());
  node.define(same_count ? node.reshape(result, declared.extents()) : result);
}

void batch_matmul(Translation& node) {
  const auto& options = node.options<schema::BatchMatMulOptions>();
  const Shape& a = node.input_type(0).shape;
  const Shape& b = node.input_type(1).shape;
  require(a.rank() >= 2 && b.rank() >= 2, "expected matrices, found shapes {} and {}", a, b);
  Axes order = Axes::iota(a.rank());
  if (options.transposed_a()) std::swap(order[a.rank() - 2], order.back());
  node.define(add_product(node, ops::MatMul{.transposed_b = options.transposed_b()},
                          {.x = node.transpose(node.input(0), order),
                           .weights = node.input(1),
                           .is_matrix = true,
                           .asymmetric_inputs = options.asymmetric_inputs()}));
}

}  // namespace

void register_gemm(BuiltinTable& table) {
  using enum schema::Builtin;
  table.insert({{BATCH_MATMUL, batch_matmul},
                {CONV_2D, conv_2d},
                {CONV_3D, conv_3d<false>},
                {CONV_3D_TRANSPOSE, conv_3d<true>},
                {DEPTHWISE_CONV_2D, depthwise_conv_2d},
                {FULLY_CONNECTED, fully_connected},
                {TRANSPOSE_CONV, transpose_conv}});
}

}  // namespace rq::tflite
