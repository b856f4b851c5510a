// 16-bit activations whose sums fit in 32 bits.
#include "kernels/loops/epilogue.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

using Int16Lanes [[gnu::vector_size(2 * lanes)]] = int16_t;
constexpr int depthwise_lanes = 2 * lanes;

/// Adds the zero point, clamps, and stores at most `count` values of 16 bits.
class Int16Store {
 public:
  explicit Int16Store(const IntegerForm& form)
      : zero_point_(splat<I32>(static_cast<int32_t>(form.zero_point))),
        min_(splat<I32>(static_cast<int32_t>(form.min))),
        max_(splat<I32>(static_cast<int32_t>(form.max))) {}

  REQUANT_INLINE void operator()(int16_t* to, I32 values, int64_t count) const {
    store_up_to(to, __builtin_convertvector(min(max(values + zero_point_, min_), max_), Int16Lanes),
                2 * count);
  }

 private:
  I32 zero_point_;
  I32 min_;
  I32 max_;
};

template <int Pixels>
REQUANT_INLINE void int16_depthwise_tile(const Int16Depthwise& job, int64_t first) {
  const int16_t* weights = job.weights;
  for (int64_t c = 0; c < job.channels; c += depthwise_lanes) {
    const auto* in = reinterpret_cast<const uint8_t*>(job.in + first * job.in_stride + c);
    I32 low[Pixels] = {};
    I32 high[Pixels] = {};
    for (int64_t tap = 0; tap < job.taps; tap += 2, weights += 4 * lanes) {
      unroll<Pixels>([&](int p) REQUANT_LAMBDA {
        const I16 one = load<I16>(in + job.offsets[tap] + 2 * p * job.in_stride);
        const I16 other = load<I16>(in + job.offsets[tap + 1] + 2 * p * job.in_stride);
        low[p] = add_dot2(low[p], interleave_low(one, other), load<I16>(weights));
        high[p] = add_dot2(high[p], interleave_high(one, other), load<I16>(weights + 2 * lanes));
      });
    }
    unroll<Pixels>([&](int p) REQUANT_LAMBDA {
      store_depthwise_sums(reinterpret_cast<uint8_t*>(job.out + (first + p) * job.out_stride + c), low[p],
                           high[p], depthwise_lanes);
    });
  }
}

}  // namespace

void finish_int16(const Int16Sums& shared_job) {
  const Int16Sums job = shared_job;
  const Int16Store store_int16(job.form);
  with_byte_epilogue(job.epilogue.kind, [&](auto tag) REQUANT_LAMBDA {
    constexpr EpilogueKind kind = decltype(tag)::kind;
    for (int64_t row = 0; row < job.rows; ++row) {
      for (int64_t c = 0; c < job.columns; c += lanes) {
        const int32_t* block = job.epilogue.blocks + c * rows_of(kind);
        const U32 acc =
            load<U32>(job.sums + row * job.sums_stride + c) + block_row<U32>(block, epilogue_row::bias);
        store_int16(job.out + row * job.columns + c, apply_epilogue<kind>(as<I32>(acc), block),
                    job.columns - c);
      }
    }
  });
}

void int16_add(const int16_t* a, const int16_t* b, const Int16Add& shared_add, int16_t* out, int64_t count) {
  const Int16Add add = shared_add;
  const Int16Store store_int16(add.form);
  with_byte_epilogue(add.epilogue.kind, [&](auto tag) REQUANT_LAMBDA {
    for (int64_t i = 0; i < count; i += lanes) {
      const auto read = [&](const int16_t* from, int16_t flip) REQUANT_LAMBDA {
        return __builtin_convertvector(load_up_to<Int16Lanes>(from + i, 2 * (count - i)) ^ flip, I32);
      };
      const I32 sum = add_term(read(a, add.a_flip), add.a) + add_term(read(b, add.b_flip), add.b);
      store_int16(out + i, apply_epilogue<decltype(tag)::kind>(sum, add.epilogue.blocks), count - i);
    }
  });
}

void int16_depthwise(const Int16Depthwise& shared_job) {
  const Int16Depthwise job = shared_job;
  int64_t pixel = 0;
  for (; pixel + band_tile <= job.pixels; pixel += band_tile) int16_depthwise_tile<band_tile>(job, pixel);
  for (; pixel < job.pixels; ++pixel) int16_depthwise_tile<1>(job, pixel);
}

}  // namespace rq::kernels::REQUANT_ISA
