#pragma once

#include <vector>

#include "kernels/kernels.h"

namespace rq::test {

struct TestedKernels {
  const kernels::Kernels* kernels;
  std::vector<int> thread_counts;
};

/// Every instruction set that this processor has, and an emulation of each VNNI set that it lacks. With
/// REQUANT_UNDER_QEMU set, when the processor is itself a slow emulation, only the former and on one thread.
const std::vector<TestedKernels>& tested_kernels();

}  // namespace rq::test
