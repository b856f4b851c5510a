// 16-bit activations whose sums fit in 32 bits.
#include <utility>

#include "kernels/loops/epilogue.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

constexpr int int16_lanes = 2 * lanes;

/// Adds the zero point and clamps.
class Int16Bounds {
 public:
  explicit Int16Bounds(const IntegerForm& form)
      : zero_point_(splat<I32>(static_cast<int32_t>(form.zero_point))),
        min_(splat<I32>(static_cast<int32_t>(form.min))),
        max_(splat<I32>(static_cast<int32_t>(form.max))) {}

  REQUANT_INLINE U32 operator()(I32 values) const {
    return as<U32>(min(max(values + zero_point_, min_), max_));
  }

 private:
  I32 zero_point_;
  I32 min_;
  I32 max_;
};

/// The low halves of the lanes of a, and then of b.
template <int... Lane>
REQUANT_INLINE U16 joined_halves(U32 a, U32 b, std::integer_sequence<int, Lane...> /*all*/) {
  return __builtin_shufflevector(as<U16>(a), as<U16>(b), (2 * Lane)...);
}

/// Calls `body(i, bytes)` for each vector of 16-bit elements. `bytes` is a constant for all but a short last
/// one.
template <class Body>
REQUANT_INLINE void for_each_int16_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + int16_lanes <= count; i += int16_lanes) body(i, vector_bytes);
  if (i < count) body(i, 2 * (count - i));
}

template <int Pixels>
REQUANT_INLINE void int16_depthwise_tile(const Int16Depthwise& job, int64_t first) {
  const int16_t* weights = job.weights;
  for (int64_t c = 0; c < job.channels; c += int16_lanes) {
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
                           high[p], int16_lanes);
    });
  }
}

}  // namespace

void finish_int16(const Int16Sums& shared_job) {
  const Int16Sums job = shared_job;
  const Int16Bounds bounded(job.form);
  with_byte_epilogue(job.epilogue.kind, [&](auto tag) REQUANT_LAMBDA {
    constexpr EpilogueKind kind = decltype(tag)::kind;
    const auto finish = [&](int64_t row, int64_t c) REQUANT_LAMBDA {
      const int32_t* block = job.epilogue.blocks + c * rows_of(kind);
      const U32 acc =
          load<U32>(job.sums + row * job.sums_stride + c) + block_row<U32>(block, epilogue_row::bias);
      return bounded(apply_epilogue<kind>(as<I32>(acc), block));
    };
    const int64_t count = job.rows * job.columns;
    for (int64_t row = 0; row < job.rows; ++row) {
      for (int64_t c = 0; c < job.columns; c += int16_lanes) {
        const U32 low = finish(row, c);
        const U32 high = c + lanes < job.columns ? finish(row, c + lanes) : low;
        // What passes the end of a row is overwritten by the next.
        const int64_t at = row * job.columns + c;
        store_up_to(job.out + at, joined_halves(low, high, std::make_integer_sequence<int, int16_lanes>()),
                    2 * (count - at));
      }
    }
  });
}

// The even and the odd elements are taken apart, which needs no shuffle.
void int16_add(const int16_t* a, const int16_t* b, const Int16Add& shared_add, int16_t* out, int64_t count) {
  const Int16Add add = shared_add;
  const Int16Bounds bounded(add.form);
  with_byte_epilogue(add.epilogue.kind, [&](auto tag) REQUANT_LAMBDA {
    const auto sum = [&](U32 x, U32 y) REQUANT_LAMBDA {
      const I32 total = add_term(as<I32>(x) >> 16, add.a) + add_term(as<I32>(y) >> 16, add.b);
      return bounded(apply_epilogue<decltype(tag)::kind>(total, add.epilogue.blocks));
    };
    for_each_int16_vector(count, [&](int64_t i, int64_t bytes) REQUANT_LAMBDA {
      const U32 x = as<U32>(load_up_to<I16>(a + i, bytes) ^ add.a_flip);
      const U32 y = as<U32>(load_up_to<I16>(b + i, bytes) ^ add.b_flip);
      store_up_to(out + i, (sum(x << 16, y << 16) & 0xffff) | sum(x, y) << 16, bytes);
    });
  });
}

void int16_depthwise(const Int16Depthwise& shared_job) {
  const Int16Depthwise job = shared_job;
  int64_t pixel = 0;
  for (; pixel + band_tile <= job.pixels; pixel += band_tile) int16_depthwise_tile<band_tile>(job, pixel);
  for (; pixel < job.pixels; ++pixel) int16_depthwise_tile<1>(job, pixel);
}

}  // namespace rq::kernels::REQUANT_ISA
