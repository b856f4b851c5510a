// Convolutions and matrix products.
#include "backends/tflite/operators/gemm_operands.h"
#include "backends/tflite/operators/windows.h"
#include "base/checked.h"
#include "base/integers.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"

namespace rq::tflite {
namespace {

template <class AnyWindow>
Plane convolution_plane(const NodeLegalizer& node, const AnyWindow& window) {
  const Extents weights = node.source_operand(1).type.extents();
  const int first = ops::first_spatial_axis(*node.source().op.layout());
  return Plane::of(node, window, weights.slice(first, first + weights.size() - 2));
}

void legalize_conv(const NodeLegalizer& node) {
  const auto& op = node.op<ops::Conv>();
  const Plane plane = convolution_plane(node, op.window);
  const GemmOperands operands(node, {.most_int4_scales = INT64_MAX});
  const Expr image = as_image(operands.x());
  const Expr weights = as_image(operands.weights());
  const int64_t channels = weights.extents()[0];
  if (op.groups == 1 || weights.extents().back() > 1) {
    const ops::Conv conv{.window = plane.window(plane.is_same()), .groups = op.groups};
    return node.define(operands.apply(conv, plane.placed(image), weights), operands.clamps().rest);
  }
  const auto [fused, rest] = operands.clamps();
  const Expr filters = operands.operand_for(transposed(weights, {3, 1, 2, 0}));
  node.define(depthwise_conv(image, plane, filters, operands.bias(channels), operands.encoding(), fused),
              rest);
}

/// TRANSPOSE_CONV has neither groups nor dilation, so the weights get zeros where those leave gaps.
Expr dense_weights(const Expr& weights, const Plane& plane, int64_t groups) {
  if (groups == 1 && !plane.is_dilated()) return weights;
  if (!weights.is_constant()) unsupported("groups or dilation with weights that are computed at run time");
  const Tensor sparse = weights.tensor();
  const ConstView old = sparse.view();
  const Extents extents = {old.extents()[0], plane.y.reach(), plane.x.reach(),
                           checked_mul(old.extents()[3], groups)};
  const Extents strides = strides_of(extents);
  const Tensor dense = Tensor::make(validated(weights.type().with_shape(extents)), [&](const View& view) {
    for (int64_t i = 0; i < view.size(); ++i)
      view.set_number(i, old.quantization().zero_point(i / strides[0]));
    for_each_position(old.extents(), [&](const Extents& at, int64_t index) {
      const int64_t group = at[0] / (extents[0] / groups);
      view.copy(offset_of({at[0], at[1] * plane.y.dilation, at[2] * plane.x.dilation,
                           group * old.extents()[3] + at[3]},
                          strides),
                old, index);
    });
  });
  return weights.with_values(dense);
}

void legalize_conv_transpose(const NodeLegalizer& node) {
  const auto& op = node.op<ops::ConvTranspose>();
  const Plane plane = convolution_plane(node, op);
  const GemmOperands operands(node, {});
  const Expr weights = dense_weights(as_image(operands.weights()), plane, op.groups);
  const auto is_same = [](const ops::WindowAxis& axis) {
    return axis.output == axis.input * axis.stride && axis.reach() >= axis.stride &&
           axis.before == (axis.reach() - axis.stride) / 2;
  };
  const bool same = is_same(plane.y) && is_same(plane.x);
  // Otherwise it is VALID, over an input that is long enough to reach every wanted position, and then
  // cropped.
  const auto missing = [&](const ops::WindowAxis& axis) {
    const int64_t full = (axis.input - 1) * axis.stride + axis.reach();
    return same ? 0 : ceil_div(std::max<int64_t>(axis.before + axis.output - full, 0), axis.stride);
  };
  const Expr image =
      padded(as_image(operands.x()), {{0, 0, 0, 0}, {0, missing(plane.y), missing(plane.x), 0}});
  ops::ConvTranspose legal{.window = plane.window(same)};
  legal.window.dilations = {};
  const Expr y = operands.apply(legal, image, weights);
  const Extents wanted = {y.extents()[0], plane.y.output, plane.x.output, y.extents()[3]};
  node.define(same ? y : sliced(y, {{0, plane.y.before, plane.x.before, 0}, {1, 1, 1, 1}, wanted}),
              operands.clamps().rest);
}

Expr as_matrix(const Expr& x) { return x.rank() == 1 ? reshaped(x, {1, x.size()}) : x; }

/// The right operand is one matrix, whatever axes of extent 1 it has in front.
void legalize_fully_connected(const NodeLegalizer& node, const Extents& right) {
  const auto& op = node.op<ops::MatMul>();
  const int rank = right.size();
  const int columns = rank - (op.transposed_b ? 2 : 1);
  const GemmOperands operands(node,
                              {.channel_axis = columns, .reads_zero_point = true, .most_int4_scales = 1});

  // With the channels in front, dropping the axes of extent 1 leaves their scales on axis 0.
  Axes order = Axes::iota(rank);
  std::rotate(order.begin(), order.begin() + columns, order.begin() + columns + 1);
  const int64_t channels = right[columns];
  const Expr weights =
      reshaped(transposed(operands.weights(), order), {channels, right.product() / channels});
  node.define(operands.apply(ops::MatMul{.transposed_b = true}, as_matrix(operands.x()), weights),
              operands.clamps().rest);
}

void legalize_matmul(const NodeLegalizer& node) {
  const Value& right = node.source_operand(1);
  const Extents extents = right.type.extents();
  const bool is_one_matrix = extents.size() >= 2 && extents.slice(0, extents.size() - 2).product() == 1;
  if (is_one_matrix && (right.constant || node.has(2) || node.is_hybrid()))
    return legalize_fully_connected(node, extents);
  const GemmOperands operands(node, {.channel_axis = -1, .reads_zero_point = true});
  const ops::MatMul op{node.op<ops::MatMul>().transposed_b || extents.size() == 1, operands.rescale()};
  const Expr y = emit(op, {as_matrix(operands.x()), operands.operand_for(as_matrix(operands.weights()))},
                      operands.encoding());
  node.define(node.has(2) ? y + operands.bias(y.extents().back()) : y);
}

}  // namespace

void register_gemms(LegalizerTable& table) {
  table.add<ops::Conv>(legalize_conv);
  table.add<ops::ConvTranspose>(legalize_conv_transpose);
  table.add<ops::MatMul>(legalize_matmul);
}

}  // namespace rq::tflite
