#include "ops/catalogue.h"

#include "ops/tensor/blocks.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/range.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/scatter.h"
#include "ops/tensor/shape_of.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"

namespace rq::ops {

std::vector<Op> tensor_operators() {
  return {Concat{},    DepthToSpace{}, Expand{},   Flatten{},      Gather{},  GatherElements{},
          GatherNd{},  NonZero{},      Pad{},      Range{},        Reshape{}, ScatterElements{},
          ScatterNd{}, ShapeOf{},      Slice{},    SpaceToDepth{}, Split{},   Squeeze{},
          Tile{},      Transpose{},    Unsqueeze{}};
}

}  // namespace rq::ops
