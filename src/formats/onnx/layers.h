// The float layers that QOperator nodes have at their centre. Each reads the node's attributes.
#pragma once

#include "formats/onnx/node_reader.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/nn/conv.h"
#include "ops/nn/pool.h"

namespace rq::onnx {

ops::Conv conv_of(NodeReader& node);
ops::AveragePool average_pool_of(NodeReader& node, ops::Layout layout);
ops::Reduce global_pool(ops::Reduction function, ops::Layout layout);
ops::Softmax softmax_of(NodeReader& node, int64_t opset);

/// a b + c, where c may be omitted. It becomes the product's bias if it has one value for each column.
ValueId matmul_plus(NodeReader& node, ValueId a, ValueId b, ValueId c, bool transposed_b = false);

}  // namespace rq::onnx
