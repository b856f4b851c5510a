// The float layers between a language model's products, as ops/composite.h defines them.
#include "kernels/loops/plain_loops.h"
#include "numerics/float_math.h"

namespace rq::kernels::REQUANT_ISA {

void rms_norm(const float* __restrict in, int64_t size, float epsilon, bool by_reciprocal,
              const float* scales, float* __restrict out) {
  for (int64_t i = 0; i < size; ++i) out[i] = in[i] * in[i];
  float mean = 0;
  float_sum_rows(out, 1, size, static_cast<float>(size), &mean);
  const float root = float_math::sqrt(mean + epsilon);
  if (by_reciprocal) {
    const float inverse = 1 / root;
    for (int64_t i = 0; i < size; ++i) out[i] = in[i] * inverse * scales[i];
  } else {
    for (int64_t i = 0; i < size; ++i) out[i] = in[i] / root * scales[i];
  }
}

void swish_gate(const float* gate, const float* x, float* __restrict out, int64_t count) {
  store_interleaved(gate, out, count,
                    [=](int64_t i) REQUANT_LAMBDA { return gate[i] * float_math::sigmoid(gate[i]) * x[i]; });
}

}  // namespace rq::kernels::REQUANT_ISA
