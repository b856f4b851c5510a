// Operators that combine many elements: reductions, and normalizations along an axis.
#include <cmath>

#include "backends/tflite/node_legalizer.h"
#include "backends/tflite/unbiased.h"
#include "ops/math/cumulative.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/math/top_k.h"
#include "ops/nn/fixed_point_l2_normalize.h"
#include "ops/nn/fixed_point_softmax.h"
#include "ops/quant/table_softmax.h"

namespace rq::tflite {
namespace {

void legalize_reduce(const NodeLegalizer& node) {
  const auto& op = node.op<ops::Reduce>();
  const Expr x = node.operand();
  const Axes axes = op.axes_for(x.rank());
  const auto reduced = [&](const Expr& values, const Type& encoding = {}) {
    ops::Reduce legal{.function = op.function, .axes = axes, .keep_axes = op.keep_axes};
    if (encoding.quantization) legal.rescale = op.rescale;
    return axes.empty() ? values : emit(legal, {values}, legal.rescale ? encoding : values.type());
  };
  if (!op.rescale) {
    const bool selects = op.function == ops::Reduction::max || op.function == ops::Reduction::min;
    if (selects && storage_type(x.type()) == x.type()) return node.define(reduced(x));
    return node.define_stored(reduced(node.widened_values()));
  }
  // The kernel sums in 32 bits, and shifts the sum left if it is to grow.
  const double count = static_cast<double>(x.size()) / static_cast<double>(node.result().element_count());
  const double divisor = op.function == ops::Reduction::mean ? count : 1;
  const double growth = op.rescale.at(0).value() / divisor;
  const bool widens = gains_bias(x.dtype(), op.rescale, divisor);
  if (!node.is_all_regular(1)) {
    node.note_irregular();
  } else if (std::ldexp(count, widens ? 16 : bits_of(x.dtype())) * std::max(4 * growth, 1.0) > 0x1p31) {
    node.note_float_island("the sum could overflow in TFLite's integer kernels");
  } else {
    node.note_rounding(op.rescale);
    return node.define(widens ? reduced(finer_form(x), finer_form(node.result()))
                              : reduced(x, node.result()));
  }
  node.define(reduced(dequantized(x)));
}

void legalize_arg_extreme(const NodeLegalizer& node) {
  const auto& op = node.op<ops::ArgExtreme>();
  Expr x = node.operand();
  if (bits_of(x.dtype()) == 16 || x.dtype() == DType::boolean) x = cast(x, DType::f32);
  const int axis = normalize_axis(op.axis, x.rank());
  const int64_t last = x.extents()[axis] - 1;
  // TFLite takes the first of equals, so the last is found in the reversed axis.
  ops::Slice::Region reversed = whole_region(x.extents());
  reversed.starts[axis] = last;
  reversed.steps[axis] = -1;
  const Expr found = emit(ops::ArgExtreme{.axis = axis, .smallest = op.smallest, .to = DType::i32},
                          {op.last_of_equals ? sliced(x, reversed) : x}, {DType::i32});
  node.define_stored(op.last_of_equals ? found.scalar(static_cast<double>(last)) - found : found);
}

void legalize_cumulative_sum(const NodeLegalizer& node) {
  ops::CumulativeSum op = node.op<ops::CumulativeSum>();
  op.axis = normalize_axis(op.axis, node.result().shape.rank());
  node.define(emit(op, {node.operand()}));
}

Axes order_with_last(int64_t axis, int rank) {
  Axes order = Axes::iota(rank);
  const int from = normalize_axis(axis, rank);
  std::rotate(order.begin() + from, order.begin() + from + 1, order.end());
  return order;
}

/// TOPK_V2 takes the largest along the last axis, and gives its positions as int32.
void legalize_top_k(const NodeLegalizer& node) {
  const auto& op = node.op<ops::TopK>();
  // -1 - x reverses the order of integers without overflow. Like negation, it undoes itself.
  const auto turned = [&](const Expr& x) {
    if (!op.smallest) return x;
    return is_float(x.dtype()) ? -x : x.scalar(-1) - x;
  };
  const Axes order = order_with_last(op.axis, node.result().shape.rank());
  const Expr x = transposed(turned(node.widened_values()), order);
  const Extents extents = node.result().extents().permuted(order);
  const std::vector<Type> types = {{x.dtype(), extents}, {DType::i32, extents}};
  const Expr k = x.constant(filled({DType::i32, Shape::scalar()}, static_cast<double>(op.k)));
  const std::vector<ValueId> found =
      x.builder().add_multi(BuiltinCall{Builtin::TOPK_V2}, {x.id(), k.id()}, types);
  const auto result = [&](size_t i) {
    return transposed({x.builder(), found[i], types[i]}, inverse_permutation(order));
  };
  node.define_stored(turned(result(0)));
  node.define(cast(result(1), DType::i64), {}, 1);
}

/// TFLite normalizes along the last axis. This applies `normalize` with the operator's axes there.
template <class AnySoftmax>
Expr along_last_axis(const AnySoftmax& op, const Expr& x, FunctionRef<Expr(const Expr&)> normalize) {
  const Extents extents = x.extents();
  const int axis = normalize_axis(op.axis, x.rank());
  if (op.through_last && axis + 1 < x.rank()) {
    const Extents rows = {extents.slice(0, axis).product(), extents.slice(axis, x.rank()).product()};
    return reshaped(normalize(reshaped(x, rows)), extents);
  }
  const Axes order = order_with_last(axis, x.rank());
  return transposed(normalize(transposed(x, order)), inverse_permutation(order));
}

void legalize_softmax(const NodeLegalizer& node) {
  const auto& op = node.op<ops::Softmax>();
  node.define(along_last_axis(op, node.operand(), [&](const Expr& rows) {
    if (!op.logarithm) return emit(ops::Softmax{.beta = op.beta}, {rows});
    return emit(ops::Softmax{.logarithm = true}, {op.beta == 1 ? rows : rows * op.beta});
  }));
}

/// The table has exp(-beta * scale * d) for each d. Its last entry that still has many bits tells beta best.
double beta_of(const ConstView& table, float scale) {
  int64_t d = 1;
  while (d + 1 < table.size() && table.integer(d + 1) > table.integer(0) / 16) ++d;
  const auto entry = static_cast<double>(table.integer(d));
  const auto first = static_cast<double>(table.integer(0));
  if (std::abs(first * std::exp(-double{scale} * static_cast<double>(d)) - entry) <= 1 + entry * 1e-5)
    return 1;
  return std::log(first / std::max(entry, 0.5)) / (scale * static_cast<double>(d));
}

Expr softmax_of_rows(const NodeLegalizer& node, const Expr& rows, float beta) {
  const Type result = signed_form(node.result().encoding());
  // The kernel's sum overflows at 4096, and for an 8-bit result its last shift does at 512. The int16 kernel
  // interpolates in tables, and is off by several steps.
  const int64_t length = rows.extents().back();
  if (!node.is_all_regular(1) || !is_8_bit(rows.dtype()) || length >= 4096 ||
      result.quantization.scale() < 0x1p-15F || beta * rows.scale() < 0x1p-24) {
    node.note_float_island("SOFTMAX on integers would be more than one step off");
    return converted(emit(ops::Softmax{.beta = beta}, {dequantized(rows)}), node.result());
  }
  node.depart(departure::rounding, "SOFTMAX computes in fixed point, so a result can be one step off.");
  const ops::FixedPointSoftmax softmax{softmax_multiplier(rows.type(), beta)};
  if (result == Type{DType::i8, {}, Quantization::per_tensor(0x1p-8F, -128)} && length < 512)
    return emit(softmax, {signed_form(rows)}, result);
  node.depart(departure::rescale, "TFLite fixes the scale of SOFTMAX, so a QUANTIZE follows it.");
  // Rounding to 8 bits twice would raise the small probabilities, of which a row has many. So the kernel
  // gives 16 bits, with a zero point that only QUANTIZE reads.
  const Type wide{DType::i16, {}, Quantization::per_tensor(0x1p-16F, -32768)};
  return requantized(emit_declared(softmax, {signed_form(rows)}, wide), result);
}

void legalize_table_softmax(const NodeLegalizer& node) {
  const Expr x = node.operand();
  const Constant& table = node.source_operand(1).constant;
  if (!table) unsupported("exponentials that are computed at run time");
  const auto beta = static_cast<float>(beta_of(table.view(), x.scale()));
  node.define(along_last_axis(node.op<ops::TableSoftmax>(), x,
                              [&](const Expr& rows) { return softmax_of_rows(node, rows, beta); }));
}

void legalize_fixed_point_softmax(const NodeLegalizer& node) {
  const Expr x = node.operand();
  const bool widens = bits_of(node.result().dtype) != bits_of(x.dtype());
  // The kernel checks the result's zero point, also that of int16 from int8.
  node.define(emit_declared(node.source().op, {widens ? signed_form(x) : x}, node.result()));
}

void legalize_log_softmax(const NodeLegalizer& node) {
  node.define(emit(node.source().op, {node.operand()}, node.result()));
}

void legalize_l2_normalize(const NodeLegalizer& node) {
  if (node.result_offset() != 0)
    node.depart(departure::rounding,
                "L2_NORMALIZATION rounds differently on int8 and on uint8, by one step.");
  node.define(emit(node.source().op, {node.operand()}, node.result()));
}

}  // namespace

void register_reductions(LegalizerTable& table) {
  table.add<ops::ArgExtreme>(legalize_arg_extreme);
  table.add<ops::CumulativeSum>(legalize_cumulative_sum);
  table.add<ops::FixedPointL2Normalize>(legalize_l2_normalize);
  table.add<ops::FixedPointLogSoftmax>(legalize_log_softmax);
  table.add<ops::FixedPointSoftmax>(legalize_fixed_point_softmax);
  table.add<ops::Reduce>(legalize_reduce);
  table.add<ops::Softmax>(legalize_softmax);
  table.add<ops::TableSoftmax>(legalize_table_softmax);
  table.add<ops::TopK>(legalize_top_k);
}

}  // namespace rq::tflite
