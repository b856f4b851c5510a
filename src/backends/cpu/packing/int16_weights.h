// The weights of a GEMM on int16 activations, packed so that every partial sum fits in 32 bits.
//
// 256 products of an int16 and a weight within +-255 stay below 2^31. So K is cut into chunks of at most 256,
// a 16-bit weight is split into two base-256 digits (1000 = 3 * 256 + 232), and the parts are added in int64.
#pragma once

#include "base/function_ref.h"
#include "ir/dtype.h"
#include "kernels/kernels.h"

namespace rq::cpu {

/// Unpacked weights, with a row of `depth` for each output channel, and the other terms of its accumulator.
struct Int16WeightSource {
  const void* weights = nullptr;
  FunctionRef<int32_t(int64_t)> zero_point;
  const int64_t* biases = nullptr;  ///< May be null.
  /// Adding this to an int16 activation gives the stored value less its zero point.
  int32_t input_offset = 0;
};

/// Describes the layout only. The caller owns the packed data, which may be constant or packed on each run.
class Int16Weights {
 public:
  /// Group g reads the g-th run of `depth` values in each row of the activations.
  Int16Weights(const kernels::Kernels& kernels, DType dtype, int64_t depth, int64_t channels, int64_t groups,
               bool one_input_per_group);

  int64_t bytes() const;
  /// `packed` is aligned, and need not be zeroed.
  void pack(const Int16WeightSource& source, void* packed) const;

  /// How far past the last row `multiply` may read.
  int64_t overread() const;
  /// The size of one row's partial sums.
  int64_t partial_bytes() const { return 4 * partial_stride_; }
  /// Whether the rows are windows that `multiply_windows` reads in place, one channel to a group.
  bool is_depthwise() const { return is_depthwise_; }

  /// Whether a single partial sum and the initial value make an accumulator.
  bool has_one_part() const { return chunks_ * digits_ == 1; }
  static int64_t initial_value(const void* packed, int64_t channel) {
    return static_cast<const int64_t*>(packed)[channel];
  }

  /// Computes accs[row][channel] for dense rows. With one part, `accs` may be null to get only that.
  void multiply(const void* packed, const int16_t* rows, int64_t count, int32_t* partial,
                int64_t* accs) const;
  /// Computes the partial sums of `count` windows that are `stride` elements apart. `offsets` has each tap's
  /// byte offset, padded to an even count.
  void multiply_windows(const void* packed, const int16_t* first, int64_t count, int64_t stride,
                        const int32_t* offsets, int32_t* partial) const;
  /// Adds the initial values to `count` rows of partial sums, giving the accumulators.
  void finish_windows(const void* packed, const int32_t* partial, int64_t count, int64_t* accs) const;

 private:
  int64_t starts_bytes() const;
  /// The number of int16 values in one digit of one chunk of one group.
  int64_t part_size() const;
  const int16_t* packed_weights(const void* packed) const;
  /// The index of a channel's first weight in `packed_weights`.
  int64_t first_slot(int64_t channel) const;

  const kernels::Kernels* kernels_;
  DType element_;
  int64_t depth_;
  int64_t channels_;
  int64_t groups_;
  int digits_;
  int64_t chunks_;
  int64_t k_groups_;  ///< Per chunk. Each holds two weights.
  bool is_depthwise_;
  int64_t partial_stride_;
};

}  // namespace rq::cpu
