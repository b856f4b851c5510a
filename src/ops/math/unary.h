// Functions of one plain number. On quantized tensors they become a `Lookup`.
#pragma once

#include "ir/op.h"

namespace rq::ops {

enum class UnaryFunction : uint8_t {
  abs,
  neg,
  floor,
  ceil,
  round,
  sqrt,
  rsqrt,
  reciprocal,
  exp,
  log,
  sin,
  cos,
  erf,
  tanh,
  sigmoid,
  hard_sigmoid,  ///< alpha * x + beta, clamped to [0, 1]
  hard_swish,
  leaky_relu,  ///< alpha * x below zero
  gelu,
  gelu_tanh,
  sign,
  softplus,
  elu,  ///< alpha * (exp(x) - 1) below zero
  logical_not,
};
constexpr auto names_of(UnaryFunction /*tag*/) {
  return enum_names("abs", "neg", "floor", "ceil", "round", "sqrt", "rsqrt", "reciprocal", "exp", "log",
                    "sin", "cos", "erf", "tanh", "sigmoid", "hard_sigmoid", "hard_swish", "leaky_relu",
                    "gelu", "gelu_tanh", "sign", "softplus", "elu", "logical_not");
}

struct Unary {
  static constexpr Signature signature{
      .name = "unary", .summary = "A function of each element", .kind = Kind::elementwise};
  UnaryFunction function = UnaryFunction::abs;
  float alpha = 0;
  float beta = 0;

  /// By the definitions in numerics/float_math.h. An f16 goes through this too; an f64 uses the C library.
  float operator()(float x) const;

  void fields(Fields& visit) {
    visit("function", function);
    visit("alpha", alpha);
    visit("beta", beta);
  }
  void infer_encoding(Relation& relation) const;
  void evaluate(const Call& call) const;
};

/// On stored values, so it serves quantized tensors too.
struct Clip {
  static constexpr Signature signature{.name = "clip",
                                       .summary = "Bounds each element",
                                       .kind = Kind::elementwise,
                                       .value_use = ValueUse::subtracts_zero_point};
  Clamp clamp{};

  void fields(Fields& visit) { visit("", clamp); }
  void evaluate(const Call& call) const;
};

/// Of stored values. The result is not quantized.
struct Cast {
  static constexpr Signature signature{
      .name = "cast", .summary = "Converts to another element type", .kind = Kind::elementwise};
  DType to = DType::f32;
  /// The file did not ask for this cast to half precision: it is a step of one of its operators. So
  /// normalizing may skip the rounding.
  bool is_implicit = false;

  void fields(Fields& visit) {
    visit("to", to);
    visit("is_implicit", is_implicit);
  }
  void infer_encoding(Relation& relation) const;
  void evaluate(const Call& call) const;
};

}  // namespace rq::ops
