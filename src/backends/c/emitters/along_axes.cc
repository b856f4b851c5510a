// Reductions, and the other operators that work along an axis.
#include <algorithm>

#include "backends/c/emitters/emitters.h"
#include "backends/c/emitters/loops.h"
#include "backends/c/emitters/numbers.h"
#include "ops/math/cumulative.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/nn/fixed_point_l2_normalize.h"
#include "ops/nn/fixed_point_softmax.h"
#include "ops/nn/non_max_suppression.h"
#include "ops/tensor/strided.h"

namespace rq::c {
namespace {

/// Calls `kernel(x, y, extra...)` once for each line of elements along the axis. A result line has `length`.
void call_on_lanes(EmitContext& context, const std::string& kernel, const ops::AxisSplit& split,
                   int64_t length, const std::vector<Expression>& extra, int64_t start = 0) {
  write_loops(context, {split.outer, split.inner}, [&](const Position& position) {
    context.call(kernel,
                 {position.address(context.operand(0), {split.length * split.inner, 1}, start),
                  position.address(context.result(), {length * split.inner, 1}, start)},
                 extra);
  });
}

/// The same, in place, for a kernel that never reads an element after it has written that position.
void call_in_place(EmitContext& context, const std::string& kernel, const ops::AxisSplit& split,
                   const std::vector<Expression>& extra) {
  context.may_overlap(0);
  call_on_lanes(context, kernel, split, split.length, extra);
}

ops::AxisSplit split_at(const EmitContext& context, int64_t axis) {
  return {context.extents(0), normalize_axis(axis, context.type(0).shape.rank())};
}

/// A walk over the axes of `x` that are in `axes` or, if `among` is false, over the others.
Walk walk_over(const Extents& x, const Axes& axes, bool among) {
  Extents counts = x;
  for (int axis = 0; axis < x.size(); ++axis) {
    if (axes.contains(axis) != among) counts[axis] = 1;
  }
  return {counts, {strides_of(x)}};
}

std::string_view folded_function(ops::Reduction function) {
  constexpr std::array names = {"add", "mean", "max", "min", "mul"};
  return names[static_cast<size_t>(function)];
}

bool emit_reduce(EmitContext& context, const ops::Reduce& op) {
  if (context.type(0).element_count() == 0) return false;
  const Type& x = context.type(0);
  const Type& y = context.result_type();
  const bool is_unsigned_mean = op.function == ops::Reduction::mean && x.dtype == DType::u64;
  if (op.rescale ? !fits_int32(y.dtype) : !is_native(x.dtype) || is_unsigned_mean) return false;
  const Axes axes = op.axes_for(x.shape.rank());
  const Walk kept = walk_over(x.extents(), axes, false);
  const Walk reduced = walk_over(x.extents(), axes, true);
  if (reduced.counts.size() > 2)
    refuse("reduced-axes", "the reduced axes lie in more than two groups", "split the reduction in two");

  std::string kernel = rq::format("rq_fold_{}_{}", folded_function(op.function), tag(x.dtype));
  std::vector<Expression> extra = {context.record("terms", "rq_terms",
                                                  {{"runs", reduced.outer().product()},
                                                   {"run_step", reduced.strides[0][0]},
                                                   {"length", reduced.counts.back()},
                                                   {"step", reduced.strides[0].back()}})};
  if (op.rescale) {
    kernel = rq::format("rq_reduce_{}_{}_{}_{}", op.function, tag(x.dtype), tag(op.rescale.rounding),
                        tag(y.dtype));
    extra.insert(extra.end(), {x.quantization.zero_point(), context.multipliers("multiplier", op.rescale),
                               context.output(op.clamp)});
  }
  write_loops(context, kept.counts, [&](const Position& position) {
    context.call(kernel,
                 {kept.row(position, 0, context.operand(0)),
                  position.address(context.result(), strides_of(kept.counts))},
                 extra);
  });
  if (!op.rescale) clamp_result(context, op.clamp);
  return true;
}

bool emit_arg_extreme(EmitContext& context, const ops::ArgExtreme& op) {
  if (is_float(context.dtype(0)) && !is_native(context.dtype(0))) return false;
  const ops::AxisSplit split = split_at(context, op.axis);
  call_on_lanes(context,
                rq::format("rq_arg_{}{}_{}_{}", op.smallest ? "less" : "greater",
                           op.last_of_equals ? "equal" : "", tag(context.dtype(0)), tag(op.to)),
                split, 1, {split.length, split.inner});
  return true;
}

bool emit_cumulative_sum(EmitContext& context, const ops::CumulativeSum& op) {
  if (!is_native(context.dtype(0))) return false;
  const ops::AxisSplit split = split_at(context, op.axis);
  context.may_overlap(0);
  call_on_lanes(context, "rq_accumulate_" + tag(context.dtype(0)), split, split.length,
                {split.length, op.reverse ? -split.inner : split.inner, op.exclusive},
                op.reverse ? (split.length - 1) * split.inner : 0);
  return true;
}

bool emit_float_softmax(EmitContext& context, const ops::Softmax& op) {
  if (context.dtype(0) != DType::f32) return false;
  const Extents extents = context.extents(0);
  const int first = normalize_axis(op.axis, extents.size());
  const ops::AxisSplit split(extents, first, op.through_last ? extents.size() : first + 1);
  call_in_place(context, "rq_float_softmax", split, {split.length, split.inner, op.beta, op.logarithm});
  return true;
}

bool emit_log_softmax(EmitContext& context, const ops::FixedPointLogSoftmax& op) {
  const DType dtype = context.dtype(0);
  // At a greater distance below the maximum, the argument of exp would overflow its five integer bits.
  const int64_t reach =
      std::min<int64_t>(256, 1 + ((int64_t{31} << 26) >> std::max(op.multiplier.exponent, 0)));
  std::vector<int64_t> weights;
  for (int64_t distance = 0; distance < reach; ++distance) {
    ops::FixedPointSoftmax::Row row({op.multiplier}, dtype, dtype);
    row.add(row.weight(distance));
    weights.push_back(row.total());
  }
  const ops::AxisSplit split = split_at(context, -1);
  call_in_place(
      context, "rq_log_softmax_" + tag(dtype), split,
      {split.length, context.array("weights", DType::i32, weights), reach,
       context.multipliers("multiplier", {Rounding::two_step, {op.multiplier}}), range_of(dtype).max});
  return true;
}

bool emit_l2_normalize(EmitContext& context, const ops::FixedPointL2Normalize& op) {
  const Type& x = context.type(0);
  const ops::AxisSplit split = split_at(context, -1);
  call_in_place(context, "rq_normalize_" + tag(x.dtype), split,
                {split.length, x.quantization.zero_point(), op.headroom, range_of(x.dtype).min + 128});
  return true;
}

bool emit_suppression(EmitContext& context, const ops::NonMaxSuppression& op) {
  const Extents scores = context.extents(1);
  const std::string how =
      context.record("suppression", "rq_suppression",
                     {{"boxes", scores[0]},
                      {"classes", scores[1]},
                      {"capacity", op.capacity},
                      {"most_per_class", std::clamp<int64_t>(op.most_per_class, 0, op.capacity)},
                      {"least_score", op.least_score},
                      {"overlap", op.overlap}});
  context.call("rq_suppress", {how, context.operand(0), context.operand(1), context.result(0),
                               context.result(1), context.result(2), context.result(3)});
  return true;
}

}  // namespace

void register_along_axes(EmitterTable& table) {
  table.add(emit_reduce);
  table.add(emit_arg_extreme);
  table.add(emit_cumulative_sum);
  table.add(emit_float_softmax);
  table.add(emit_log_softmax);
  table.add(emit_l2_normalize);
  table.add(emit_suppression);
}

}  // namespace rq::c
