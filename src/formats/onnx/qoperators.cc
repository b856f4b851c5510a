// QOperator nodes. Each is read as the dequantize, float operator and quantize that it stands for, so that
// it later becomes the same quantized node as that group does.
#include "formats/onnx/layers.h"
#include "formats/onnx/translators.h"
#include "ops/nn/matmul.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"

namespace rq::onnx {
namespace {

ValueId scale_input(NodeReader& node, size_t index) { return node.cast(node.input(index), DType::f32); }

/// From the integers, the scale and the zero point at `first` and after it.
ValueId dequantized_input(NodeReader& node, size_t first, int64_t axis = 1) {
  return node.add(ops::Dequantize{{axis}},
                  {node.input(first), scale_input(node, first + 1), node.optional_input(first + 2)});
}

/// By the scale at `first` and the zero point after it. Without that, the element type is input `like`'s.
Outputs quantized_output(NodeReader& node, ValueId real, size_t first, size_t like = 0) {
  const ValueId zero_point = node.optional_input(first + 1);
  const DType dtype = node.dtype(zero_point == ValueId::none ? node.input(like) : zero_point);
  return {node.add(ops::Quantize{}, {real, scale_input(node, first), zero_point}, {dtype})};
}

/// A bias is in the units of the integer sum.
ValueId dequantized_bias(NodeReader& node, ValueId bias, ValueId x_scale, ValueId weight_scale) {
  if (bias == ValueId::none) return bias;
  const int64_t axis = node.shape(bias).ranked() ? std::max(0, node.shape(bias).rank() - 1) : -1;
  return node.add(ops::Dequantize{{axis}}, {bias, node.times(x_scale, weight_scale)});
}

/// In ONNX Runtime's form the image may have its channels last, but the weights never do.
Outputs read_qlinear_conv(NodeReader& node) {
  ops::Conv conv = conv_of(node, node.input(3));
  ValueId stored = node.input(3);
  if (node.flag("channels_last")) {
    conv.layout = ops::Layout::channels_last;
    stored = node.transpose(stored, channels_last_order(node.rank(stored)));
  }
  const ValueId x = dequantized_input(node, 0);
  const ValueId weights =
      node.add(ops::Dequantize{{0}}, {stored, scale_input(node, 4), node.optional_input(5)});
  const ValueId bias =
      dequantized_bias(node, node.optional_input(8), scale_input(node, 1), scale_input(node, 4));
  return quantized_output(node, node.add(conv, {x, weights, bias}), 6);
}

/// A list of parameters runs along `axis`.
ValueId dequantized_factor(NodeReader& node, size_t first, int64_t axis) {
  const auto without_unit_axes = [&](ValueId each) {
    const bool is_single =
        each != ValueId::none && node.shape(each).rank() > 1 && !broadcasts_with_factor(node, each);
    return is_single ? node.reshape(each, Extents()) : each;
  };
  const ValueId scale = without_unit_axes(scale_input(node, first + 1));
  const ValueId zero_point = without_unit_axes(node.optional_input(first + 2));
  if (!broadcasts_with_factor(node, scale))
    return node.add(ops::Dequantize{{axis}}, {node.input(first), scale, zero_point});
  ValueId steps = node.cast(node.input(first), DType::f32);
  if (zero_point != ValueId::none) steps = node.minus(steps, node.cast(zero_point, DType::f32));
  return node.times(steps, scale);
}

Outputs read_qlinear_matmul(NodeReader& node) {
  return quantized_output(
      node, node.add(ops::MatMul{}, {dequantized_factor(node, 0, -2), dequantized_factor(node, 3, -1)}), 6);
}

/// Alpha multiplies the integer sum with C in it, so it is part of A's scale.
Outputs read_qgemm(NodeReader& node) {
  const bool transposed_b = node.flag("transB");
  const ValueId a_scale = node.scaled(scale_input(node, 1), node.real("alpha", 1));
  const ValueId rows = node.flag("transA") ? node.transpose(node.input(0), {1, 0}) : node.input(0);
  const ValueId a = node.add(ops::Dequantize{}, {rows, a_scale, node.optional_input(2)});
  const ValueId b = dequantized_input(node, 3, transposed_b ? 0 : 1);
  ValueId c = node.optional_input(6);
  if (c != ValueId::none && (node.shape(c).rank() == 0 || node.shape(c).back().is(1))) {
    const int64_t columns = transposed_b ? 0 : 1;  // Each may have its own scale.
    const bool known = node.shape(b).rank() == 2 && node.shape(b)[columns].known();
    const ValueId row = known ? node.integer_list({node.shape(b)[columns].extent()})
                              : node.shape_of(node.input(3), columns, columns + 1);
    c = node.add_dynamic(ops::Expand{}, {c}, {{"shape", row}});
  }
  const ValueId y =
      matmul_plus(node, a, b, dequantized_bias(node, c, a_scale, scale_input(node, 4)), transposed_b);
  return node.optional_input(7) == ValueId::none ? Outputs{y} : quantized_output(node, y, 7);
}

template <BinaryFunction Function>
Outputs read_qlinear_binary(NodeReader& node) {
  return quantized_output(
      node, node.add(ops::Binary{Function}, {dequantized_input(node, 0), dequantized_input(node, 3)}), 6);
}

Outputs around_one_input(NodeReader& node, Op op) {
  return quantized_output(node, node.add(std::move(op), {dequantized_input(node, 0)}), 3);
}

Outputs read_qlinear_sigmoid(NodeReader& node) {
  return around_one_input(node, ops::Unary{UnaryFunction::sigmoid});
}

Outputs read_qlinear_leaky_relu(NodeReader& node) {
  return around_one_input(node, ops::Unary{UnaryFunction::leaky_relu, node.real("alpha", 0.01F)});
}

/// Unlike Softmax's, its axis defaults to the last under every opset.
Outputs read_qlinear_softmax(NodeReader& node) {
  return around_one_input(
      node, ops::Softmax{.axis = node.integer("axis", -1), .through_last = node.integer("opset") < 13});
}

ops::Layout pool_layout_of(NodeReader& node) {
  return node.flag("channels_last") ? ops::Layout::channels_last : ops::Layout::channels_first;
}

/// Unlike AveragePool, it counts the cells that `ceil_mode` adds as padding too.
Outputs read_qlinear_average_pool(NodeReader& node) {
  const ops::AveragePool pool = average_pool_of(node, pool_layout_of(node));
  return around_one_input(node, pool.counts_padding ? over_whole_windows(pool) : pool);
}

Outputs read_qlinear_reduce_mean(NodeReader& node) {
  return around_one_input(node, ops::Reduce{.function = ops::Reduction::mean,
                                            .axes = node.extents("axes"),
                                            .keep_axes = node.flag("keepdims", true)});
}

Outputs read_qlinear_global_average_pool(NodeReader& node) {
  return around_one_input(node, global_pool(ops::Reduction::mean, pool_layout_of(node)));
}

Outputs read_qlinear_concat(NodeReader& node) {
  std::vector<ValueId> parts;
  for (size_t first = 2; first < node.input_count(); first += 3)
    parts.push_back(dequantized_input(node, first));
  return quantized_output(node, node.add(ops::Concat{node.integer("axis")}, parts), 0, 2);
}

Outputs read_qlinear_where(NodeReader& node) {
  const ValueId chosen =
      node.add(ops::Where{}, {node.input(0), dequantized_input(node, 1), dequantized_input(node, 4)});
  return quantized_output(node, chosen, 7, 1);
}

}  // namespace

void register_qoperators(ReaderTable& table) {
  table.insert(table.end(), {{"QLinearConv", read_qlinear_conv},
                             {"QLinearMatMul", read_qlinear_matmul},
                             {"QGemm", read_qgemm, "", microsoft},
                             {"QLinearAdd", read_qlinear_binary<BinaryFunction::add>, "", microsoft},
                             {"QLinearAveragePool", read_qlinear_average_pool, "", microsoft},
                             {"QLinearConcat", read_qlinear_concat, "", microsoft},
                             {"QLinearConv", read_qlinear_conv, "", microsoft},
                             {"QLinearGlobalAveragePool", read_qlinear_global_average_pool, "", microsoft},
                             {"QLinearLeakyRelu", read_qlinear_leaky_relu, "", microsoft},
                             {"QLinearMul", read_qlinear_binary<BinaryFunction::mul>, "", microsoft},
                             {"QLinearReduceMean", read_qlinear_reduce_mean, "", microsoft},
                             {"QLinearSigmoid", read_qlinear_sigmoid, "", microsoft},
                             {"QLinearSoftmax", read_qlinear_softmax, "", microsoft},
                             {"QLinearWhere", read_qlinear_where, "", microsoft}});
}

}  // namespace rq::onnx
