#include "ops/nn/gemm.h"

#include "ir/rewrite.h"
#include "ops/math/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/transpose.h"
#include "passes/lowering/lowering.h"
#include "passes/lowering/transposed_conv.h"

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
         !x.shape.is_empty();
}

// Exact, because a convolution pads with its input's zero point.
Rule fold_pad_into_conv() {
  const Pattern x = any_value();
  const Pattern pad = op<Pad>(x).shared();
  const Pattern weights = any_value();
  const Pattern conv = op<Conv>(pad, weights).with<Conv>(is_channels_last_conv);
  return {"fold-pad-into-conv", conv,
          [=](const Match& m) {
            return !m.get<Conv>(conv).window.ceil && m.type(weights).is_static() &&
                   (m.type(pad).is_static() || m.get<Conv>(conv).window.padding == Padding::listed) &&
                   m.node(conv).operand(gemm::x_zero_point) == ValueId::none &&
                   pads_space_with_zero_point(m.graph(), m.node(pad));
          },
          [=](const Match& m, Builder& b) {
            const Shape& padded = m.type(pad).shape;
            const Pad::Border border = m.get<Pad>(pad).border_for(padded.rank());
            const Window& old = m.get<Conv>(conv).window;
            Conv folded = m.get<Conv>(conv);
            folded.window = {.strides = old.strides, .dilations = old.dilations};
            for (int axis = 1; axis + 1 < padded.rank(); ++axis) {
              const int64_t kernel = m.type(weights).extents()[axis];
              const WindowAxis along = padded[axis].known()
                                           ? old.along(axis - 1, padded[axis].extent(), kernel)
                                           : old.listed_along(axis - 1, 0, kernel);
              folded.window.before.push_back(along.before + border.before[axis]);
              folded.window.after.push_back(along.after + border.after[axis]);
            }
            return rebuilt_with(m, b, folded, gemm::x, m[x]);
          }};
}

// With each input channel repeated, every output channel has one of its own.
Rule repeat_channels_for_depthwise() {
  const Pattern x = any_value();
  const Pattern conv = op<Conv>(x).with<Conv>(is_channels_last_conv);
  return {
      "repeat-channels-for-depthwise", conv,
      [=](const Match& m) {
        const int64_t groups = m.get<Conv>(conv).groups;
        const int64_t multiplier = m.type(conv).shape.back().extent() / groups;
        return groups > 1 && m.type(x).shape.back().is(groups) && multiplier > 1 && multiplier < 8 &&
               (!m.type(x).is_static() || m.type(x).byte_count() < limits::get(Limit::tensor_bytes) / 8) &&
               !touches_empty_tensor(m.graph(), m.node(conv));
      },
      [=](const Match& m, Builder& b) {
        Conv depthwise = m.get<Conv>(conv);
        const int64_t channels = m.type(conv).shape.back().extent();
        const int64_t multiplier = channels / std::exchange(depthwise.groups, channels);
        Extents shape = Extents::filled(m.type(x).shape.rank(), 0);
        shape.back() = channels;
        const ValueId apart = b.add(Expand{{multiplier}}, {b.add(Unsqueeze{{-1}}, {m[x]})});
        const ValueId repeated = b.add(Reshape{shape, true}, {apart});
        return rebuilt_with(m, b, depthwise, gemm::x, repeated);
      }};
}

/// Whether the value is a matrix product's sum of i64 that an i32 holds too.
bool is_needlessly_int64(const Graph& graph, ValueId value) {
  const Node& node = *graph.producer(value);
  const Type& a = graph.type(node.operands[gemm::x]);
  const Type& b = graph.type(node.operands[gemm::weights]);
  return graph.type(value).dtype == DType::i64 && !node.op.as<MatMul>()->rescale &&
         node.operand(gemm::bias) == ValueId::none &&
         accumulator_dtype(a.dtype, b.dtype, a.shape.back()) == DType::i32;
}

// A sum is declared with 64 bits while its depth is dynamic. The quickest kernels give 32.
Rule narrow_accumulators() {
  const Pattern sum = op<MatMul>().where(is_needlessly_int64);
  return {"narrow-sums", either({op<Dequantize>(sum), op<Cast>(sum)}), {}, [=](const Match& m, Builder& b) {
            const Node& product = m.node(sum);
            Type narrow = m.type(sum);
            narrow.dtype = DType::i32;
            const ValueId narrowed =
                Builder(b.graph(), product.origins).add(product.op, product.operands, narrow);
            return rebuilt_with(m, b, m.graph().producer(m.root())->op, 0, narrowed);
          }};
}

bool is_plain_and_flat(const ConvTranspose& op, int spatial_rank) {
  return op.groups == 1 && spatial_rank == 2 && op.window.dilations.product() == 1;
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
            return rank >= 2 && (is_integer(m.type(b).dtype) || m.graph()[m[b]].constant ||
                                 (transpose != nullptr && transpose->order_for(rank)[rank - 2] == rank - 1));
          },
          [=](const Match& m, Builder& builder) {
            Axes order = Axes::iota(m.type(b).shape.rank());
            std::swap(order.back(), order[order.size() - 2]);
            MatMul changed = m.get<MatMul>(matmul);
            changed.transposed_b = true;
            return rebuilt_with(m, builder, changed, gemm::weights, builder.add(Transpose{order}, {m[b]}));
          }};
}

Rule fold_clip_into_product() {
  const Pattern product = result_of(nullptr, {}).where([](const Graph& graph, ValueId value) {
    const Op& op = graph.producer(value)->op;
    return graph.type(value).dtype == DType::f32 && op.kind() == Kind::gemm && op.clamp() != nullptr &&
           op.clamp()->is_open();
  });
  const Pattern clip = op<Clip>(product);
  return {.name = "fold-clip-into-product", .pattern = clip, .to = [=](const Match& m, Builder& builder) {
            const Node& node = m.node(product);
            return builder.add(node.op.with_clamp(m.get<Clip>(clip).clamp), node.operands, m.type(clip));
          }};
}

}  // namespace

void simplify_gemms(Graph& graph) {
  static const Rule rules[] = {fold_pad_into_conv(),
                               repeat_channels_for_depthwise(),
                               lowering::conv_transpose_as_conv(is_plain_and_flat),
                               put_depth_last(),
                               narrow_accumulators(),
                               fold_clip_into_product()};
  apply_rules(graph, rules);
}

}  // namespace rq
