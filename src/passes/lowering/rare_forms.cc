#include "ops/math/binary.h"
#include "ops/math/reduce.h"
#include "ops/math/unary.h"
#include "ops/nn/pool.h"
#include "ops/quant/quantize.h"
#include "ops/quant/table_softmax.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/transpose.h"
#include "passes/lowering/lowering.h"
#include "passes/lowering/transposed_conv.h"

namespace rq {
namespace {

using namespace ops;

bool is_plain_tensor(const Graph& graph, ValueId value) {
  return graph.type(value).quantization.size() <= 1 && graph.type(value).shape.ranked() &&
         !graph.type(value).shape.is_empty();
}

// The sum is of integers, so its order does not matter.
Rule put_softmax_axis_last() {
  const Pattern x = any_value().where(is_plain_tensor);
  const Pattern table = any_value();
  const Pattern softmax = op<TableSoftmax>(x, table).where(is_plain_tensor);
  return {"put-softmax-axis-last", softmax, {}, [=](const Match& m, Builder& b) {
            TableSoftmax along_rows = m.get<TableSoftmax>(softmax);
            const int rank = m.type(x).shape.rank();
            const int axis = normalize_axis(std::exchange(along_rows.axis, -1), rank);
            if (along_rows.through_last || axis == rank - 1) return m.root();
            Axes order = Axes::iota(rank);
            std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
            const ValueId rows = b.add(Transpose{order}, {m[x]});
            return b.add(Transpose{inverse_permutation(order)},
                         {b.add(along_rows, {rows, m[table]}, m.type(softmax).encoding())});
          }};
}

// With zero points of 0, dequantizing is scale * float32(x).
Rule dequantize_as_product() {
  const Pattern x = any_value();
  const Pattern dequantize = op<Dequantize>(x);
  return {"dequantize-as-product", dequantize,
          [=](const Match& m) {
            const Quantization& pairs = m.type(x).quantization;
            return m.node(dequantize).operands.size() == 1 && pairs.is_per_axis() &&
                   bits_of(m.type(x).dtype) > 16 && m.type(x).dtype != DType::u64 &&
                   pairs.zero_point_range() == IntegerRange{};
          },
          [=](const Match& m, Builder& b) {
            const Quantization pairs = m.type(x).quantization;
            Extents shape = Extents::filled(m.type(x).shape.rank() - pairs.axis(), 1);
            shape[0] = pairs.size();
            return b.add(Binary{BinaryFunction::mul},
                         {b.add(Cast{DType::f32}, {m[x]}), b.constant(Tensor::of(pairs.scales(), shape))});
          }};
}

// float32 holds every half and every integer of 16 bits, so nothing is rounded twice.
Rule cast_halves_through_float() {
  const Pattern x = any_value();
  const Pattern cast = op<Cast>(x);
  return {"cast-halves-through-float", cast,
          [=](const Match& m) {
            const DType from = m.type(x).dtype;
            const DType to = m.type(cast).dtype;
            return is_half(from) ? is_integer(to) : is_half(to) && !is_float(from) && bits_of(from) <= 16;
          },
          [=](const Match& m, Builder& b) {
            return b.add(m.get<Cast>(cast), {b.add(Cast{DType::f32}, {m[x]})});
          }};
}

Window window_on(Window window, int first, int last) {
  for (Extents* list : {&window.strides, &window.dilations, &window.before, &window.after}) {
    if (!list->empty()) *list = list->slice(first, last);
  }
  return window;
}

// Each plane is pooled, and then the results are, along the depth. That meets the values in the same order.
Rule pool_planes_then_depth() {
  const Pattern x = any_value().where(is_plain_tensor);
  const Pattern pool = op<MaxPool>(x).with<MaxPool>(
      [](const MaxPool& op) { return op.kernel.size() == 3 && op.layout == Layout::channels_last; });
  return {
      "pool-planes-then-depth", pool, {}, [=](const Match& m, Builder& b) {
        const MaxPool op = m.get<MaxPool>(pool);
        Shape from = m.type(x).shape;
        Shape to = m.type(pool).shape;
        from[0] = to[0] = 1;
        if (!from.is_static() || !to.is_static()) return m.root();
        const auto reshaped = [&](ValueId value, Extents extents) {
          extents[0] = -1;
          return b.add(Reshape{extents}, {value});
        };
        const ValueId planes =
            b.add(MaxPool{.kernel = op.kernel.slice(1, 3), .window = window_on(op.window, 1, 3)},
                  {reshaped(m[x], from.extents().slice(1, 5))});
        const ValueId pooled = b.add(
            MaxPool{.kernel = op.kernel.slice(0, 1), .window = window_on(op.window, 0, 1), .clamp = op.clamp},
            {reshaped(planes, {1, from[1].extent(), to.extents().slice(2, 5).product()})});
        return reshaped(pooled, to.extents());
      }};
}

// Transposes the reduced axes to the front, next to each other. The terms are still added in the same order.
Rule gather_reduced_axes() {
  const Pattern x = any_value().where(is_plain_tensor);
  const Pattern reduce = op<Reduce>(x);
  return {"gather-reduced-axes", reduce, {}, [=](const Match& m, Builder& b) {
            Reduce op = m.get<Reduce>(reduce);
            const Shape shape = m.type(x).shape;
            Axes order = op.axes_for(shape.rank());
            const Axes reduced = order;
            bool lie_apart = false;
            for (int axis = 0; axis < shape.rank() && !reduced.empty(); ++axis) {
              if (reduced.contains(axis)) continue;
              order.push_back(axis);
              const auto is_long = [&](int64_t each) { return shape[each].extent() > 1; };
              const auto* after = std::ranges::upper_bound(reduced, axis);
              lie_apart |= is_long(axis) && std::any_of(reduced.begin(), after, is_long) &&
                           std::any_of(after, reduced.end(), is_long);
            }
            if (!lie_apart) return m.root();
            op.axes = Axes::iota(reduced.size());
            op.all_but = false;
            const ValueId result = b.add(op, {b.add(Transpose{order}, {m[x]})}, m.type(reduce).encoding());
            return op.keep_axes ? b.add(Transpose{inverse_permutation(order)}, {result}) : result;
          }};
}

}  // namespace

void expand_rare_forms(Graph& graph) {
  static const Rule rules[] = {
      lowering::conv_transpose_as_conv([](const ConvTranspose&, int) { return true; }),
      put_softmax_axis_last(),
      dequantize_as_product(),
      cast_halves_through_float(),
      pool_planes_then_depth(),
      gather_reduced_axes()};
  apply_rules(graph, rules);
}

}  // namespace rq
