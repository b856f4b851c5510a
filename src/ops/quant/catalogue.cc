#include "ops/catalogue.h"

#include "ops/quant/dynamic_quantize.h"
#include "ops/quant/quantize.h"

namespace rq::ops {

std::vector<Op> quant_operators() {
  return {Dequantize{}, DynamicQuantize{}, Quantize{}, Reinterpret{}, Requantize{}};
}

}  // namespace rq::ops
