// Quantizing, dequantizing, and the integer products of dynamically quantized models.
#include "formats/onnx/layers.h"
#include "formats/onnx/translators.h"
#include "ops/nn/gemm.h"
#include "ops/nn/matmul.h"
#include "ops/quant/dynamic_quantize.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/reshape.h"

namespace rq::onnx {
namespace {

ops::ParameterAxis parameter_axis_of(NodeReader& node) {
  return {node.integer("axis", 1), node.integer("block_size", 0)};
}

/// An attribute of 0 means that it is not set.
DType output_dtype_or(NodeReader& node, DType otherwise) {
  const int64_t data_type = node.integer("output_dtype", 0);
  return data_type == 0 ? otherwise : dtype_for(data_type);
}

/// x over its scales in a precision other than f32, as f32. Dequantizing ones spreads the scales over x.
ValueId quotient_in(NodeReader& node, DType precision, ValueId x, ValueId scale) {
  require(is_float(precision), "expected a precision of floats, found {}", precision);
  const ValueId ones = node.expand(node.scalar(DType::i8, 1), node.shape_of(x));
  const ValueId scales = node.add(ops::Dequantize{parameter_axis_of(node)}, {ones, scale});
  const auto converted = [&](ValueId value) { return node.widened(node.add(ops::Cast{precision}, {value})); };
  const ValueId quotient = converted(node.over(converted(x), converted(scales)));
  return node.cast(node.unary(UnaryFunction::round, quotient), DType::f32);
}

Outputs read_quantize_linear(NodeReader& node) {
  node.ignore({"saturate"});  // It concerns 8-bit floats.
  ValueId x = node.cast(node.input(0), DType::f32);
  ValueId scale = node.cast(node.input(1), DType::f32);
  const int64_t precision = node.integer("precision", 0);
  if (precision != 0 && dtype_for(precision) != DType::f32) {
    x = quotient_in(node, dtype_for(precision), x, scale);
    scale = node.expand(node.like(scale, 1), node.shape_of(scale));
  }
  const ValueId zero_point = node.optional_input(2);
  const DType dtype = output_dtype_or(node, zero_point == ValueId::none ? DType::u8 : node.dtype(zero_point));
  return {node.add(ops::Quantize{.parameters = parameter_axis_of(node)}, {x, scale, zero_point}, {dtype})};
}

Outputs read_dequantize_linear(NodeReader& node) {
  const ValueId scale = node.input(1);
  const DType dtype = output_dtype_or(node, node.dtype(scale));
  const ValueId real = node.add(ops::Dequantize{parameter_axis_of(node)},
                                {node.input(0), node.cast(scale, DType::f32), node.optional_input(2)});
  return {node.cast(real, dtype)};
}

Outputs quantize_dynamically(NodeReader& node, ValueId x) {
  return node.add_multi(ops::DynamicQuantize{}, {x}, std::vector<Type>(3));
}

Outputs read_dynamic_quantize_linear(NodeReader& node) { return quantize_dynamically(node, node.input(0)); }

Outputs read_conv_integer(NodeReader& node) {
  return {node.add(conv_of(node, node.input(1)), {node.input(0), node.input(1), ValueId::none,
                                                  node.optional_input(2), node.optional_input(3)})};
}

/// The product takes one zero point or a list. Any other is subtracted beforehand, in 16 bits.
ValueId integer_matmul(NodeReader& node, const QuantizedFactor& a, const QuantizedFactor& b, DType sum) {
  if (broadcasts_with_factor(node, a.zero_point) || broadcasts_with_factor(node, b.zero_point)) {
    const auto centred = [&](const QuantizedFactor& factor, const Extents& list) {
      require(is_8_bit(node.dtype(factor.integers)), "expected a factor of 8 bits, found {}",
              node.type(factor.integers));
      const ValueId stored = node.cast(factor.integers, DType::i16);
      if (factor.zero_point == ValueId::none) return stored;
      const ValueId zero_point = node.cast(factor.zero_point, DType::i16);
      return node.minus(stored, node.rank(zero_point) == 1 ? node.reshape(zero_point, list) : zero_point);
    };
    return node.add(ops::MatMul{}, {centred(a, {-1, 1}), centred(b, {-1})}, {sum});
  }
  return node.add(ops::MatMul{}, {a.integers, b.integers, ValueId::none, a.zero_point, b.zero_point}, {sum});
}

Outputs read_matmul_integer(NodeReader& node) {
  return {integer_matmul(node, {node.input(0), ValueId::none, node.optional_input(2)},
                         {node.input(1), ValueId::none, node.optional_input(3)}, DType::i32)};
}

Outputs read_matmul_integer_to_float(NodeReader& node) {
  return {scaled_integer_matmul(node, {node.input(0), node.input(2), node.optional_input(4)},
                                {node.input(1), node.input(3), node.optional_input(5)},
                                node.optional_input(6))};
}

Outputs read_dynamic_quantize_matmul(NodeReader& node) {
  const Outputs a = quantize_dynamically(node, node.input(0));
  return {scaled_integer_matmul(node, {a[0], a[1], a[2]},
                                {node.input(1), node.input(2), node.optional_input(3)},
                                node.optional_input(4))};
}

}  // namespace

bool broadcasts_with_factor(const NodeReader& node, ValueId parameter) {
  return parameter != ValueId::none && node.shape(parameter).rank() > 1 &&
         !node.shape(parameter).element_count().is(1);
}

ValueId scaled_integer_matmul(NodeReader& node, const QuantizedFactor& a, const QuantizedFactor& b,
                              ValueId bias) {
  const Shape& weights = node.shape(b.integers);
  const Dim depth = weights.rank() > 1 ? weights[weights.rank() - 2] : Dim();
  const ValueId sums = integer_matmul(node, a, b, ops::accumulator_dtype(DType::u8, DType::u8, depth));
  ValueId scale = node.times(node.widened(a.scale), node.widened(b.scale));
  // The product has no axis for a factor that is a vector, so the scales must lose theirs.
  Axes dropped;
  if (node.shape(a.integers).rank() == 1 && node.shape(scale).rank() > 1) dropped.push_back(-2);
  if (node.shape(b.integers).rank() == 1 && node.shape(scale).rank() > 0) dropped.push_back(-1);
  if (!dropped.empty()) scale = node.add(ops::Squeeze{dropped}, {scale});
  const ValueId product = node.times(node.cast(sums, node.dtype(scale)), scale);
  return node.plus_optional(node.cast(product, node.dtype(a.scale)), bias);
}

void register_quantization(ReaderTable& table) {
  table.insert(table.end(), {{"ConvInteger", read_conv_integer},
                             {"DequantizeLinear", read_dequantize_linear},
                             {"DynamicQuantizeLinear", read_dynamic_quantize_linear},
                             {"MatMulInteger", read_matmul_integer},
                             {"QuantizeLinear", read_quantize_linear},
                             {"DequantizeLinear", read_dequantize_linear, "", microsoft},
                             {"DynamicQuantizeMatMul", read_dynamic_quantize_matmul, "", microsoft},
                             {"MatMulIntegerToFloat", read_matmul_integer_to_float, "", microsoft},
                             {"QuantizeLinear", read_quantize_linear, "", microsoft}});
}

}  // namespace rq::onnx
