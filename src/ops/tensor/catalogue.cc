#include "ops/catalogue.h"

namespace rq::ops {

std::vector<Op> tensor_operators() { return {}; }

}  // namespace rq::ops
