// The one implementation of each float32 function, so that every processor gives the same bytes.
//
// Only IEEE additions, multiplications, divisions, square roots and selects are used, and never a fused
// multiply-add. A compiler can therefore vectorize a loop over any of these without changing its results.
// Everything is inlined, so kernels built for different processors never share a copy. The polynomials are
// minimax fits for relative error, with the constant term first.
#pragma once

#include <cstdint>

// NOLINTBEGIN(modernize-use-std-numbers): the digits are the definition, and ln2_high only resembles ln 2
namespace rq::float_math {

inline constexpr float infinity = __builtin_huge_valf();
inline constexpr float not_a_number = __builtin_nanf("");

[[gnu::always_inline]] inline uint32_t to_bits(float x) { return __builtin_bit_cast(uint32_t, x); }
[[gnu::always_inline]] inline float from_bits(uint32_t bits) { return __builtin_bit_cast(float, bits); }

template <class T, class... Rest>
[[gnu::always_inline]] inline T polynomial(T x, T first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return first + x * polynomial(x, rest...);
  }
}

/// NaN stays NaN.
[[gnu::always_inline]] inline float clamp(float x, float low, float high) {
  const float raised = x < low ? low : x;
  return raised > high ? high : raised;
}

[[gnu::always_inline]] inline float abs(float x) { return __builtin_fabsf(x); }
[[gnu::always_inline]] inline float with_sign_of(float x, float sign) { return __builtin_copysignf(x, sign); }
[[gnu::always_inline]] inline float neg(float x) { return -x; }
[[gnu::always_inline]] inline float sign(float x) { return abs(x) > 0 ? with_sign_of(1, x) : x; }

/// Ties to even. Adding 2^23 pushes the fraction out of the significand.
[[gnu::always_inline]] inline float round(float x) {
  const float whole = (abs(x) + 0x1p23F) - 0x1p23F;
  return abs(x) < 0x1p23F ? with_sign_of(whole, x) : x;
}

[[gnu::always_inline]] inline float floor(float x) {
  const float nearest = round(x);
  return nearest - (nearest > x ? 1.0F : 0.0F);
}

[[gnu::always_inline]] inline float ceil(float x) { return -floor(-x); }

/// One instruction under -fno-math-errno, and correctly rounded either way.
[[gnu::always_inline]] inline float sqrt(float x) { return __builtin_sqrtf(x); }
[[gnu::always_inline]] inline float rsqrt(float x) { return 1 / sqrt(x); }
[[gnu::always_inline]] inline float reciprocal(float x) { return 1 / x; }

// ln 2 in two parts. The first has 9 bits, so its product with any exponent is exact.
inline constexpr float ln2_high = 0.693359375F;
inline constexpr float ln2_low = -2.12194440e-4F;

/// e^x - 1 for |x| <= ln(2) / 2.
[[gnu::always_inline]] inline float expm1_near_zero(float x) {
  return x + x * x * polynomial(x, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836653821F, 0.00138825178F);
}

/// e^x = factor 2^n, with n the integer nearest x / ln 2.
struct SplitExp {
  /// The bias must be even, so that it moves no tie.
  [[gnu::always_inline]] SplitExp(float x, int bias) {
    const float shift = 0x1.8p23F + static_cast<float>(bias);
    const float shifted = x * 1.44269502F + shift;
    const float n = shifted - shift;
    factor = 1 + expm1_near_zero((x - n * ln2_high) - n * ln2_low);
    biased = to_bits(shifted);
  }
  /// e^x 2^(bias - 127), where that is a normal number.
  [[gnu::always_inline]] float scaled() const { return factor * from_bits(biased << 23U); }

  float factor;
  uint32_t biased;  ///< Has n + bias in its low bits.
};

[[gnu::always_inline]] inline float exp(float x) {
  const SplitExp split(clamp(x, -104, 89), 254);
  // Two factors make up 2^n, so that overflow and gradual underflow happen by themselves.
  const uint32_t exponents = split.biased & 511U;
  const uint32_t half = exponents >> 1U;
  return split.factor * from_bits(half << 23U) * from_bits((exponents - half) << 23U);
}

/// The bytes of `exp` in fewer steps, unless x > 0.
[[gnu::always_inline]] inline float exp_of_negative(float x) {
  return SplitExp(x < -104 ? -104 : x, 192).scaled() * 0x1p-65F;
}

/// n ln 2 + 2 atanh(f / (2 + f)), where x = 2^n (1 + f) and 1 + f lies in [sqrt(1/2), sqrt(2)).
[[gnu::always_inline]] inline float log(float x) {
  constexpr uint32_t root_half = 0x3f3504f3;
  const bool subnormal = x < 0x1p-126F;
  const uint32_t offset = to_bits(x * (subnormal ? 0x1p23F : 1.0F)) - root_half;
  const float n = static_cast<float>(static_cast<int32_t>(offset) >> 23) - (subnormal ? 23.0F : 0.0F);
  const float f = from_bits((offset & 0x7fffffU) + root_half) - 1;
  const float s = f / (2 + f);
  const float series = s * s * polynomial(s * s, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  const float finite = n * ln2_high + (f - (s * (f - series) - n * ln2_low));
  const float positive = x < infinity ? finite : x;
  const float other = x == 0 ? -infinity : not_a_number;
  return x > 0 ? positive : other;
}

/// sin(x + quarter_turns pi / 2). The reduction is accurate up to |x| = 2^29; past that the result is still
/// reproducible and in [-1, 1].
[[gnu::always_inline]] inline float shifted_sin(float x, uint32_t quarter_turns) {
  constexpr double shift = 0x1.8p52;
  const double shifted = x * 0.6366197723675814 + shift;
  const double n = shifted - shift;
  const double reduced = ((x - n * 0x1.921fb4p0) - n * 0x1.4442dp-24) - n * 0x1.8469898cc517p-48;
  const float r = clamp(static_cast<float>(reduced), -1, 1);
  const float sine = r * polynomial(r * r, 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
  const float cosine = polynomial(r * r, 1.0F, -0.5F, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800);
  const uint32_t quadrant = static_cast<uint32_t>(__builtin_bit_cast(uint64_t, shifted)) + quarter_turns;
  const float magnitude = (quadrant & 1U) != 0 ? cosine : sine;
  return (quadrant & 2U) != 0 ? -magnitude : magnitude;
}

[[gnu::always_inline]] inline float sin(float x) { return shifted_sin(x, 0); }
[[gnu::always_inline]] inline float cos(float x) { return shifted_sin(x, 1); }

/// One rational function, up to where the result rounds to 1.
[[gnu::always_inline]] inline float erf(float x) {
  const float t = x * x;
  const float above = polynomial(t, 1.12837911F, 0.187559962F, 0.0524445772F, 0.00366178341F, 0.000285825721F,
                                 2.11674728e-06F);
  const float below =
      polynomial(t, 1.0F, 0.499553591F, 0.112997979F, 0.0147605659F, 0.00114332F, 3.88266744e-05F);
  const float inside = clamp(x * above / below, -1, 1);
  return abs(x) > 3.84F ? with_sign_of(1, x) : inside;
}

[[gnu::always_inline]] inline float tanh(float x) {
  const float a = abs(x);
  const float t = a * a;
  const float small =
      a + a * t * polynomial(t, -0.333332837F, 0.133314908F, -0.0537435003F, 0.020650588F, -0.00571704609F);
  // 1 - 2 / (e^2a + 1), which rounds to 1 well before a = 10.
  const float large = 1 - 4 / (SplitExp(2 * (a > 10 ? 10 : a), 128).scaled() + 2);
  return with_sign_of(a < 0.625F ? small : large, x);
}

[[gnu::always_inline]] inline float sigmoid(float x) {
  const float e = exp_of_negative(-abs(x));
  return (x < 0 ? e : 1.0F) / (1 + e);
}

/// log(1 + x) for a finite x >= 0. The second term makes up for the rounding of 1 + x.
[[gnu::always_inline]] inline float log1p(float x) {
  const float sum = 1 + x;
  return log(sum) + (x - (sum - 1)) / sum;
}

/// log(1 + e^x).
[[gnu::always_inline]] inline float softplus(float x) {
  return (x > 0 ? x : 0.0F) + log1p(exp_of_negative(-abs(x)));
}

[[gnu::always_inline]] inline float elu(float x, float alpha) {
  const float near = expm1_near_zero(x);
  const float far = exp_of_negative(x) - 1;
  const float negative = alpha * (x > -0.34F ? near : far);
  return x < 0 ? negative : x;
}

[[gnu::always_inline]] inline float hard_sigmoid(float x, float alpha, float beta) {
  return clamp(alpha * x + beta, 0, 1);
}

[[gnu::always_inline]] inline float hard_swish(float x) { return x * hard_sigmoid(x, 1.0F / 6, 0.5F); }

[[gnu::always_inline]] inline float leaky_relu(float x, float alpha) {
  const float negative = alpha * x;
  return x < 0 ? negative : x;
}

/// In the order in which PyTorch exports it, so that recognising those nodes changes no byte.
[[gnu::always_inline]] inline float gelu(float x) { return x * (erf(x / 1.41421354F) + 1) * 0.5F; }

/// x (1 + tanh(u)) / 2, which is x sigmoid(2u), for u = sqrt(2 / pi) (x + 0.044715 x^3).
[[gnu::always_inline]] inline float gelu_tanh(float x) {
  return x * sigmoid(x * (1.59576912F + 0.0713548163F * (x * x)));
}

}  // namespace rq::float_math
// NOLINTEND(modernize-use-std-numbers)
