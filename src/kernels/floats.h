// Float kernels other than GEMMs. They follow numerics/float_math.h and numerics/float_sum.h operation by
// operation, so they give the reference kernels' bytes on every instruction set.
// `float_unary`, `float_binary`, `float_steps` and `tanh_gelu` may work in place.
#pragma once

#include <cstdint>

#include "kernels/epilogue.h"

/// The functions of numerics/float_math.h that take no parameter.
// clang-format off
#define REQUANT_FLOAT_FUNCTIONS(F) \
  F(abs) F(neg) F(floor) F(ceil) F(round) F(sqrt) F(rsqrt) F(reciprocal) F(exp) F(log) F(erf) F(tanh) \
  F(sigmoid) F(hard_swish) F(gelu) F(gelu_tanh) F(softplus) F(sin) F(cos) F(sign)
/// And those of numerics/elementary.h.
#define REQUANT_ELEMENTARY_FUNCTIONS(F) F(asin) F(acos) F(atan) F(sinh) F(cosh) F(asinh) F(acosh) F(atanh)
// clang-format on

namespace rq::kernels {

#define REQUANT_ENUMERATOR(name) name,
enum class FloatFunction : uint8_t {
  REQUANT_FLOAT_FUNCTIONS(REQUANT_ENUMERATOR) REQUANT_ELEMENTARY_FUNCTIONS(REQUANT_ENUMERATOR) hard_sigmoid,
  leaky_relu,
  elu,
  log1p,
  clamp
};
#undef REQUANT_ENUMERATOR

struct FloatUnary {
  FloatFunction function = FloatFunction::abs;
  float alpha = 0;
  float beta = 0;
};

enum class FloatOperation : uint8_t { add, sub, mul, div, min, max, prelu };

/// One operation on a value that stays in registers.
struct FloatStep {
  enum class Kind : uint8_t {
    operate,           ///< value = operation(value, operand)
    operate_reversed,  ///< value = operation(operand, value)
    clamp
  };
  Kind kind = Kind::operate;
  FloatOperation operation{};
  uint8_t operand = 0;  ///< An index into `FloatSteps::operands`.
  float low = 0;
  float high = 0;
};

struct FloatSteps {
  /// Each is dense. One of them may be `out`.
  const void* const* operands = nullptr;
  /// The operand that gives the value at the start. It alone may be i32, and is then converted.
  uint8_t first = 0;
  bool converts_first = false;
  const FloatStep* steps = nullptr;
  int64_t step_count = 0;
  /// Has a bit for each operand that is a single value instead.
  uint64_t scalars = 0;
};

enum class HalfFormat : uint8_t { ieee, bfloat16 };

/// The composite of ops/composite.h. A factor of 1 changes nothing.
struct TanhGeluParams {
  float slope = 1;
  float cube_before = 1;
  float cube_after = 1;
  float x_factor = 1;
  float gate_factor = 1;
  float result_factor = 1;
};

struct LayerNormParams {
  int64_t columns = 0;
  float epsilon = 0;
  const float* scales = nullptr;
  const float* biases = nullptr;
};

/// On u8, as `ops::TableSoftmax` defines it.
struct TableSoftmaxParams {
  int64_t columns = 0;
  const int32_t* table = nullptr;
  float multiplier = 0;
  ByteRange range{};
};

}  // namespace rq::kernels
