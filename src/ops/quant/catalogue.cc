#include "ops/catalogue.h"

#include "ops/quant/binary.h"
#include "ops/quant/dynamic_quantize.h"
#include "ops/quant/lookup.h"
#include "ops/quant/quantize.h"
#include "ops/quant/quotient.h"
#include "ops/quant/table_softmax.h"

namespace rq::ops {

std::vector<Op> quant_operators() {
  return {Dequantize{},   DynamicQuantize{}, Lookup{},      Quantize{},   QuantizedAdd{},
          QuantizedDiv{}, QuantizedMul{},    Reinterpret{}, Requantize{}, TableSoftmax{}};
}

}  // namespace rq::ops
