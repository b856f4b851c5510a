#include "ops/quant/binary.h"

#include "numerics/rounding.h"
#include "ops/integer_checks.h"

namespace rq::ops {
namespace {

void check_quantized_pair(const Relation& relation) {
  for (size_t i = 0; i < 2; ++i) {
    const std::string_view role = i == 0 ? "the first operand" : "the second operand";
    require_narrow_integer(relation.operand(i), role);
    require_one_scale(relation.operand(i), role);
  }
  require_declared_integer_result(relation);
}

/// result = zero point + combine(a - zero point, b - zero point), clamped.
template <class Combine>
void combine_quantized_pair(const Call& call, const Clamp& clamp, const Combine& combine) {
  const ConstView& a = call.operand(0);
  const ConstView& b = call.operand(1);
  const View& y = call.result();
  const Extents a_strides = broadcast_strides(a.extents(), y.extents());
  const Extents b_strides = broadcast_strides(b.extents(), y.extents());
  const IntegerRange range = clamp.range(y.element());
  for_each_position(y.extents(), [&](const Extents& position, int64_t index) {
    const int64_t value = combine(a.integer(offset_of(position, a_strides)) - a.quantization().zero_point(),
                                  b.integer(offset_of(position, b_strides)) - b.quantization().zero_point());
    y.set_integer(index, range.clamp(y.quantization().zero_point() + value));
  });
}

}  // namespace

void QuantizedAdd::infer_encoding(Relation& relation) const {
  check_quantized_pair(relation);
  require(headroom >= 0 && headroom <= 31, "expected a headroom of 0 to 31 bits, found {}", headroom);
  for (const Rescale* each : {&lhs, &rhs, &rescale}) require_multipliers(*each);
}

void QuantizedAdd::infer_shape(Relation& relation) const {
  relation.assign_shape(broadcast(relation.shape(0), relation.shape(1)));
}

void QuantizedAdd::evaluate(const Call& call) const {
  const int64_t finer = int64_t{1} << headroom;
  combine_quantized_pair(call, clamp, [&](int64_t a, int64_t b) {
    const Int128 left = lhs(a * finer);
    const Int128 right = rhs(b * finer);
    return rescale(saturate<int64_t>(subtract ? left - right : left + right));
  });
}

void QuantizedMul::infer_encoding(Relation& relation) const {
  check_quantized_pair(relation);
  require_multipliers(rescale);
}

void QuantizedMul::infer_shape(Relation& relation) const {
  relation.assign_shape(broadcast(relation.shape(0), relation.shape(1)));
}

void QuantizedMul::evaluate(const Call& call) const {
  combine_quantized_pair(call, clamp, [&](int64_t a, int64_t b) { return rescale(a * b); });
}

}  // namespace rq::ops
