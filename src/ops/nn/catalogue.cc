#include "ops/catalogue.h"

namespace rq::ops {

std::vector<Op> nn_operators() { return {}; }

}  // namespace rq::ops
