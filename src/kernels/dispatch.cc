#include "kernels/dispatch.h"

#include <vector>

#include "base/error.h"

namespace rq::kernels {

// One table for each instruction set in cmake/kernels.cmake.
namespace scalar {
extern const Kernels table;
}
namespace avx2 {
extern const Kernels table;
}

std::span<const Kernels* const> available_kernels() {
  static const std::vector<const Kernels*> available = [] {
    std::vector<const Kernels*> found;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found.push_back(&avx2::table);
#endif
    found.push_back(&scalar::table);
    return found;
  }();
  return available;
}

const Kernels& select_kernels(std::string_view isa) {
  for (const Kernels* kernels : available_kernels()) {
    if (isa.empty() || isa == kernels->isa) return *kernels;
  }
  fail("expected an instruction set that this processor has ({}), found {}",
       join(available_kernels(), ", ", [](const Kernels* kernels) { return kernels->isa; }), quote(isa));
}

}  // namespace rq::kernels
