#include "cpu/tested_kernels.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "kernels/dispatch.h"

namespace rq::kernels {
namespace emulated_avx_vnni {
extern const Kernels table;
}
namespace emulated_avx512_vnni {
extern const Kernels table;
}
}  // namespace rq::kernels

namespace rq::test {
namespace {

std::vector<const kernels::Kernels*> emulations() {
#ifdef REQUANT_WITH_EMULATION
  return {&kernels::emulated_avx_vnni::table, &kernels::emulated_avx512_vnni::table};
#else
  return {};
#endif
}

std::vector<TestedKernels> choose_kernels() {
  const bool under_qemu = std::getenv("REQUANT_UNDER_QEMU") != nullptr;
  std::vector<TestedKernels> chosen;
  for (const kernels::Kernels* native : kernels::available_kernels())
    chosen.push_back({native, under_qemu ? std::vector{1} : std::vector{1, 2, 5}});
  if (under_qemu) return chosen;
  for (const kernels::Kernels* emulated : emulations()) {
    const auto is_its_original = [&](const kernels::Kernels* native) {
      return std::string_view(emulated->isa).ends_with(native->isa);
    };
    if (std::ranges::none_of(kernels::available_kernels(), is_its_original))
      chosen.push_back({emulated, {1, 5}});
  }
  return chosen;
}

}  // namespace

const std::vector<TestedKernels>& tested_kernels() {
  static const std::vector<TestedKernels> all = [] {
    std::vector<TestedKernels> chosen = choose_kernels();
    for (const TestedKernels& tested : chosen)
      std::printf("Testing the kernels for %s\n", tested.kernels->isa);
    return chosen;
  }();
  return all;
}

}  // namespace rq::test
