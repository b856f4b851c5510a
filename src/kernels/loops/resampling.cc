#include "kernels/loops/epilogue.h"

namespace rq::kernels::REQUANT_ISA {

void blend_columns(const BlendColumns& shared_job) {
  const BlendColumns job = shared_job;
  const int32_t one = 1 << job.fraction_bits;
  const I32 origin = splat<I32>(job.origin * one);
  for (int64_t x = 0; x < job.width; ++x) {
    const BlendTap tap = job.taps[x];
    const I16 weights = as<I16>(
        splat<U32>(static_cast<uint16_t>(one - tap.weight) | static_cast<uint32_t>(tap.weight) << 16));
    for (int64_t c = 0; c < job.channels; c += lanes) {
      const I32 pairs = load_bytes_as_i32(job.in + tap.low + c) | load_bytes_as_i32(job.in + tap.high + c)
                                                                      << 16;
      store(job.out + x * job.channels + c, dot2(as<I16>(pairs), weights) - origin);
    }
  }
}

void blend_floats(const BlendFloats& shared_job) {
  const BlendFloats job = shared_job;
  for (int64_t x = 0; x < job.width; ++x) {
    const BlendTap tap = job.taps[x];
    for (int64_t c = 0; c < job.channels; c += lanes) {
      F32 sum{};
      sum += load<F32>(job.upper + tap.low + c) * (1 - tap.fraction);
      sum += load<F32>(job.lower + tap.low + c) * (1 - tap.fraction);
      sum += load<F32>(job.upper + tap.high + c) * tap.fraction;
      sum += load<F32>(job.lower + tap.high + c) * tap.fraction;
      store(job.out + x * job.channels + c, sum);
    }
  }
}

void blend_plane(const BlendPlane& shared_job) {
  const auto [job, upper_weight, lower_weight] = shared_job;
  for (int64_t x = 0; x < job.width; ++x) {
    const BlendTap tap = job.taps[x];
    float sum = 0;
    sum += job.upper[tap.low] * upper_weight * (1 - tap.fraction);
    sum += job.lower[tap.low] * lower_weight * (1 - tap.fraction);
    sum += job.upper[tap.high] * upper_weight * tap.fraction;
    sum += job.lower[tap.high] * lower_weight * tap.fraction;
    job.out[x] = sum;
  }
}

void blend_rows(const BlendRows& shared_job) {
  const BlendRows job = shared_job;
  const Narrower narrower(job.range);
  const auto blend = [&](const auto& finish) REQUANT_LAMBDA {
    for (int64_t i = 0; i < job.count; i += vector_bytes) {
      const U8 bytes = narrower.of_quarters([&](int q) REQUANT_LAMBDA {
        // Unsigned, since the lanes past the end hold leftovers that may wrap.
        const U32 low = load<U32>(job.low + i + q * lanes);
        const U32 high = load<U32>(job.high + i + q * lanes);
        return finish((low << job.fraction_bits) + (high - low) * static_cast<uint32_t>(job.weight));
      });
      store_up_to(job.out + i, bytes, job.count - i);
    }
  };
  if (job.multiplier != 0) {
    return blend([&](U32 sum)
                     REQUANT_LAMBDA { return round_to_int(to_float(as<I32>(sum)) * job.multiplier); });
  }
  const int shift = 2 * job.fraction_bits;
  blend([&](U32 sum) REQUANT_LAMBDA { return as<I32>(sum + (1U << (shift - 1)) - (sum >> 31)) >> shift; });
}

}  // namespace rq::kernels::REQUANT_ISA
