#include "ops/catalogue.h"

namespace rq::ops {

std::vector<Op> quant_operators() { return {}; }

}  // namespace rq::ops
