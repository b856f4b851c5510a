#include "ops/catalogue.h"

#include "ops/composite.h"
#include "ops/layout/strided_copy.h"

namespace rq::ops {

std::span<const Op> catalogue() {
  static const std::vector<Op> all = [] {
    std::vector<Op> ops = {Composite{}, StridedCopy{}};
    for (const auto& folder : {math_operators(), nn_operators(), quant_operators(), tensor_operators()}) {
      ops.insert(ops.end(), folder.begin(), folder.end());
    }
    return ops;
  }();
  return all;
}

}  // namespace rq::ops
