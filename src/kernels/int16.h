// Kernels for 16-bit activations whose sums fit in 32 bits. Their epilogues are of the kinds that give bytes,
// but a `form` of two bytes takes the place of the range.
#pragma once

#include "kernels/elementwise.h"
#include "kernels/integers.h"

namespace rq::kernels {

/// Rows of sums, to which the epilogue adds its initial values. They are read in whole vectors.
struct Int16Sums {
  const int32_t* sums = nullptr;
  int64_t sums_stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  Epilogue epilogue{};
  IntegerForm form{};
  int16_t* out = nullptr;
};

/// Each term is of x ^ flip, read as int16.
struct Int16Add {
  AddTerm a{};
  AddTerm b{};
  int16_t a_flip = 0;
  int16_t b_flip = 0;
  Epilogue epilogue{};
  IntegerForm form{};
};

/// ONNX's Add or Mul: round(float(x) * multiplier), where x is the exact sum or product of the operands.
struct Int16Pair {
  /// (stored ^ flip) - zero_point, times the weight in a sum.
  struct Operand {
    uint16_t flip = 0;
    int32_t zero_point = 0;
    int32_t weight = 0;
  };
  Operand a{};
  Operand b{};
  bool multiplies = false;
  float multiplier = 0;
  IntegerForm form{};
};

/// A run of pixels of an int16 depthwise convolution, whose accumulators must fit in 32 bits. Channels are
/// read and written in whole pairs of vectors.
struct Int16Depthwise {
  const int16_t* in = nullptr;
  const int32_t* offsets = nullptr;  ///< Each tap's byte offset. The count is even.
  int64_t taps = 0;
  const int16_t* weights = nullptr;  ///< As for `Depthwise`, with the taps paired in their order.
  int64_t channels = 0;
  int32_t* out = nullptr;
  int64_t pixels = 0;
  /// In elements, from one pixel's window or result to the next.
  int64_t in_stride = 0;
  int64_t out_stride = 0;
};

}  // namespace rq::kernels
