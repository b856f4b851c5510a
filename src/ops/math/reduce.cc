#include "ops/math/reduce.h"

#include "numerics/float_sum.h"
#include "ops/math/numbers.h"
#include "ops/tensor/strided.h"

namespace rq::ops {
namespace {

Shape reduced_shape(const Shape& shape, const Axes& axes, bool keep_axes) {
  std::vector<Dim> dims;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!axes.contains(axis)) {
      dims.push_back(shape[axis]);
    } else if (keep_axes) {
      dims.emplace_back(1);
    }
  }
  return dims;
}

/// The elements that make one result.
struct Terms {
  template <class T, class Visit>
  void for_each(const Visit& visit) const {
    for_each_offset(group.extents, std::array{group.strides},
                    [&](int64_t /*index*/, const std::array<int64_t, 1>& at) {
                      visit(load_number<T>(x, start + at[0]));
                    });
  }

  template <class T, class Combine>
  T fold(T initial, const Combine& combine) const {
    for_each<T>([&](T term) { initial = combine(initial, term); });
    return initial;
  }

  int64_t count() const { return group.extents.product(); }

  const ConstView& x;
  const MergedAxes& group;
  int64_t start;
};

template <class T>
T sum_of_terms(const Terms& terms) {
  if constexpr (std::floating_point<T>) {
    FloatSum<T> sum(terms.group.is_adjacent());
    terms.for_each<T>([&](T term) { sum.add(term); });
    return sum.total();
  } else {
    return terms.fold<T>(0, wrapping_add<T>);
  }
}

template <class T>
T reduce_plain(Reduction function, const Terms& terms) {
  using Limits = std::numeric_limits<T>;
  const TypedClamp<T> representable({}, terms.x.dtype());
  const T highest = representable(Limits::has_infinity ? Limits::infinity() : Limits::max());
  const T lowest = representable(Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
  switch (function) {
    case Reduction::sum: return sum_of_terms<T>(terms);
    case Reduction::max: return terms.fold(lowest, larger_of<T>);
    case Reduction::min: return terms.fold(highest, smaller_of<T>);
    case Reduction::product: return terms.fold<T>(1, [](T a, T b) { return wrapping_mul(a, b); });
    case Reduction::mean: break;
  }
  if (terms.count() == 0) return Limits::quiet_NaN();  // which is 0 for an integer
  return sum_of_terms<T>(terms) / static_cast<T>(terms.count());
}

/// At most 2^30 terms of 33 bits, or 2^32 narrower ones, so the sum fits.
int64_t reduce_rescaled(const Reduce& op, const Terms& terms) {
  const int64_t zero_point = terms.x.quantization().zero_point();
  int64_t sum = 0;
  terms.for_each<int64_t>([&](int64_t term) { sum += term - zero_point; });
  if (op.function == Reduction::sum || terms.count() == 0) return op.rescale(sum);
  return rescale_mean(sum, terms.count(), op.rescale.at(0), op.rescale.rounding);
}

}  // namespace

Axes Reduce::axes_for(int rank) const {
  const Axes listed = normalize_axes(axes, rank);
  const bool all = axes.empty() && !empty_is_none;
  Axes reduced;
  for (int axis = 0; axis < rank; ++axis) {
    if (all || listed.contains(axis) != all_but) reduced.push_back(axis);
  }
  return reduced;
}

void Reduce::infer_encoding(Relation& relation) const {
  const Type& x = relation.operand(0);
  const bool is_extreme = function == Reduction::max || function == Reduction::min;
  if (!rescale) {
    require(is_extreme || (!x.quantization && x.dtype != DType::boolean),
            "the {} of {} is not defined without a rescale", function, x);
    copy_first_encoding(relation);
    return;
  }
  require(function == Reduction::sum || function == Reduction::mean, "the {} takes no rescale", function);
  require(rescale.multipliers.size() == 1, "expected one multiplier, found {}", rescale.multipliers.size());
  for (const Type& type : {x, relation.result()}) {
    require(is_integer(type.dtype) && bits_of(type.dtype) <= 32 && type.quantization.size() <= 1,
            "expected to rescale between integers of at most 32 bits with one scale, found {}", type);
  }
}

void Reduce::infer_shape(Relation& relation) const {
  const Shape& shape = relation.shape(0);
  relation.assign_shape(reduced_shape(shape, axes_for(shape.rank()), keep_axes));
}

void Reduce::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const View& out = call.result();
  const Axes reduced_axes = axes_for(x.rank());
  const Extents strides = strides_of(x.extents());
  MergedAxes kept;
  MergedAxes reduced;
  for (int axis = 0; axis < x.rank(); ++axis) {
    (reduced_axes.contains(axis) ? reduced : kept).append(x.extents()[axis], strides[axis]);
  }
  for_each_offset(
      kept.extents, std::array{kept.strides}, [&](int64_t index, const std::array<int64_t, 1>& at) {
        const Terms terms{x, reduced, at[0]};
        if (rescale) {
          const int64_t result = out.quantization().zero_point() + reduce_rescaled(*this, terms);
          out.set_integer(index, clamp.range(out.dtype()).clamp(result));
          return;
        }
        with_number_type(x.dtype(), [&]<class T>(T) {
          const T result = reduce_plain<T>(function, terms);
          store_number(out, index, clamp.is_open() ? result : TypedClamp<T>(clamp, out.dtype())(result));
        });
      });
}

void ArgExtreme::infer_encoding(Relation& relation) const {
  require(to == DType::i32 || to == DType::i64, "expected positions of i32 or i64, found {}", to);
  relation.assign_dtype(to);
}

void ArgExtreme::infer_shape(Relation& relation) const {
  const Shape& shape = relation.shape(0);
  const int along = normalize_axis(axis, shape.rank());
  require(!shape[along].is(0), "axis {} of {} is empty, so it has no extreme", along, shape);
  relation.assign_shape(reduced_shape(shape, {along}, keep_axis));
}

void ArgExtreme::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const AxisSplit split(x.extents(), normalize_axis(axis, x.rank()));
  with_number_type(x.dtype(), [&]<class T>(T) {
    for (int64_t lane = 0; lane < split.lanes(); ++lane) {
      const int64_t start = split.at(lane, 0);
      int64_t position = 0;
      T best = load_number<T>(x, start);
      for (int64_t i = 1; i < split.length; ++i) {
        const T value = load_number<T>(x, start + i * split.inner);
        if ((smallest ? value < best : value > best) || (last_of_equals && value == best)) {
          best = value;
          position = i;
        }
      }
      call.result().set_integer(lane, position);
    }
  });
}

AxisMap ArgExtreme::axis_map(const Relation& relation) const {
  return keep_axis ? AxisMap(relation).same_but(0, {axis}) : AxisMap(relation).dropping(0, {axis});
}

ValueUse Reduce::value_use() const {
  if (function == Reduction::max || function == Reduction::min) return ValueUse::compares;
  return rescale ? ValueUse::subtracts_zero_point : ValueUse::computes;
}

AxisMap Reduce::axis_map(const Relation& relation) const {
  const Axes reduced = axes_for(relation.shape(0).rank());
  return keep_axes ? AxisMap(relation).same_but(0, reduced) : AxisMap(relation).dropping(0, reduced);
}

// Of equal zeros an extreme takes the first, so it stays exact while it meets its elements in the same order.
Permutes Reduce::permute(const Relation& relation, const Axes& order) {
  const Axes reduced = order.permuted(axes_for(order.size()));
  if (reduced.empty()) return Permutes::no;
  axes = reduced;
  all_but = false;
  const bool picks_alike = value_use() == ValueUse::compares && std::ranges::is_sorted(reduced);
  return picks_alike || !is_float(relation.operand(0).dtype) ? Permutes::exactly : Permutes::nearly;
}

}  // namespace rq::ops
