// Stands in for the compiler's header, with SIMDe's portable definitions of the intrinsics.
#pragma once

#define SIMDE_NO_NATIVE
#define SIMDE_NO_INLINE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/add.h>
#include <simde/x86/avx512/adds.h>
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/extract.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/mov_mask.h>
#include <simde/x86/avx512/mul.h>
#include <simde/x86/avx512/packs.h>
#include <simde/x86/avx512/packus.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/set4.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/srli.h>
#include <simde/x86/avx512/unpackhi.h>
#include <simde/x86/avx512/unpacklo.h>

// AVX-VNNI's instructions are AVX-512's in another encoding.
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32

// In SIMDe 0.7.4 this alias takes the wrong arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

// It also lacks these three. Each is its 256-bit form on both halves.
static inline __m512i from_halves(__m256i low, __m256i high) {
  const __m256i halves[] = {low, high};
  return __builtin_bit_cast(__m512i, halves);
}

#ifndef _mm512_cvtepu8_epi16
static inline __m512i _mm512_cvtepu8_epi16(__m256i x) {
  return from_halves(_mm256_cvtepu8_epi16(_mm256_castsi256_si128(x)),
                     _mm256_cvtepu8_epi16(_mm256_extracti128_si256(x, 1)));
}
#endif

#ifndef _mm512_cvtepu8_epi32
static inline __m512i _mm512_cvtepu8_epi32(__m128i x) {
  return from_halves(_mm256_cvtepu8_epi32(x), _mm256_cvtepu8_epi32(_mm_unpackhi_epi64(x, x)));
}
#endif

#ifndef _mm512_cvtps_epi32
static inline __m512i _mm512_cvtps_epi32(__m512 x) {
  const __m256i high = _mm512_extracti64x4_epi64(_mm512_castps_si512(x), 1);
  return from_halves(_mm256_cvtps_epi32(_mm512_castps512_ps256(x)),
                     _mm256_cvtps_epi32(_mm256_castsi256_ps(high)));
}
#endif

// Its header for this one does not compile alone. The kernels insert only upper halves.
#define _mm512_inserti64x4(x, high, half) from_halves(_mm512_castsi512_si256(x), high)

// It has neither this shuffle nor the masked moves of bytes.
#define _MM_PERM_DDBB 0xf5
static inline __m512i _mm512_mask_shuffle_epi32(__m512i others, uint16_t mask, __m512i x, int order) {
  using Words [[gnu::vector_size(64)]] = int32_t;
  const auto from = __builtin_bit_cast(Words, x);
  auto words = __builtin_bit_cast(Words, others);
  for (int i = 0; i < 16; ++i) {
    if ((mask >> i & 1) != 0) words[i] = from[i / 4 * 4 + (order >> i % 4 * 2 & 3)];
  }
  return __builtin_bit_cast(__m512i, words);
}

template <class V>
static inline V load_masked_bytes(uint64_t mask, const void* from) {
  V value{};
  for (unsigned i = 0; i < sizeof value; ++i) {
    if ((mask >> i & 1) != 0) reinterpret_cast<char*>(&value)[i] = static_cast<const char*>(from)[i];
  }
  return value;
}

template <class V>
static inline void store_masked_bytes(void* to, uint64_t mask, V value) {
  for (unsigned i = 0; i < sizeof value; ++i) {
    if ((mask >> i & 1) != 0) static_cast<char*>(to)[i] = reinterpret_cast<const char*>(&value)[i];
  }
}
#define _mm_maskz_loadu_epi8 load_masked_bytes<__m128i>
#define _mm256_maskz_loadu_epi8 load_masked_bytes<__m256i>
#define _mm512_maskz_loadu_epi8 load_masked_bytes<__m512i>
#define _mm_mask_storeu_epi8 store_masked_bytes
#define _mm256_mask_storeu_epi8 store_masked_bytes
#define _mm512_mask_storeu_epi8 store_masked_bytes

// SIMDe rounds the product and then the sum, where the instruction rounds once.
template <class V>
static inline V fused_multiply_add(V a, V b, V c) {
  for (unsigned i = 0; i < sizeof c / sizeof(float); ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
}
#undef _mm256_fmadd_ps
#undef _mm512_fmadd_ps
#define _mm256_fmadd_ps fused_multiply_add
#define _mm512_fmadd_ps fused_multiply_add

// `pin` names a kind of register that this build does not have.
#define asm(...)
