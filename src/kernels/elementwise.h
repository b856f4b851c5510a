// Kernels over runs of elements. None reads or writes past its operands, and no result may overlap one.
#pragma once

#include <cstdint>

#include "kernels/epilogue.h"

namespace rq::kernels {

/// One operand of a broadcast operation.
struct RowOperand {
  const void* data = nullptr;
  int64_t row_stride = 0;  ///< In elements.
  bool varies = true;      ///< False if one element serves a whole row.
};

/// The operands and the dense result of a binary operation, as rows.
struct BinaryRows {
  RowOperand a{};
  RowOperand b{};
  void* out = nullptr;
  int64_t rows = 1;
  int64_t columns = 0;
};

/// One term of an add: x * weight + offset, then requantized by `fixed_signed` if `block` is not null.
struct AddTerm {
  int32_t weight = 0;
  int32_t offset = 0;
  const int32_t* block = nullptr;
  bool negated = false;  ///< Only with a block.
};

/// The epilogues in this file have a single block, with the same values in all lanes.
struct ByteAdd {
  AddTerm a{};
  AddTerm b{};
  Epilogue epilogue{};
};

/// (a * a_weight + b * b_weight + offset) >> shift, which must not overflow.
struct ShiftedAdd {
  int32_t a_weight = 0;
  int32_t b_weight = 0;
  int32_t offset = 0;
  int32_t shift = 0;
  ByteRange range{};
};

struct ByteMul {
  int32_t a_zero_point = 0;
  int32_t b_zero_point = 0;
  Epilogue epilogue{};
};

/// Operand b has the slopes. Both epilogues are of one kind, and have the same range.
struct BytePrelu {
  int32_t x_zero_point = 0;
  int32_t slope_zero_point = 0;
  Epilogue positive{};
  Epilogue negative{};
};

/// A rectifier whose two branches are each round(x * slope + offset) in floats, with x less its zero point.
struct PreluLines {
  int32_t x_zero_point = 0;
  float positive_slope = 0;
  float positive_offset = 0;
  /// These have an entry for each element, and for at least `widest_vector` of them.
  const float* negative_slopes = nullptr;
  const float* negative_offsets = nullptr;
  ByteRange range{};
};

enum class ToInteger : uint8_t {
  ties_even,
  ties_away,
  half_up,  ///< Adds one half in float32 and truncates.
};

struct QuantizeFloats {
  float scale = 1;
  ToInteger rounding = ToInteger::ties_even;
  ByteRange range{};
};

}  // namespace rq::kernels
