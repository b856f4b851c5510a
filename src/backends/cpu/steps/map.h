#pragma once

#include "backends/cpu/site.h"

namespace rq::cpu {

/// A step that calls `convert(in, out, count)` on ranges of operand 0. Any other operands are constants that
/// `convert` has taken in.
template <class In, class Out, class Convert>
Step map_step(std::string_view kernel, const Site& site, double cycles_per_element, Convert convert) {
  const int64_t count = site.result().element_count();
  const Division elements = site.divide(count, cycles_per_element * static_cast<double>(count), 64);
  auto run = [elements, convert = std::move(convert)](const StepCall& call) {
    call.divide(elements, [&](int64_t begin, int64_t end, uint8_t*) {
      convert(call.in<In>() + begin, call.out<Out>() + begin, end - begin);
    });
  };
  return {.kernel = std::string(kernel), .run = std::move(run), .packed_from = 1};
}

}  // namespace rq::cpu
