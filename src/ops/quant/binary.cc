#include "ops/quant/binary.h"

#include "numerics/rounding.h"
#include "ops/quant/pairs.h"

namespace rq::ops {

void QuantizedAdd::infer_encoding(Relation& relation) const {
  check_quantized_pair(relation);
  require(headroom >= 0 && headroom <= 31, "expected a headroom of 0 to 31 bits, found {}", headroom);
  for (const Rescale* each : {&lhs, &rhs, &rescale}) require_multipliers(*each);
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

void QuantizedMul::evaluate(const Call& call) const {
  combine_quantized_pair(call, clamp, [&](int64_t a, int64_t b) { return rescale(a * b); });
}

}  // namespace rq::ops
