// What pools and reductions share. Both reduce a rectangle of pixels, called cells, to a single pixel.
#pragma once

#include "backends/cpu/kernel_context.h"

namespace rq::cpu {

/// A sum of more bytes than this could overflow int32.
inline constexpr int64_t most_summed = INT32_MAX / 255;

/// Results are computed this many at a time, so that their accumulators stay in L1.
inline constexpr int64_t most_at_once = 1024;

/// Turns sums of stored values, of 8 or 16 bits, into the results of a mean or a sum.
class SumFinisher {
 public:
  /// Without a rescale, ties go away from `origin`, as in `ops::AveragePool`.
  SumFinisher(const KernelContext& context, ops::Rescale rescale, const ops::Clamp& clamp, int32_t origin);

  static bool takes(const KernelContext& context, int64_t cells);
  static constexpr int64_t scratch_bytes(int64_t results) { return 12 * results; }

  /// Sums the cells and requantizes each channel's sum.
  void operator()(const kernels::Cells& cells, int64_t divisor, uint8_t* scratch, uint8_t* out) const;

 private:
  /// Requantizes `count` sums, each of `cells` bytes. Returns false if no vector loop is exact.
  bool finish_bytes(const int32_t* sums, int64_t cells, int64_t divisor, uint8_t* out, int64_t count) const;
  /// The same for any sums, which are over the values less their zero point. It overwrites them and their
  /// scratch.
  void finish(int64_t* sums, int64_t divisor, uint8_t* out, int64_t count) const;

  const kernels::Kernels* kernels_;
  ops::Rescale rescale_;
  DType element_;
  int64_t zero_point_;
  int64_t origin_;
  kernels::IntegerForm form_;
};

/// Empty unless the element has 8 or 16 bits.
std::optional<kernels::IntegerExtreme> integer_extreme(DType dtype, bool smallest, const ops::Clamp& clamp);

}  // namespace rq::cpu
