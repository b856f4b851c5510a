// Operators that run along axes: reductions, sorting, and the forms of softmax.
#include <cmath>

#include "formats/onnx/writer/translators.h"
#include "ops/math/cumulative.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/math/top_k.h"
#include "ops/nn/fixed_point_l2_normalize.h"
#include "ops/nn/fixed_point_softmax.h"
#include "ops/quant/table_softmax.h"

namespace rq::onnx::writer {
namespace {

using ops::Reduction;

/// Runtimes have quantized kernels for the global pools, but not for the reductions that equal them.
bool is_global_pool(const NodeWriter& node, const ops::Reduce& op, DType dtype) {
  const bool pools = op.function == Reduction::mean || op.function == Reduction::max;
  if (!pools || !op.keep_axes || dtype != DType::f32 || !node.node().attribute_inputs.empty()) return false;
  const Shape& x = node.type(0).shape;
  if (!x.ranked()) return op.all_but && op.axes == Axes{0, 1};
  return x.rank() >= (op.all_but ? 3 : 4) && op.axes_for(x.rank()) == Axes::iota(x.rank()).slice(2, x.rank());
}

TensorRef add_reduction(NodeWriter& node, const ops::Reduce& op, TensorRef x, DType dtype) {
  if (is_global_pool(node, op, dtype))
    return node.add_principal(op.function == Reduction::mean ? "GlobalAveragePool" : "GlobalMaxPool", {x});
  const Axes axes = op.all_but ? op.axes_for(node.rank(0)) : op.axes;
  TensorRef listed = node.attribute_input("axes");
  if (listed == TensorRef::none && axes.empty() && (op.empty_is_none || op.all_but)) return x;

  // The axes have been an input of ReduceSum since opset 13, and of the others since 18.
  const int input_opset = op.function == Reduction::sum ? 13 : 18;
  AttributeList attributes = {{"keepdims", op.keep_axes}};
  if (listed != TensorRef::none) {
    node.need_opset(input_opset);
    attributes.emplace_back("noop_with_empty_axes", op.empty_is_none);
  } else if (!axes.empty() && node.opset() >= input_opset) {
    listed = node.list(axes, "axes");
  } else if (!axes.empty()) {
    attributes.emplace_back("axes", axes);
  }
  constexpr auto names = enum_names("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd");
  return node.add_principal(names[static_cast<size_t>(op.function)], {x, listed}, std::move(attributes));
}

void write_reduce(NodeWriter& node, const ops::Reduce& op) {
  if (op.rescale) {
    node.note_rounding(op.rescale);
    node.define_real(add_reduction(node, op, node.real_for(0, op.rescale.at(0).value()), DType::f32),
                     op.clamp);
    return;
  }
  const Carrier carrier = Carrier::of(node.type(0), Takes::words);
  TensorRef y = add_reduction(node, op, node.carried(0, carrier), carrier.dtype);
  // The extreme of no values is an end of the range, which must not be that of a wider type.
  const DType own = node.type(0).dtype;
  const bool is_extreme = op.function == Reduction::max || op.function == Reduction::min;
  if (is_extreme && !is_float(carrier.dtype) && carrier.dtype != own &&
      node.type(0).shape.element_count().may_equal(0))
    y = node.clamp(y, carrier.dtype,
                   {static_cast<double>(range_of(own).min), static_cast<double>(range_of(own).max)});
  node.define_carried(y, carrier, op.clamp);
}

void write_arg_extreme(NodeWriter& node, const ops::ArgExtreme& op) {
  const TensorRef positions = node.add_principal(
      op.smallest ? "ArgMin" : "ArgMax", {node.carried(0, Carrier::of(node.type(0), Takes::words))},
      {{"axis", op.axis}, {"keepdims", op.keep_axis}, {"select_last_index", op.last_of_equals}});
  node.define(node.cast(positions, DType::i64, op.to));
}

void write_top_k(NodeWriter& node, const ops::TopK& op) {
  if (node.type(0).dtype == DType::bf16) node.need_opset(24);
  const Carrier carrier = Carrier::of(node.type(0), Takes::words);
  const std::vector<TensorRef> results =
      node.add_multi("TopK", {node.carried(0, carrier), node.attribute_input_or("k", Extents{op.k})},
                     {{"axis", op.axis}, {"largest", !op.smallest}}, 2);
  node.define_carried(node.principal(results[0]), carrier);
  node.define(results[1], 1);
}

void write_cumulative_sum(NodeWriter& node, const ops::CumulativeSum& op) {
  const Carrier carrier = Carrier::of_stored(node.type(0), Takes::words);
  const TensorRef axis = scalar_attribute_input(node, "axis", op.axis);
  node.define_carried(node.add_principal("CumSum", {node.carried(0, carrier), axis},
                                         {{"exclusive", op.exclusive}, {"reverse", op.reverse}}),
                      carrier);
}

/// Since opset 13 a softmax has one axis, so several are first made one.
TensorRef add_softmax(NodeWriter& node, std::string_view op, TensorRef x, int64_t axis, bool through_last) {
  const Shape& shape = node.type(0).shape;
  if (!through_last || axis == -1 || (shape.ranked() && axis == shape.rank() - 1))
    return node.add_principal(op, {x}, {{"axis", axis}});
  const TensorRef rows = node.add_principal(op, {node.add("Flatten", {x}, {{"axis", axis}})}, {{"axis", 1}});
  if (shape.is_static()) return node.reshape(rows, shape.extents());
  node.need_opset(14);
  return node.add("Reshape", {rows, node.add("Shape", {node.stored(0)})}, {{"allowzero", 1}});
}

void write_softmax(NodeWriter& node, const ops::Softmax& op) {
  TensorRef x = node.stored(0);
  if (op.beta != 1) x = node.add("Mul", {x, node.scalar(node.type(0).dtype, op.beta)});
  node.define(add_softmax(node, op.logarithm ? "LogSoftmax" : "Softmax", x, op.axis, op.through_last));
}

void write_table_softmax(NodeWriter& node, const ops::TableSoftmax& op) {
  const Tensor* table = node.constant_operand(1);
  if (table == nullptr) unsupported("a softmax whose exponentials are computed");
  // The table's second entry tells the step of the exponent, which is x's scale unless it includes a beta.
  const double decay = table->view().number(1) / table->view().number(0);
  const float declared = node.type(0).quantization.scale();
  const bool agrees = std::abs(std::exp(-double{declared}) - decay) <= 0x1p-21;
  const TensorRef x =
      node.real_with_scale(0, agrees ? declared : static_cast<float>(-std::log(std::max(decay, 0x1p-40))));
  const Quantization& result = node.result_type().quantization;
  const float scale = scale_for(result.scale(), 1, 1 / double{op.multiplier});
  node.define_real(add_softmax(node, "Softmax", x, op.axis, op.through_last),
                   Quantization::per_tensor(scale, result.zero_point()), op.clamp);
}

/// x with the scale that includes the softmax's beta.
TensorRef fixed_point_exponents(NodeWriter& node, Multiplier multiplier) {
  const bool is_wide = node.type(0).dtype == DType::i16;
  node.depart(
      departure::rounding,
      is_wide ? "ONNX computes a softmax in float, not from interpolated tables, so a 16-bit result may "
                "differ by dozens of steps."
              : "ONNX computes a softmax in float, not in fixed point, so a result may differ by one step.");
  const double unit = is_wide ? 10.0 / 65535 : 0x1p-26;
  return node.real_with_scale(0, scale_for(node.type(0).quantization.scale(), multiplier.value(), unit));
}

Quantization fixed_encoding(float scale, int64_t zero_point) {
  return Quantization::per_tensor(scale, static_cast<int32_t>(zero_point));
}

/// TFLite's 16-bit table ends at the exponent -10 and gives its last entry for anything lower. In a long row
/// those add up, and lower every other result.
TensorRef with_lowest_exponent(NodeWriter& node, TensorRef x) {
  constexpr double lowest = -10;
  const TensorRef largest = node.opset() >= 18 ? node.add("ReduceMax", {x, node.list(Extents{-1}, "axes")})
                                               : node.add("ReduceMax", {x}, {{"axes", Axes{-1}}});
  return node.add("Max", {x, node.add("Add", {largest, node.scalar(DType::f32, lowest)})});
}

void write_fixed_point_softmax(NodeWriter& node, const ops::FixedPointSoftmax& op) {
  const DType dtype = node.result_type().dtype;
  const bool is_wide = node.type(0).dtype == DType::i16;
  const Quantization result = is_wide
                                  ? fixed_encoding(0x1p-15F, 0)
                                  : fixed_encoding(std::ldexp(1.0F, -bits_of(dtype)), range_of(dtype).min);
  const TensorRef x = fixed_point_exponents(node, op.multiplier);
  node.define_real(add_softmax(node, "Softmax", is_wide ? with_lowest_exponent(node, x) : x, -1, false),
                   result, {});
}

void write_fixed_point_log_softmax(NodeWriter& node, const ops::FixedPointLogSoftmax& op) {
  node.note_no_integer_form();
  node.define_real(add_softmax(node, "LogSoftmax", fixed_point_exponents(node, op.multiplier), -1, false),
                   fixed_encoding(0x1p-4F, range_of(node.result_type().dtype).max), {});
}

void write_fixed_point_l2_normalize(NodeWriter& node, const ops::FixedPointL2Normalize& /*op*/) {
  node.note_no_integer_form();
  node.define_real(node.add_principal("LpNormalization", {node.real(0)}, {{"axis", -1}, {"p", 2}}),
                   fixed_encoding(0x1p-7F, range_of(node.result_type().dtype).min + 128), {});
}

}  // namespace

void register_reductions(WriterTable& table) {
  table.add(write_arg_extreme);
  table.add(write_cumulative_sum);
  table.add(write_fixed_point_l2_normalize);
  table.add(write_fixed_point_log_softmax);
  table.add(write_fixed_point_softmax);
  table.add(write_reduce);
  table.add(write_softmax);
  table.add(write_table_softmax);
  table.add(write_top_k);
}

}  // namespace rq::onnx::writer
