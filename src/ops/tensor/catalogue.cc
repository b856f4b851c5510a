#include "ops/catalogue.h"

#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/shape_of.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"

namespace rq::ops {

std::vector<Op> tensor_operators() {
  return {Concat{},  Expand{}, Flatten{}, Gather{},  GatherElements{}, GatherNd{},  Pad{},      Reshape{},
          ShapeOf{}, Slice{},  Split{},   Squeeze{}, Tile{},           Transpose{}, Unsqueeze{}};
}

}  // namespace rq::ops
