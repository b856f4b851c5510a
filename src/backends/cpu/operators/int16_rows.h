// What the convolutions and the matmuls on int16 operands share.
#pragma once

#include <cmath>

#include "backends/cpu/integer_types.h"
#include "backends/cpu/packing/filters.h"
#include "backends/cpu/packing/int16_weights.h"
#include "backends/cpu/packing/int64_epilogue.h"

namespace rq::cpu {

/// Converts operand 0 to int16. An 8-bit value has its zero point subtracted, even a dynamic one. A 16-bit
/// value is only shifted into int16's range, and `offset` is what remains to be added.
class Int16Input {
 public:
  explicit Int16Input(const KernelContext& context)
      : kernels_(&context.kernels()),
        element_(context.dtype(0)),
        is_dynamic_(context.has(ops::gemm::x_zero_point)),
        zero_point_(context.type(0).quantization.zero_point()),
        centre_(bytes_of(element_) == 1 ? zero_point_
                                        : static_cast<int32_t>(range_of(element_).min - INT16_MIN)) {}

  static bool takes(const KernelContext& context) {
    return is_narrow_integer(context.dtype(0)) &&
           (!context.has(ops::gemm::x_zero_point) ||
            (is_8_bit(context.dtype(0)) && context.type(ops::gemm::x_zero_point).element_count() == 1));
  }

  int32_t offset() const { return centre_ - zero_point_; }
  int16_t padding() const { return static_cast<int16_t>(-offset()); }

  void load(const KernelCall& call, int64_t first, int64_t count, int16_t* out) const {
    const int32_t centre = is_dynamic_ ? read_zero_point(call, ops::gemm::x_zero_point, element_) : centre_;
    kernels_->load_int16(integers_at(call.in() + first * bytes_of(element_), element_), centre, out, count);
  }

  static int32_t read_zero_point(const KernelCall& call, size_t operand, DType dtype, int64_t index = 0) {
    return is_signed(dtype) ? int32_t{call.in<int8_t>(operand)[index]} : int32_t{call.in(operand)[index]};
  }

 private:
  const kernels::Kernels* kernels_;
  DType element_;
  bool is_dynamic_;
  int32_t zero_point_;
  int32_t centre_;
};

/// The most that a stored value can differ from its zero point.
inline double largest_term(const KernelContext& context, size_t operand, size_t zero_point_operand) {
  const Type& type = context.type(operand);
  if (bytes_of(type.dtype) == 1 || context.has(zero_point_operand))
    return std::ldexp(1.0, 8 * static_cast<int>(bytes_of(type.dtype)));
  const IntegerRange values = range_of(type.dtype);
  const IntegerRange zero_points = type.quantization.zero_point_range();
  return static_cast<double>(std::max(values.max - zero_points.min, zero_points.max - values.min));
}

/// Multiplies and requantizes a block of rows. A thread's scratch holds [accumulators][partial sums][rows].
class Int16RowBlock {
 public:
  Int16RowBlock(const GemmLayer& layer, int64_t depth, int64_t channels, int64_t groups, double largest_bias)
      : left(layer.context),
        weights(layer.context.kernels(), layer.context.dtype(ops::gemm::weights), depth, channels, groups,
                layer.context.extents(ops::gemm::weights).back() == 1),
        kernels_(&layer.context.kernels()),
        epilogue_(layer.context.kernels(), layer.rescale,
                  largest_bias +
                      static_cast<double>(depth) *
                          largest_term(layer.context, ops::gemm::x, ops::gemm::x_zero_point) *
                          largest_term(layer.context, ops::gemm::weights, ops::gemm::weights_zero_point)),
        form_(integer_form(layer.context.result(), layer.clamp)),
        channels_(channels),
        row_size_(groups * depth),
        block_rows_(std::clamp<int64_t>(cached_sums / channels / 8 * 8, 8, 64)) {
    if (!layer.rescale) form_.zero_point = 0;
  }

  int64_t block_rows() const { return block_rows_; }
  int64_t scratch_bytes() const {
    return round_up(rows_offset() + 2 * block_rows_ * row_size_ + weights.overread(), Buffer::alignment);
  }
  double cycles_per_row() const {
    const int64_t depth = weights.is_depthwise() ? row_size_ / channels_ : row_size_;
    return static_cast<double>(channels_) * (2 + static_cast<double>(depth) / 16);
  }

  static int64_t* accs(uint8_t* scratch) { return reinterpret_cast<int64_t*>(scratch); }
  int32_t* partial(uint8_t* scratch, int64_t row = 0) const {
    return reinterpret_cast<int32_t*>(scratch + 8 * block_rows_ * channels_ + row * weights.partial_bytes());
  }
  int16_t* rows(uint8_t* scratch) const { return reinterpret_cast<int16_t*>(scratch + rows_offset()); }

  void finish(const KernelCall& call, int64_t first_row, int64_t count, uint8_t* scratch) const {
    epilogue_.finish(accs(scratch), count * channels_, form_,
                     call.out() + first_row * channels_ * form_.bytes);
  }

  /// The same from the partial sums, with an epilogue in 32 bits.
  void finish(const KernelCall& call, const PackedEpilogue& epilogue, int64_t first_row, int64_t count,
              uint8_t* scratch) const {
    kernels_->finish_int16({partial(scratch), weights.partial_bytes() / 4, count, channels_, epilogue.view(),
                            form_, call.out<int16_t>() + first_row * channels_});
  }

  Int16Input left;
  Int16Weights weights;

 private:
  static constexpr int64_t cached_sums = 1024;
  int64_t rows_offset() const { return block_rows_ * (8 * channels_ + weights.partial_bytes()); }

  const kernels::Kernels* kernels_;
  Int64Epilogue epilogue_;
  kernels::IntegerForm form_;
  int64_t channels_;
  int64_t row_size_;
  int64_t block_rows_;
};

}  // namespace rq::cpu
