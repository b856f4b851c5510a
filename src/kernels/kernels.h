// The microkernels. They see pointers and sizes, never a graph, and their 8-bit activations are unsigned.
//
// The files in loops/ are compiled once for each instruction set, over the wrappers in simd/. Each copy lives
// in a namespace of its own and is reached only through its table, so one binary runs on any processor.
#pragma once

#include <cstdint>

#include "kernels/attention.h"
#include "kernels/block_gemm.h"
#include "kernels/elementwise.h"
#include "kernels/floats.h"
#include "kernels/gemm.h"
#include "kernels/int16.h"
#include "kernels/integers.h"
#include "kernels/packing.h"
#include "kernels/reductions.h"
#include "kernels/resampling.h"
#include "kernels/weight_only.h"
#include "kernels/windows.h"
#include "kernels/winograd.h"

/// Every kernel, once: KERNEL(name, parameters...).
#define REQUANT_KERNELS(KERNEL)                                                                             \
  KERNEL(gemm, const Gemm&)                                                                                 \
  KERNEL(int16_gemm, const Int16Gemm&)                                                                      \
  KERNEL(float_gemm, const FloatGemm&)                                                                      \
  /* For each column, the total of its weights and that of the positive ones. Up to 2^21 K-groups. */       \
  KERNEL(sum_panel, const StoredPanel&, int32_t* totals, int32_t* positives)                                \
  KERNEL(survey_panel, const PanelSurvey&, int64_t& unsafe_count)                                           \
  /* Sets the panel's `fours_end`, `twos_end` and `singles_end`. */                                         \
  KERNEL(order_k_groups, const KGroupOrdering&, Panel&)                                                     \
  /* Writes the weights in that order, laid out for this instruction set. */                                \
  KERNEL(write_panel, const KGroupOrdering&, const Panel&, int8_t* weights)                                 \
  KERNEL(winograd_input, const WinogradInput&)                                                              \
  KERNEL(winograd_output, const WinogradOutput&)                                                            \
  KERNEL(depthwise, const Depthwise&)                                                                       \
  KERNEL(float_depthwise, const FloatDepthwise&)                                                            \
  KERNEL(max_pool, const ImageBand&, ByteRange)                                                             \
  KERNEL(float_max_pool, const ImageBand&)                                                                  \
  KERNEL(sum_bytes, const Cells&, int32_t* sums)                                                            \
  KERNEL(sum_rows, const uint8_t* in, int64_t rows, int64_t columns, int32_t* sums)                         \
  /* round(float(sum + offset) * multiplier / divisor) */                                                   \
  KERNEL(finish_means, const int32_t* sums, int32_t offset, float multiplier, float divisor, ByteRange,     \
         uint8_t* out, int64_t count)                                                                       \
  KERNEL(blend_columns, const BlendColumns&)                                                                \
  KERNEL(blend_rows, const BlendRows&)                                                                      \
  KERNEL(blend_floats, const BlendFloats&)                                                                  \
  KERNEL(blend_plane, const BlendPlane&)                                                                    \
  KERNEL(float_unary, const float* in, FloatUnary, float* out, int64_t count)                               \
  KERNEL(float_binary, const BinaryRows&, FloatOperation)                                                   \
  /* The exponent must be finite, and `out` must not be `in`. */                                            \
  KERNEL(float_power, const float* in, float exponent, float* out, int64_t count)                           \
  /* Any exponents, one for each element. `out` must not be an input. */                                    \
  KERNEL(float_powers, const float* in, const float* exponents, float* out, int64_t count)                  \
  KERNEL(tanh_gelu, const float* in, TanhGeluParams, float* out, int64_t count)                             \
  KERNEL(float_steps, const FloatSteps&, float* out, int64_t count)                                         \
  KERNEL(widen_halves, const uint16_t* in, HalfFormat, float* out, int64_t count)                           \
  KERNEL(round_to_halves, const float* in, HalfFormat, uint16_t* out, int64_t count)                        \
  KERNEL(float_sum_rows, const float* in, int64_t rows, int64_t columns, float divisor, float* out)         \
  /* Widens the range to hold every input but NaN. */                                                       \
  KERNEL(float_range, const float* in, int64_t count, float* low_and_high)                                  \
  /* The first position of each row's extreme. A NaN wins only if it comes first. */                        \
  KERNEL(float_arg_extreme, const float* in, int64_t rows, int64_t columns, bool smallest, int64_t* out)    \
  KERNEL(float_softmax, const float* in, int64_t rows, int64_t columns, float beta, float* out)             \
  KERNEL(layer_norm, const float* in, int64_t rows, LayerNormParams, float* out)                            \
  /* The scratch has a float for each element. */                                                           \
  KERNEL(table_softmax, const uint8_t* in, int64_t rows, TableSoftmaxParams, float* scratch, uint8_t* out)  \
  /* x * multiplier / 2^(31 + shift), rounded twice as in TFLite. Needs x, multiplier >= 0, shift > 0. */   \
  /* The results are u8, or with two bytes i16, and count from that type's smallest value. */               \
  KERNEL(scale_to_fractions, const int32_t* in, int32_t multiplier, int shift, int64_t bytes, void* out,    \
         int64_t count)                                                                                     \
  KERNEL(add, const BinaryRows&, const ByteAdd&)                                                            \
  KERNEL(shifted_add, const BinaryRows&, ShiftedAdd)                                                        \
  KERNEL(mul, const BinaryRows&, const ByteMul&)                                                            \
  KERNEL(prelu, const BinaryRows&, const BytePrelu&)                                                        \
  KERNEL(prelu_lines, const uint8_t* in, const PreluLines&, uint8_t* out, int64_t count)                    \
  KERNEL(lookup, const uint8_t* in, const uint8_t* table, uint8_t* out, int64_t count)                      \
  /* clamp(x ^ before) ^ after, which covers a change of signedness and a ReLU. */                          \
  KERNEL(flip_and_clamp, const uint8_t* in, uint8_t before, ByteRange, uint8_t after, uint8_t* out,         \
         int64_t count)                                                                                     \
  KERNEL(quantize, const float* in, const QuantizeFloats&, uint8_t* out, int64_t count)                     \
  KERNEL(dequantize, const uint8_t* in, float scale, int32_t zero_point, float* out, int64_t count)         \
  /* out[r][c] = in[c * in_stride + r] for elements of 1 to 8 bytes. Strides are in elements. */            \
  KERNEL(transpose, const void* in, int64_t in_stride, void* out, int64_t out_stride, int64_t rows,         \
         int64_t columns, int64_t element_bytes)                                                            \
  /* `rows` runs of `bytes` bytes. */                                                                       \
  KERNEL(copy_rows, const void* in, int64_t in_stride, void* out, int64_t out_stride, int64_t rows,         \
         int64_t bytes)                                                                                     \
  /* Run i starts at in + offsets[i], and the result is dense. */                                           \
  KERNEL(gather_rows, const void* in, const int32_t* offsets, void* out, int64_t rows, int64_t bytes)       \
  /* out[i] = (in[i] ^ flip) - zero_point */                                                                \
  KERNEL(widen, const uint8_t* in, uint8_t flip, int32_t zero_point, int16_t* out, int64_t count)           \
  /* out[i] = in[2 i] */                                                                                    \
  KERNEL(every_other_byte, const uint8_t* in, uint8_t* out, int64_t count)                                  \
  /* The first position of the largest (x ^ flip) in each of `rows` rows of at most 256 bytes. */           \
  KERNEL(arg_max, const uint8_t* in, uint8_t flip, int64_t rows, int64_t columns, void* out,                \
         int64_t index_bytes)                                                                               \
  KERNEL(weight_only_gemm, const WeightOnlyGemm&)                                                           \
  /* Writes the dequantized weights as panels of a `FloatGemm`. */                                          \
  KERNEL(dequantize_panel, const WeightOnlyPanel&, float* out)                                              \
  /* One row, as blocks that each end in a `BlockTrailer`. */                                               \
  KERNEL(quantize_blocks, const float* in, int64_t depth, BlockFormat, uint8_t* out)                        \
  KERNEL(block_gemm, const BlockGemm&)                                                                      \
  /* One row. In this and the next, `out` must not be an input. */                                          \
  KERNEL(rms_norm, const float* in, int64_t size, float epsilon, bool by_reciprocal, const float* scales,   \
         float* out)                                                                                        \
  KERNEL(swish_gate, const float* gate, const float* x, float* out, int64_t count)                          \
  /* Writes the first `count` keys as panels. */                                                            \
  KERNEL(pack_keys, const AttentionKeys&, int64_t count, float* panels)                                     \
  KERNEL(attend, const AttentionRows&)                                                                      \
  KERNEL(rotate_pairs, const RotatedRows&)                                                                  \
  KERNEL(integer_extremes, const Cells&, IntegerExtreme, void* out)                                         \
  /* Gives NaN if any cell is NaN, and otherwise the first of the equal extremes. */                        \
  KERNEL(float_extremes, const Cells&, bool smallest, float* out)                                           \
  /* Adds the cells one after another. */                                                                   \
  KERNEL(float_means, const Cells&, float divisor, float* out)                                              \
  KERNEL(float_products, const Cells&, float* out)                                                          \
  /* Sums x ^ flip, read as u16, for each channel. */                                                       \
  KERNEL(sum_int16, const Cells&, uint16_t flip, int64_t* sums)                                             \
  /* Of i32 or i64. The operation is `add`, `min` or `max`. */                                              \
  KERNEL(fold_integers, const Cells&, IntegerType, IntegerOperation, int64_t* totals)                       \
  /* (x - zero_point) * weight. For types wider than 16 bits, the weight must be 1. */                      \
  KERNEL(load_integers, Integers, int32_t zero_point, int32_t weight, int64_t* out, int64_t count)          \
  /* x - centre, from at most 16 bits. */                                                                   \
  KERNEL(load_int16, Integers, int32_t centre, int16_t* out, int64_t count)                                 \
  /* For types wider than 16 bits, the zero point must be 0. */                                             \
  KERNEL(dequantize_integers, Integers, float scale, int32_t zero_point, float* out, int64_t count)         \
  KERNEL(store_integers, const int64_t* values, IntegerForm, void* out, int64_t count)                      \
  /* The `float32` epilogue, for values below 2^51. This and the next store at most 16 bits. */             \
  KERNEL(store_rescaled, const int64_t* values, const float* multipliers, IntegerForm, void* out,           \
         int64_t count)                                                                                     \
  /* The rounding must be `ties_even` or `ties_away`. */                                                    \
  KERNEL(quantize_integers, const float* in, float scale, ToInteger, IntegerForm, void* out, int64_t count) \
  /* As `quantize_integers` and `dequantize_integers` on at most 16 bits, with a pair for each element. */  \
  KERNEL(quantize_each, const float* in, ElementPairs, ToInteger, IntegerForm, void* out, int64_t count)    \
  KERNEL(dequantize_each, Integers, ElementPairs, float* out, int64_t count)                                \
  KERNEL(rescale_integers, int64_t* values, FixedRescale, int64_t count)                                    \
  /* All have the type of a, and `out` may be an operand. */                                                \
  KERNEL(combine_integers, Integers a, const void* b, IntegerOperation, void* out, int64_t count)           \
  /* Toward zero. `is_done` is false if a divisor is 0 or -1, and then `out` means nothing. */              \
  KERNEL(divide_int32, const int32_t* a, const int32_t* b, bool& is_done, int32_t* out, int64_t count)      \
  /* The bounds lie in the range of the type, which the result has too. */                                  \
  KERNEL(clamp_integers, Integers, int64_t low, int64_t high, void* out, int64_t count)                     \
  /* A logical operation on booleans. */                                                                    \
  KERNEL(combine_flags, const uint8_t* a, const uint8_t* b, IntegerOperation, uint8_t* out, int64_t count)  \
  /* Toward zero. `fits` says whether all are numbers that 32 bits hold, and otherwise `out` means nothing. \
   */                                                                                                       \
  KERNEL(truncate_floats, const float* in, bool& fits, int32_t* out, int64_t count)                         \
  KERNEL(compare_integers, Integers a, const void* b, CompareOp, uint8_t* out, int64_t count)               \
  KERNEL(compare_floats, const float* a, const float* b, CompareOp, uint8_t* out, int64_t count)            \
  KERNEL(select, const uint8_t* conditions, const void* if_true, const void* if_false,                      \
         int64_t element_bytes, void* out, int64_t count)                                                   \
  KERNEL(add_partial_sums, const PartialSums&)                                                              \
  KERNEL(finish_int16, const Int16Sums&)                                                                    \
  KERNEL(int16_add, const int16_t* a, const int16_t* b, const Int16Add&, int16_t* out, int64_t count)       \
  KERNEL(combine_int16, const uint16_t* a, const uint16_t* b, const Int16Pair&, uint16_t* out,              \
         int64_t count)                                                                                     \
  KERNEL(int16_depthwise, const Int16Depthwise&)

namespace rq::kernels {

struct Kernels {
  const char* isa;
  /// 32-bit lanes in a vector.
  int lanes;
  int panel_columns;
  int float_panel_columns;
  /// Whether four 8-bit products are summed straight into 32 bits, so that no int8 weights can saturate.
  bool has_dot_product;
  /// About how many times as long `int16_gemm` takes as `gemm`.
  int int16_cost;
  /// `gemm` subtracts this from each activation, and the initial accumulators must compensate. It is 128
  /// where the instructions multiply only signed by signed bytes, and otherwise 0.
  int gemm_input_offset;
  /// Whether `depthwise` supports the stacked layout, in which four input rows form a K-group.
  bool stacks_rows;

#define REQUANT_MEMBER(name, ...) void (*name)(__VA_ARGS__);
  REQUANT_KERNELS(REQUANT_MEMBER)
#undef REQUANT_MEMBER
};

}  // namespace rq::kernels
