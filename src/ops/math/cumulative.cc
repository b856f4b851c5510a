#include "ops/math/cumulative.h"

#include <cmath>
#include <limits>

#include "numerics/elementary.h"
#include "numerics/float_pow.h"
#include "ops/math/numbers.h"
#include "ops/tensor/strided.h"

namespace rq::ops {
namespace {

template <class T, class Combine>
void accumulate_lanes(const ScanOrder& op, const Call& call, T neutral, const Combine& combine) {
  const ConstView x = call.operand(0);
  const View y = call.result();
  if (x.size() == 0) return;
  const AxisSplit split(x.extents(), normalize_axis(op.axis, x.rank()));
  const auto terms = numbers_of<T>(x);
  const auto totals = numbers_of<T>(y);
  const bool exclusive = op.exclusive;
  const int64_t step = op.reverse ? -split.inner : split.inner;
  for (int64_t lane = 0; lane < split.lanes(); ++lane) {
    T before = neutral;
    int64_t index = split.at(lane, op.reverse ? split.length - 1 : 0);
    for (int64_t i = 0; i < split.length; ++i, index += step) {
      const T after = combine(before, terms[index]);
      totals.set(index, exclusive ? before : after);
      before = after;
    }
  }
}

/// log(e^a + e^b). As in `Unary`, only an f64 uses the C library.
double log_add_exp(double a, double b, DType dtype) {
  const double larger = larger_of(a, b);
  const double gap = smaller_of(a, b) - larger;
  if (!std::isfinite(gap)) return larger;
  return larger + (dtype == DType::f64 ? std::log1p(std::exp(gap))
                                       : elementary::log1p(float_math::exp_by_series(gap)));
}

}  // namespace

void CumulativeSum::infer_shape(Relation& relation) const {
  const Type& x = relation.operand(0);
  require_unquantized(x);
  require(x.dtype != DType::boolean, "expected numbers, found {}", x);
  normalize_axis(axis, x.shape.rank());
  relation.assign_shape(x.shape);
}

void CumulativeSum::evaluate(const Call& call) const {
  with_number_type(call.result().dtype(), [&]<class T>(T zero) {
    accumulate_lanes(*this, call, zero, [](T a, T b) { return wrapping_add(a, b); });
  });
}

void Cumulative::infer_shape(Relation& relation) const {
  const Type& x = relation.operand(0);
  require_unquantized(x);
  require(function == Accumulation::product ? x.dtype != DType::boolean : is_float(x.dtype),
          "{} is not defined for {}", function, x.dtype);
  normalize_axis(axis, x.shape.rank());
  relation.assign_shape(x.shape);
}

void Cumulative::evaluate(const Call& call) const {
  const DType dtype = call.result().dtype();
  if (function == Accumulation::product) {
    with_number_type(dtype, [&]<class T>(T) { accumulate_lanes(*this, call, T{1}, wrapping_mul<T>); });
  } else {
    accumulate_lanes(*this, call, -std::numeric_limits<double>::infinity(),
                     [&](double a, double b) { return log_add_exp(a, b, dtype); });
  }
}

}  // namespace rq::ops
