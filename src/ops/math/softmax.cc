#include "ops/math/softmax.h"

#include "numerics/float_math.h"
#include "numerics/float_sum.h"
#include "ops/math/numbers.h"
#include "ops/tensor/strided.h"

namespace rq::ops {
namespace {

float exp_of(float x) { return float_math::exp(x); }
double exp_of(double x) { return std::exp(x); }
float log1p_of(float x) { return float_math::log1p(x); }
double log1p_of(double x) { return std::log1p(x); }

template <class T>
void normalize_lanes(const Softmax& op, const AxisSplit& split, const ConstView& x, const View& out) {
  for (int64_t lane = 0; lane < split.lanes(); ++lane) {
    const int64_t first = split.at(lane, 0);
    const int64_t last = first + split.length * split.inner;
    int64_t peak = first;
    for (int64_t i = first; i < last; i += split.inner) {
      if (load_number<T>(x, i) > load_number<T>(x, peak)) peak = i;
    }
    const T largest = load_number<T>(x, peak);
    const auto exponent = [&](int64_t i) { return (load_number<T>(x, i) - largest) * op.beta; };

    FloatSum<T> sum(split.inner == 1);
    for (int64_t i = first; i < last; i += split.inner) {
      sum.add(exp_of(exponent(i)) - (op.logarithm && i == peak ? 1 : 0));
    }
    const T normalizer = op.logarithm ? log1p_of(sum.total()) : 1 / sum.total();
    for (int64_t i = first; i < last; i += split.inner) {
      store_number(out, i, op.logarithm ? exponent(i) - normalizer : exp_of(exponent(i)) * normalizer);
    }
  }
}

}  // namespace

void Softmax::infer_encoding(Relation& relation) const {
  require(is_float(relation.operand(0).dtype), "expected floats, found {}", relation.operand(0));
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
  if (x.dtype() == DType::f64) {
    normalize_lanes<double>(*this, split, x, call.result());
  } else {
    normalize_lanes<float>(*this, split, x, call.result());
  }
}

// Kernels work along the last axis, so it moves only to there. Terms that become adjacent are summed in
// another order, unless there are only two.
Permutes Softmax::permute(const Relation& relation, const Axes& order) {
  const int last = order.size() - 1;
  const int from = normalize_axis(std::exchange(axis, -1), order.size());
  if (through_last || order[from] != last) return Permutes::no;
  return from == last || relation.shape(0)[from].is(2) ? Permutes::exactly : Permutes::nearly;
}

}  // namespace rq::ops
