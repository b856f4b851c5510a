// Requantizes int64 accumulators, for the operators that are built on kernels/integers.h.
#pragma once

#include <vector>

#include "ir/arithmetic.h"
#include "kernels/kernels.h"

namespace rq::cpu {

/// Supports every rounding rule and multiplier. Where the vector loop could overflow, it uses scalar code.
class Int64Epilogue {
 public:
  /// No accumulator's magnitude may exceed `bound`. If `rescale` is empty, the values stay as they are.
  Int64Epilogue(const kernels::Kernels& kernels, ops::Rescale rescale, double bound);

  /// Requantizes in place. The accumulators are dense and channels-last, and start at channel 0.
  void rescale(int64_t* accs, int64_t count) const;
  /// Requantizes and stores the accumulators, and may overwrite them.
  void finish(int64_t* accs, int64_t count, const kernels::IntegerForm& form, void* out) const;

 private:
  bool prepare_fixed_point(double bound);

  const kernels::Kernels* kernels_;
  ops::Rescale rescale_;
  /// The length of each non-empty list below: the channels, repeated until a vector loop is worth starting.
  int64_t period_ = 0;
  std::vector<float> ratios_;
  std::vector<int64_t> multipliers_;
  std::vector<int64_t> first_shifts_;
  std::vector<int64_t> second_shifts_;
};

}  // namespace rq::cpu
