#include "ops/catalogue.h"

#include "ops/math/binary.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/math/top_k.h"
#include "ops/math/unary.h"

namespace rq::ops {

std::vector<Op> math_operators() {
  return {ArgExtreme{}, Binary{}, Cast{}, Clip{}, Reduce{}, Softmax{}, TopK{}, Unary{}, Where{}};
}

}  // namespace rq::ops
