#include "ops/quant/quotient.h"

#include <bit>

#include "numerics/fixed_point.h"
#include "ops/quant/pairs.h"

namespace rq::ops {

void QuantizedDiv::infer_encoding(Relation& relation) const { check_quantized_pair(relation); }

void QuantizedDiv::evaluate(const Call& call) const {
  combine_quantized_pair(call, clamp, [&](int64_t a, int64_t b) {
    if (b == 0) return a * INT32_MAX;
    const int64_t dividend = b < 0 ? -a : a;
    const Multiplier inverse = fixed_point::reciprocal(std::abs(b));
    const int headroom = std::countl_zero(static_cast<uint32_t>(dividend < 0 ? ~dividend : dividend)) - 1;
    const int64_t quotient = rescale(dividend, {inverse.mantissa, headroom}, Rounding::two_step);
    return rescale(quotient, {multiplier.mantissa, multiplier.exponent + inverse.exponent - headroom},
                   Rounding::two_step);
  });
}

}  // namespace rq::ops
