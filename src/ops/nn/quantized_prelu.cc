#include "ops/nn/quantized_prelu.h"

#include "ops/quant/pairs.h"

namespace rq::ops {

void QuantizedPrelu::infer_encoding(Relation& relation) const {
  check_quantized_pair(relation);
  require_multipliers(positive);
  require_multipliers(negative);
}

void QuantizedPrelu::evaluate(const Call& call) const {
  combine_quantized_pair(
      call, {}, [&](int64_t x, int64_t slope) { return x >= 0 ? positive(x) : negative(x * slope); });
}

}  // namespace rq::ops
