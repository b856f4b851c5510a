// What the two instruction sets with 256-bit registers share. simd/scalar.h describes each function.
#pragma once

#include <immintrin.h>

#define REQUANT_LANES 8
#include "kernels/simd/vectors.h"

namespace rq::kernels::REQUANT_ISA {

inline constexpr bool has_byte_shuffle = true;
inline constexpr bool has_word_shuffle = false;
inline constexpr bool stacks_rows = false;
inline constexpr bool unrolls_shapes = true;
inline constexpr int gemm_input_offset = 0;

template <class V>
REQUANT_INLINE __m256i raw(V value) {
  return as<__m256i>(value);
}

/// Loading floats under a mask spares the wait for a vector that was put together in memory.
template <>
REQUANT_INLINE F32 load_up_to<F32>(const void* from, int64_t bytes) {
  if (bytes >= vector_bytes) return load<F32>(from);
  const I32 starts = {0, 4, 8, 12, 16, 20, 24, 28};
  return _mm256_maskload_ps(static_cast<const float*>(from), raw(starts < static_cast<int32_t>(bytes)));
}

template <class V>
REQUANT_INLINE void pin(V& value) {
  asm("" : "+x"(value));
}

REQUANT_INLINE I32 dot2(I16 a, I16 b) { return as<I32>(_mm256_madd_epi16(raw(a), raw(b))); }

REQUANT_INLINE U8 pick_bytes(const uint8_t* window, U8 indices) {
  return as<U8>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(window)), raw(indices)));
}

REQUANT_INLINE I16 load_bytes_as_i16(const uint8_t* from) {
  return as<I16>(_mm256_cvtepu8_epi16(load<__m128i>(from)));
}
REQUANT_INLINE I32 load_bytes_as_i32(const uint8_t* from) {
  return as<I32>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}

REQUANT_INLINE I16 interleave_low(I16 a, I16 b) { return as<I16>(_mm256_unpacklo_epi16(raw(a), raw(b))); }
REQUANT_INLINE I16 interleave_high(I16 a, I16 b) { return as<I16>(_mm256_unpackhi_epi16(raw(a), raw(b))); }

REQUANT_INLINE I32 multiply_high(I32 x, const int32_t* multipliers, const int32_t* addends) {
  constexpr int odd_lanes_down = 0xf5;
  const __m256i even =
      _mm256_add_epi64(_mm256_mul_epi32(raw(x), load<__m256i>(multipliers)), load<__m256i>(addends));
  const __m256i odd = _mm256_add_epi64(
      _mm256_mul_epi32(_mm256_shuffle_epi32(raw(x), odd_lanes_down), load<__m256i>(multipliers + 1)),
      load<__m256i>(addends + lanes));
  return as<I32>(_mm256_blend_epi32(_mm256_shuffle_epi32(even, odd_lanes_down), odd, 0xaa));
}

REQUANT_INLINE I32 round_to_int(F32 x) { return as<I32>(_mm256_cvtps_epi32(x)); }
REQUANT_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }

REQUANT_INLINE U8 narrow(I32 a, I32 b, I32 c, I32 d, int16_t zero_point) {
  const __m256i zero = _mm256_set1_epi16(zero_point);
  return as<U8>(_mm256_packus_epi16(_mm256_adds_epi16(_mm256_packs_epi32(raw(a), raw(b)), zero),
                                    _mm256_adds_epi16(_mm256_packs_epi32(raw(c), raw(d)), zero)));
}

REQUANT_INLINE U8 in_order(U8 narrowed) {
  return as<U8>(_mm256_permutevar8x32_epi32(raw(narrowed), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

REQUANT_INLINE U8 in_order_of_pairs(U8 narrowed) {
  return as<U8>(_mm256_permute4x64_epi64(raw(narrowed), 0xd8));
}

REQUANT_INLINE uint16_t smallest(U16 x) {
  const __m128i folded = _mm_min_epu16(_mm256_castsi256_si128(raw(x)), _mm256_extracti128_si256(raw(x), 1));
  return static_cast<uint16_t>(_mm_cvtsi128_si32(_mm_minpos_epu16(folded)));
}

REQUANT_INLINE uint64_t top_bits(U8 x) { return static_cast<uint32_t>(_mm256_movemask_epi8(raw(x))); }

}  // namespace rq::kernels::REQUANT_ISA
