#include "ops/catalogue.h"

#include "ops/nn/conv.h"
#include "ops/nn/cumulative_sum.h"
#include "ops/nn/fixed_point_l2_normalize.h"
#include "ops/nn/fixed_point_lstm.h"
#include "ops/nn/fixed_point_softmax.h"
#include "ops/nn/grid_sample.h"
#include "ops/nn/matmul.h"
#include "ops/nn/non_max_suppression.h"
#include "ops/nn/pool.h"
#include "ops/nn/quantized_prelu.h"
#include "ops/nn/recurrence.h"
#include "ops/nn/resize.h"
#include "ops/nn/select_boxes.h"

namespace rq::ops {

std::vector<Op> nn_operators() {
  return {AveragePool{},
          Conv{},
          ConvTranspose{},
          CumulativeSum{},
          FixedPointL2Normalize{},
          FixedPointLogSoftmax{},
          FixedPointLstm{},
          FixedPointSoftmax{},
          GridSample{},
          MatMul{},
          MaxPool{},
          NonMaxSuppression{},
          QuantizedPrelu{},
          Recurrence{},
          Resize{},
          SelectBoxes{}};
}

}  // namespace rq::ops
