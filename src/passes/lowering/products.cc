#include "ops/nn/products.h"
#include "base/integers.h"
#include "ir/rewrite.h"
#include "ops/layout/strided_copy.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"
#include "passes/lowering/editing.h"
#include "passes/lowering/lowering.h"

namespace rq {
namespace {

using namespace ops;

/// The root node again, with another operator and one other operand.
ValueId rebuilt_with(const Match& m, Builder& builder, Op op, size_t index, ValueId operand) {
  const Node& root = *m.graph().producer(m.root());
  std::vector<ValueId> operands = root.operands;
  operands[index] = operand;
  return Builder(builder.graph(), root.origins)
      .add(std::move(op), std::move(operands), m.graph().type(m.root()));
}

bool is_channels_last_conv(const Conv& conv) { return conv.layout == Layout::channels_last; }

bool pads_space_with_zero_point(const Graph& graph, const Node& node) {
  const Pad& pad = *node.op.as<Pad>();
  const Type& x = graph.type(node.operands[0]);
  const Tensor* fill = graph.constant(node.operand(1));
  const bool fills_with_zero = node.operand(1) == ValueId::none ||
                               (fill != nullptr && fill->view().number(0) == x.quantization.zero_point());
  const auto is_spatial = [](const Extents& amounts) {
    return amounts[0] == 0 && amounts.back() == 0 &&
           std::all_of(amounts.begin(), amounts.end(), [](int64_t n) { return n >= 0 && n < 1 << 16; });
  };
  const auto [before, after] = pad.border_for(x.shape.rank());
  return pad.mode == PadMode::constant && fills_with_zero && is_spatial(before) && is_spatial(after) &&
         x.element_count() != 0;
}

// Exact, because a convolution pads with its input's zero point.
Rule fold_pad_into_conv() {
  const Pattern x = any_value();
  const Pattern pad = op<Pad>(x).shared();
  const Pattern weights = any_value();
  const Pattern conv = op<Conv>(pad, weights).with<Conv>(is_channels_last_conv);
  return {"fold-pad-into-conv", conv,
          [=](const Match& m) {
            return !m.get<Conv>(conv).window.ceil &&
                   m.node(conv).operand(products::x_zero_point) == ValueId::none &&
                   pads_space_with_zero_point(m.graph(), m.node(pad));
          },
          [=](const Match& m, Builder& b) {
            const Extents padded = m.type(pad).extents();
            const Pad::Border border = m.get<Pad>(pad).border_for(padded.size());
            const Window& old = m.get<Conv>(conv).window;
            Conv folded = m.get<Conv>(conv);
            folded.window = {.strides = old.strides, .dilations = old.dilations};
            for (int axis = 1; axis + 1 < padded.size(); ++axis) {
              const WindowAxis along = old.along(axis - 1, padded[axis], m.type(weights).extents()[axis]);
              folded.window.before.push_back(along.before + border.before[axis]);
              folded.window.after.push_back(along.after + border.after[axis]);
            }
            return rebuilt_with(m, b, folded, products::x, m[x]);
          }};
}

// With each input channel repeated, every output channel has one of its own.
Rule repeat_channels_for_depthwise() {
  const Pattern x = any_value();
  const Pattern conv = op<Conv>(x).with<Conv>(is_channels_last_conv);
  return {"repeat-channels-for-depthwise", conv,
          [=](const Match& m) {
            const int64_t groups = m.get<Conv>(conv).groups;
            const int64_t multiplier = m.type(conv).extents().back() / groups;
            return groups > 1 && m.type(x).shape.back().is(groups) && multiplier > 1 && multiplier < 8 &&
                   m.type(x).byte_count() < limits::get(Limit::tensor_bytes) / 8 &&
                   !touches_empty_tensor(m.graph(), m.node(conv));
          },
          [=](const Match& m, Builder& b) {
            Conv depthwise = m.get<Conv>(conv);
            Extents shape = m.type(x).extents();
            shape.back() = m.type(conv).extents().back();
            const int64_t multiplier = shape.back() / std::exchange(depthwise.groups, shape.back());
            const ValueId repeated =
                b.add(StridedCopy{0, {m.type(x).element_count(), multiplier}, {1, 0}, shape}, {m[x]});
            return rebuilt_with(m, b, depthwise, products::x, repeated);
          }};
}

/// One axis of a transposed convolution. Output position q * stride + r, before cropping, is a plain
/// convolution of the inputs up to q with taps r, r + stride, and so on, in reverse.
struct Phases {
  explicit Phases(const WindowAxis& of)
      : axis(of),
        taps(ceil_div(of.kernel, of.stride)),
        steps(std::max(of.input, ceil_div(of.output + of.before, of.stride))) {}
  WindowAxis axis;
  int64_t taps;
  int64_t steps;
};

ValueId conv_of_phases(const Graph& graph, const Node& node, Builder& b) {
  const ConvTranspose& op = *node.op.as<ConvTranspose>();
  const Extents in = graph.type(node.operands[0]).extents();
  const Type& weights_type = graph.type(node.operands[products::weights]);
  const Extents filter = weights_type.extents();
  const Phases y(op.along(0, in[1], filter[1]));
  const Phases x(op.along(1, in[2], filter[2]));
  const int64_t phases = y.axis.stride * x.axis.stride;
  const int64_t channels = filter[0];

  // The node carries its multipliers, so of the weights' quantization only the zero point still matters.
  ValueId weights = node.operands[products::weights];
  if (weights_type.quantization)
    weights = b.add(Reinterpret{}, {weights},
                    {.quantization = Quantization::per_tensor(1, weights_type.quantization.zero_point())});
  weights = b.add(Pad{{0, 0, y.taps * y.axis.stride - filter[1], x.taps * x.axis.stride - filter[2]}, {1, 2}},
                  {weights});
  const Extents s = strides_of(graph.type(weights).extents());
  const int64_t down = y.axis.stride * s[1];
  const int64_t across = x.axis.stride * s[2];
  weights = b.add(StridedCopy{(y.taps - 1) * down + (x.taps - 1) * across,
                              {y.axis.stride, x.axis.stride, channels, y.taps, x.taps, in[3]},
                              {s[1], s[2], s[0], -down, -across, 1},
                              {phases * channels, y.taps, x.taps, in[3]}},
                  {weights});
  ValueId bias = node.operand(products::bias);
  if (bias != ValueId::none)
    bias = b.add(StridedCopy{0, {phases, channels}, {0, 1}, {phases * channels}}, {bias});

  Conv conv{.window = {.before = {y.taps - 1, x.taps - 1}, .after = {y.steps - in[1], x.steps - in[2]}},
            .rescale = op.rescale,
            .clamp = op.clamp};
  for (int64_t i = 1; op.rescale.multipliers.size() > 1 && i < phases; ++i) {
    conv.rescale.multipliers.insert(conv.rescale.multipliers.end(), op.rescale.multipliers.begin(),
                                    op.rescale.multipliers.end());
  }
  ValueId result = b.add(conv, {node.operands[0], weights, bias}, graph.type(node.result()).encoding());
  result = b.add(Reshape{{in[0], y.steps, x.steps, y.axis.stride, x.axis.stride, channels}}, {result});
  result = b.add(Transpose{{0, 1, 3, 2, 4, 5}}, {result});
  result = b.add(Reshape{{in[0], y.steps * y.axis.stride, x.steps * x.axis.stride, channels}}, {result});
  return b.add(Slice{{y.axis.before, x.axis.before},
                     {y.axis.before + y.axis.output, x.axis.before + x.axis.output},
                     {1, 2}},
               {result});
}

Rule conv_transpose_as_conv() {
  const Pattern weights = any_value();
  const Pattern conv = op<ConvTranspose>(any_value(), weights);
  return {"conv-transpose-as-conv", conv,
          [=](const Match& m) {
            const auto& op = m.get<ConvTranspose>(conv);
            const auto at_most = [](const Extents& list, int64_t most) {
              return std::all_of(list.begin(), list.end(), [&](int64_t n) { return n <= most; });
            };
            const IntegerRange zero_points = m.type(weights).quantization.zero_point_range();
            return op.layout == Layout::channels_last && m.type(conv).shape.rank() == 4 && op.groups == 1 &&
                   at_most(op.window.dilations, 1) && at_most(op.window.strides, 32) &&
                   zero_points.min == zero_points.max && m.type(conv).quantization.size() <= 1 &&
                   !touches_empty_tensor(m.graph(), m.node(conv));
          },
          [=](const Match& m, Builder& b) { return conv_of_phases(m.graph(), m.node(conv), b); }};
}

// Integer kernels read the right factor column by column. Float ones take either form, so there the change is
// made only where it is free, or undoes a transpose.
Rule put_depth_last() {
  const Pattern b = any_value();
  const Pattern matmul =
      op<MatMul>(any_value(), b).with<MatMul>([](const MatMul& op) { return !op.transposed_b; });
  return {"put-depth-last", matmul,
          [=](const Match& m) {
            const int rank = m.type(b).shape.rank();
            const Node* producer = m.graph().producer(m[b]);
            const auto* transpose = producer != nullptr ? producer->op.as<Transpose>() : nullptr;
            return rank >= 2 && (is_integer(m.type(b).element) || m.graph()[m[b]].constant ||
                                 (transpose != nullptr && transpose->order_for(rank)[rank - 2] == rank - 1));
          },
          [=](const Match& m, Builder& builder) {
            Axes order = Axes::iota(m.type(b).shape.rank());
            std::swap(order.back(), order[order.size() - 2]);
            MatMul changed = m.get<MatMul>(matmul);
            changed.transposed_b = true;
            return rebuilt_with(m, builder, changed, products::weights,
                                builder.add(Transpose{order}, {m[b]}));
          }};
}

}  // namespace

void simplify_products(Graph& graph) {
  static const Rule rules[] = {fold_pad_into_conv(), repeat_channels_for_depthwise(),
                               conv_transpose_as_conv(), put_depth_last()};
  apply_rules(graph, rules);
}

}  // namespace rq
