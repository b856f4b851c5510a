#include "ops/quant/table_softmax.h"

#include "numerics/rounding.h"
#include "ops/integer_checks.h"
#include "ops/tensor/strided.h"

namespace rq::ops {

void TableSoftmax::infer_encoding(Relation& relation) const {
  require_narrow_integer(relation.operand(0), "the input");
  require_one_scale(relation.operand(0), "the input");
  require(relation.operand(1).dtype == DType::i32, "expected i32 for the table, found {}",
          relation.operand(1).dtype);
  require_declared_integer_result(relation);
}

void TableSoftmax::infer_shape(Relation& relation) const {
  const Type& x = relation.operand(0);
  normalize_axis(axis, x.shape.rank());
  require_whole_table(relation);
  relation.assign_shape(x.shape);
}

void TableSoftmax::evaluate(const Call& call) const {
  const ConstView& x = call.operand(0);
  const std::span<const int32_t> table = call.operand(1).as<int32_t>();
  const View& y = call.result();
  if (x.size() == 0) return;

  const int first = normalize_axis(axis, x.rank());
  const AxisSplit split(x.extents(), first, through_last ? x.rank() : first + 1);
  // A 4-bit value sits in a whole byte, which the caller could have filled with anything.
  const IntegerRange domain = range_of(x.dtype());
  const IntegerRange range = clamp.range(y.dtype());
  const int64_t zero_point = y.quantization().zero_point();

  for (int64_t lane = 0; lane < split.lanes(); ++lane) {
    const int64_t start = split.at(lane, 0);
    const auto stored = [&](int64_t i) { return domain.clamp(x.integer(start + i * split.inner)); };
    int64_t largest = domain.min;
    for (int64_t i = 0; i < split.length; ++i) largest = std::max(largest, stored(i));
    int64_t sum = 0;
    for (int64_t i = 0; i < split.length; ++i) sum += table[largest - stored(i)];
    const float factor = multiplier / static_cast<float>(sum);
    for (int64_t i = 0; i < split.length; ++i) {
      const float steps = static_cast<float>(table[largest - stored(i)]) * factor;
      y.set_integer(start + i * split.inner, range.clamp(zero_point + round_ties_even(steps)));
    }
  }
}

}  // namespace rq::ops
