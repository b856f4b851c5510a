#pragma once

#include "kernels/kernels.h"

namespace rq::cpu {

/// What plans are made for.
struct Target {
  const kernels::Kernels* kernels = nullptr;
  int threads = 1;
  /// The least work worth another thread. Handing it over and moving the results back costs a few thousand
  /// cycles. Tests lower this, so that small tensors are divided too.
  double cycles_per_thread = 8000;
  /// A batch is cut into parts as long as the largest tensor of a part stays this large. Tests lower it too.
  double part_bytes_per_thread = 64 << 10;
};

}  // namespace rq::cpu
