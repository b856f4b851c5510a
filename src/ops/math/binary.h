// Functions of two plain numbers, with broadcasting. Integers wrap; division by zero fails the run.
#pragma once

#include "ir/op.h"

namespace rq::ops {

enum class BinaryFunction : uint8_t {
  add,
  sub,
  mul,
  div,
  floor_div,
  mod,        ///< With the sign of the dividend.
  floor_mod,  ///< With the sign of the divisor.
  pow,
  prelu,
  // These also take two tensors with the same quantization and a positive scale.
  min,
  max,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  logical_and,
  logical_or,
  logical_xor,
};
constexpr auto names_of(BinaryFunction /*tag*/) {
  return enum_names("add", "sub", "mul", "div", "floor_div", "mod", "floor_mod", "pow", "prelu", "min", "max",
                    "equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "logical_and",
                    "logical_or", "logical_xor");
}

constexpr bool is_logical(BinaryFunction function) { return function >= BinaryFunction::logical_and; }

struct Binary {
  static constexpr Signature signature{.name = "binary",
                                       .summary = "A function of each pair of elements",
                                       .required_operands = 2,
                                       .kind = Kind::elementwise};
  BinaryFunction function = BinaryFunction::add;

  /// For two f32 or f16 elements. A comparison gives 0 or 1. The min and max of a NaN are NaN.
  float operator()(float a, float b) const;

  void fields(Fields& visit) { visit("function", function); }
  void infer_encoding(Relation& relation) const;
  void evaluate(const Call& call) const;
  ValueUse value_use() const;
};

/// Operands: a condition, then the two choices, which have one encoding.
struct Where {
  static constexpr Signature signature{.name = "where",
                                       .summary = "Chooses each element by a condition",
                                       .required_operands = 3,
                                       .kind = Kind::elementwise,
                                       .roles = {Role::index},
                                       .value_use = ValueUse::copies};

  void infer_encoding(Relation& relation) const;
  void evaluate(const Call& call) const;
};

}  // namespace rq::ops
