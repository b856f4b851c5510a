#include "ops/catalogue.h"

namespace rq::ops {

std::vector<Op> math_operators() { return {}; }

}  // namespace rq::ops
