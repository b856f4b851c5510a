// Into, out of and between quantized types, and arithmetic on them.
#include <cmath>

#include "formats/onnx/tensor_data.h"
#include "formats/onnx/writer/translators.h"
#include "ops/nn/quantized_prelu.h"
#include "ops/quant/binary.h"
#include "ops/quant/dynamic_quantize.h"
#include "ops/quant/quantize.h"
#include "ops/quant/quotient.h"

namespace rq::onnx::writer {
namespace {

/// From the scale at operand `first` and the zero point after it, for integers of `dtype`.
ScaleTensors computed_parameters(NodeWriter& node, size_t first, const ops::ParameterAxis& along,
                                 DType dtype) {
  if (!can_dequantize_linear({dtype})) unsupported("computed scales for {}", dtype);
  if (along.block != 0 || (bits_of(dtype) != 8 && bits_of(dtype) != 32)) node.need_opset(more_types_opset);
  ScaleTensors parameters{
      node.stored_as(first, DType::f32), node.stored_as(first + 1, dtype), {{"axis", along.axis}}};
  if (along.block != 0) parameters.attributes.emplace_back("block_size", along.block);
  return parameters;
}

TensorRef dequantized_operand(NodeWriter& node, const ops::ParameterAxis& along) {
  if (!node.has(1)) return node.real(0);
  return node.apply("DequantizeLinear", node.stored(0),
                    computed_parameters(node, 1, along, node.type(0).dtype));
}

/// Quantizes to the result, by the parameters at operand `first` if there are any.
void define_quantized(NodeWriter& node, TensorRef real, size_t first, const ops::ParameterAxis& along,
                      const ops::Clamp& clamp) {
  if (!node.has(first)) {
    node.define_real(real, clamp);
    node.principal(node.stored_result());
    return;
  }
  const DType dtype = node.result_type().dtype;
  if (!can_quantize_linear({dtype})) unsupported("computed scales for {}", dtype);
  ScaleTensors parameters = computed_parameters(node, first, along, dtype);
  if (parameters.zero_point == TensorRef::none && dtype != DType::u8) {
    node.need_opset(more_types_opset);
    parameters.attributes.emplace_back("output_dtype", data_type_for(dtype));
  }
  node.define(node.clamp(node.principal(node.apply("QuantizeLinear", real, parameters)), dtype, clamp));
}

void write_quantize(NodeWriter& node, const ops::Quantize& op) {
  if (op.ties != ops::Ties::even) {
    node.depart(
        departure::rounding,
        "ONNX quantizes with ties to even, not away from zero, so an exact tie may differ by one step.");
  }
  define_quantized(node, node.stored_as(0, DType::f32), 1, op.parameters, op.clamp);
}

void write_dequantize(NodeWriter& node, const ops::Dequantize& op) {
  const bool is_sum = node.is_only_real(0);
  const TensorRef real = dequantized_operand(node, op.parameters);
  node.define(is_sum ? real : node.principal(real));
}

void write_requantize(NodeWriter& node, const ops::Requantize& op) {
  if (node.has(1) || node.has(3)) {
    define_quantized(node, dequantized_operand(node, op.parameters), 3, {}, op.clamp);
    return;
  }
  const Quantization& from = node.type(0).quantization;
  std::vector<float> scales(std::max<int64_t>(from.size(), 1));
  bool is_exact = true;
  for (int64_t i = 0; i < std::ssize(scales); ++i) {
    const double ratio = op.rescale ? op.rescale.at(i).value() : 1;
    scales[i] = scale_for(from.scale(i), ratio, node.result_type().quantization.scale());
    is_exact &= ratio == 1;
  }
  if (!is_exact) node.note_rounding(op.rescale);
  const std::vector<int32_t> zero_points = from ? from.zero_points() : std::vector{0};
  const Quantization pairs =
      from.is_blocked() ? Quantization::blocked(std::move(scales), zero_points, from.axis(), from.block())
                        : Quantization::per_axis(std::move(scales), zero_points, from.axis());
  define_quantized(node, node.real(0, pairs), 3, {}, op.clamp);
}

void write_reinterpret(NodeWriter& node, const ops::Reinterpret& /*op*/) { node.define(node.stored(0)); }

void write_dynamic_quantize(NodeWriter& node, const ops::DynamicQuantize& /*op*/) {
  const std::vector<TensorRef> results = node.add_multi("DynamicQuantizeLinear", {node.stored(0)}, {}, 3);
  node.principal(results[0]);
  for (size_t i = 0; i < results.size(); ++i) node.define(results[i], i);
}

void write_quantized_add(NodeWriter& node, const ops::QuantizedAdd& op) {
  const auto ratio = [&](const ops::Rescale& term) {
    return std::ldexp(term.at(0).value() * op.rescale.at(0).value(), op.headroom);
  };
  // The smaller term's multiplier is only as precise as the larger one's.
  const double slack = std::max(std::abs(ratio(op.lhs)), std::abs(ratio(op.rhs))) * 0x1p-22;
  if (node.result_type().quantization || bits_of(node.type(0).dtype) <= 8) {
    node.note_rounding(op.rescale);
  } else {
    node.depart(departure::rounding,
                "ONNX rounds an intermediate sum once, not term by term, so a 16-bit result may differ by "
                "several steps.");
  }
  const TensorRef sum =
      node.add_principal(op.subtract ? "Sub" : "Add",
                         {node.real_for(0, ratio(op.lhs), slack), node.real_for(1, ratio(op.rhs), slack)});
  node.define_real(sum, op.clamp);
}

/// The second operand, such that a product with a first one of `scale` is rescaled by `rescale`.
TensorRef second_factor(NodeWriter& node, float scale, const ops::Rescale& rescale) {
  const double unit = double{node.result_type().quantization.scale()} / scale;
  return node.real_with_scale(1, scale_for(node.type(1).quantization.scale(), rescale.at(0).value(), unit));
}

void write_quantized_mul(NodeWriter& node, const ops::QuantizedMul& op) {
  node.note_rounding(op.rescale);
  const float scale = node.type(0).quantization.scale();
  node.define_real(node.add_principal("Mul", {node.real(0), second_factor(node, scale, op.rescale)}),
                   op.clamp);
}

void write_quantized_div(NodeWriter& node, const ops::QuantizedDiv& op) {
  node.note_no_integer_form();
  const double unit = double{node.type(1).quantization.scale()} * node.result_type().quantization.scale();
  const float scale = scale_for(node.type(0).quantization.scale(), op.multiplier.value(), unit);
  node.define_real(node.add_principal("Div", {node.real_with_scale(0, scale), node.real(1)}), op.clamp);
}

void write_quantized_prelu(NodeWriter& node, const ops::QuantizedPrelu& op) {
  const float scale = scale_for(node.type(0).quantization.scale(), op.positive.at(0).value(),
                                node.result_type().quantization.scale());
  if (scale < 0) unsupported("a rectifier on values in reverse order");
  node.note_rounding(op.positive);
  node.define_real(add_prelu(node, node.real_with_scale(0, scale), second_factor(node, scale, op.negative)));
}

}  // namespace

void register_quantized(WriterTable& table) {
  table.add(write_dequantize);
  table.add(write_dynamic_quantize);
  table.add(write_quantize);
  table.add(write_quantized_add);
  table.add(write_quantized_div);
  table.add(write_quantized_mul);
  table.add(write_quantized_prelu);
  table.add(write_reinterpret);
  table.add(write_requantize);
}

}  // namespace rq::onnx::writer
