#include "ops/tensor/range.h"

#include "numerics/rounding.h"
#include "ops/math/numbers.h"

namespace rq::ops {
namespace {

int64_t range_length(const Range& op, const ConstView& start, const ConstView& limit, const ConstView& step) {
  require(step.number(0) != 0, "expected a step other than 0");
  if (is_float(start.dtype())) {
    const auto steps_in = [&]<class T>(T) -> double {
      return (load_number<T>(limit, 0) - load_number<T>(start, 0)) / load_number<T>(step, 0);
    };
    const double steps = op.counts_in_float32 ? steps_in(float{}) : steps_in(double{});
    return std::max<int64_t>(0, whole_to_integer(std::ceil(steps)));
  }
  const Int128 direction = step.integer(0) < 0 ? -1 : 1;
  const Int128 distance = (Int128{limit.integer(0)} - start.integer(0)) * direction;
  return distance <= 0 ? 0 : saturate<int64_t>((distance - 1) / (step.integer(0) * direction) + 1);
}

}  // namespace

void Range::infer_encoding(Relation& relation) const {
  const DType dtype = relation.operand(0).dtype;
  for (size_t i = 0; i < 3; ++i) {
    require_unquantized(relation.operand(i));
    require(relation.operand(i).dtype == dtype && relation.shape(i).element_count().may_equal(1),
            "expected one value of {} for operand {}, found {}", dtype, i, relation.operand(i));
  }
  relation.assign({dtype, Shape::of_rank(1)});
}

void Range::infer_shape(Relation& relation) const {
  relation.assign_shape({range_length(*this, relation.value(0), relation.value(1), relation.value(2))});
}

void Range::evaluate(const Call& call) const {
  const View& out = call.result();
  with_number_type(out.dtype(), [&]<class T>(T) {
    const T start = load_number<T>(call.operand(0), 0);
    const T step = load_number<T>(call.operand(2), 0);
    for (int64_t i = 0; i < out.size(); ++i) {
      store_number(out, i, wrapping_add(start, wrapping_mul(static_cast<T>(i), step)));
    }
  });
}

void NonZero::infer_encoding(Relation& relation) const {
  require_unquantized(relation.operand(0));
  relation.assign({DType::i64, Shape::of_rank(2)});
}

void NonZero::infer_shape(Relation& relation) const {
  const ConstView x = relation.value(0);
  int64_t count = 0;
  for (int64_t i = 0; i < x.size(); ++i) count += x.number(i) != 0 ? 1 : 0;
  relation.assign_shape({x.rank(), count});
}

void NonZero::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const View& out = call.result();
  int64_t found = 0;
  for_each_position(x.extents(), [&](const Extents& position, int64_t index) {
    if (x.number(index) == 0) return;
    for (int axis = 0; axis < x.rank(); ++axis)
      out.set_integer(axis * out.extents()[1] + found, position[axis]);
    ++found;
  });
}

}  // namespace rq::ops
