// Operators on the bits of plain numbers.
#pragma once

#include "ir/op.h"

namespace rq::ops {

enum class BitwiseFunction : uint8_t { bit_and, bit_or, bit_xor, shift_left, shift_right };
constexpr auto names_of(BitwiseFunction /*tag*/) {
  return enum_names("and", "or", "xor", "shift_left", "shift_right");
}

/// Of two integers, with broadcasting. A right shift keeps the sign. A shift by a negative amount, or by the
/// type's width or more, shifts every bit out.
struct Bitwise {
  static constexpr Signature signature{.name = "bitwise",
                                       .summary = "And, or, xor or a shift of each pair of integers",
                                       .required_operands = 2,
                                       .kind = Kind::elementwise};
  BitwiseFunction function = BitwiseFunction::bit_and;

  void fields(Fields& visit) { visit("function", function); }
  void infer_encoding(Relation& relation) const;
  void evaluate(const Call& call) const;
};

/// Between types of one width. A byte other than 0 becomes the boolean 1.
struct BitCast {
  static constexpr Signature signature{
      .name = "bit_cast", .summary = "The same bits as another element type", .kind = Kind::elementwise};
  DType to = DType::f32;

  void fields(Fields& visit) { visit("to", to); }
  void infer_encoding(Relation& relation) const;
  void evaluate(const Call& call) const;
};

}  // namespace rq::ops
