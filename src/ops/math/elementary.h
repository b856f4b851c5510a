// The rarer functions of one float. Unlike those of `Unary`, they have no kernel in generated C.
#pragma once

#include "ir/op.h"

namespace rq::ops {

enum class ElementaryFunction : uint8_t { asin, acos, atan, sinh, cosh, asinh, acosh, atanh, expm1, log1p };
constexpr auto names_of(ElementaryFunction /*tag*/) {
  return enum_names("asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "expm1", "log1p");
}

/// By the definitions in numerics/elementary.h, rounded once. An f64 uses the C library.
struct Elementary {
  static constexpr Signature signature{.name = "elementary",
                                       .summary = "An inverse or hyperbolic function, expm1 or log1p",
                                       .kind = Kind::elementwise};
  ElementaryFunction function = ElementaryFunction::asin;

  void fields(Fields& visit) { visit("function", function); }
  void infer_encoding(Relation& relation) const;
  void evaluate(const Call& call) const;
};

}  // namespace rq::ops
