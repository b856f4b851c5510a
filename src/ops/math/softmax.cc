#include "ops/math/softmax.h"

#include "numerics/float_math.h"
#include "numerics/float_sum.h"
#include "ops/math/numbers.h"
#include "ops/tensor/strided.h"

namespace rq::ops {
namespace {

float exp_of(float x) { return float_math::exp(x); }
double exp_of(double x) { return std::exp(x); }
float log_of(float x) { return float_math::log(x); }
double log_of(double x) { return std::log(x); }

template <class T>
void normalize_lanes(const Softmax& op, const AxisSplit& split, const ConstView& x, const View& out) {
  for (int64_t lane = 0; lane < split.lanes(); ++lane) {
    const int64_t first = split.at(lane, 0);
    const int64_t last = first + split.length * split.inner;
    T largest = -std::numeric_limits<T>::infinity();
    for (int64_t i = first; i < last; i += split.inner) largest = std::max(largest, load_number<T>(x, i));
    const auto exponent = [&](int64_t i) { return (load_number<T>(x, i) - largest) * op.beta; };

    FloatSum<T> sum(split.inner == 1);
    for (int64_t i = first; i < last; i += split.inner) sum.add(exp_of(exponent(i)));
    const T log_sum = log_of(sum.total());
    const T inverse_sum = 1 / sum.total();
    for (int64_t i = first; i < last; i += split.inner) {
      store_number(out, i, op.logarithm ? exponent(i) - log_sum : exp_of(exponent(i)) * inverse_sum);
    }
  }
}

}  // namespace

void Softmax::infer_encoding(Relation& relation) const {
  require(is_float(relation.operand(0).element), "expected floats, found {}", relation.operand(0));
  copy_first_encoding(relation);
}

void Softmax::infer_shape(Relation& relation) const {
  normalize_axis(axis, relation.shape(0).rank());
  relation.assign_shape(relation.shape(0));
}

void Softmax::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  if (x.size() == 0) return;
  const int first = normalize_axis(axis, x.rank());
  const AxisSplit split(x.extents(), first, through_last ? x.rank() : first + 1);
  if (x.element() == Element::f64) {
    normalize_lanes<double>(*this, split, x, call.result());
  } else {
    normalize_lanes<float>(*this, split, x, call.result());
  }
}

}  // namespace rq::ops
