// The functions of numerics/, applied to each element.
#include "kernels/loops/plain_loops.h"
#include "numerics/elementary.h"
#include "numerics/float_math.h"
#include "numerics/float_pow.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

/// The few elements that `positive_pow` does not cover are computed again.
template <class Exponent>
REQUANT_INLINE void raise_each(const float* in, const Exponent& exponent_of, float* out, int64_t count) {
  store_interleaved(in, out, count, [&](int64_t i) REQUANT_LAMBDA {
    return float_math::positive_pow(in[i], exponent_of(i));
  });
  for (int64_t i = 0; i < count; ++i) {
    const float exponent = exponent_of(i);
    if (!(in[i] > 0 && in[i] < float_math::infinity && float_math::abs(exponent) < float_math::infinity) ||
        exponent == 2 || exponent == 3)
      out[i] = float_math::pow(in[i], exponent);
  }
}

}  // namespace

void float_unary(const float* in, FloatUnary unary, float* out, int64_t count) {
  const float alpha = unary.alpha;
  const float beta = unary.beta;
  const auto map = [&](const auto& function) REQUANT_LAMBDA { map_interleaved(in, out, count, function); };
  switch (unary.function) {
#define REQUANT_CASE(name) \
  case FloatFunction::name: return map([](float x) REQUANT_LAMBDA { return float_math::name(x); });
    REQUANT_FLOAT_FUNCTIONS(REQUANT_CASE)
#undef REQUANT_CASE
#define REQUANT_CASE(name)  \
  case FloatFunction::name: \
    return map([](float x) REQUANT_LAMBDA { return elementary::rounded(elementary::name(x)); });
    REQUANT_ELEMENTARY_FUNCTIONS(REQUANT_CASE)
#undef REQUANT_CASE
    case FloatFunction::hard_sigmoid:
      return map([=](float x) REQUANT_LAMBDA { return float_math::hard_sigmoid(x, alpha, beta); });
    case FloatFunction::leaky_relu:
      return map([=](float x) REQUANT_LAMBDA { return float_math::leaky_relu(x, alpha); });
    case FloatFunction::elu: return map([=](float x) REQUANT_LAMBDA { return float_math::elu(x, alpha); });
    case FloatFunction::log1p: return map([](float x) REQUANT_LAMBDA { return float_math::log1p(x); });
    case FloatFunction::clamp:
      return map([=](float x) REQUANT_LAMBDA { return float_math::clamp(x, alpha, beta); });
  }
}

void float_power(const float* in, float exponent, float* out, int64_t count) {
  if (exponent != 2 && exponent != 3)
    return raise_each(in, [=](int64_t) REQUANT_LAMBDA { return exponent; }, out, count);
  float_binary({{in}, {in}, out, 1, count}, FloatOperation::mul);
  if (exponent == 3) float_binary({{out}, {in}, out, 1, count}, FloatOperation::mul);
}

void float_powers(const float* in, const float* exponents, float* out, int64_t count) {
  raise_each(in, [=](int64_t i) REQUANT_LAMBDA { return exponents[i]; }, out, count);
}

void tanh_gelu(const float* in, TanhGeluParams c, float* out, int64_t count) {
  map_interleaved(in, out, count, [c](float x) REQUANT_LAMBDA {
    const float cube = x * (x * (x * c.cube_before)) * c.cube_after;
    const float gate = float_math::tanh((x + cube) * c.slope) + 1;
    return (x * c.x_factor) * (gate * c.gate_factor) * c.result_factor;
  });
}

}  // namespace rq::kernels::REQUANT_ISA
