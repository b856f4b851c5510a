// The QDQ optimizer, which leaves out the roundings that no integer kernel needs. It changes results.
#pragma once

#include "ir/graph.h"

namespace rq::openvino {

/// Takes a graph in ONNX's form, and returns whether it changed. A quantization and the dequantizations after
/// it become a clip to the same range:
///
///   - always, at 16 bits or after a softmax;
///   - otherwise, unless a convolution, a matrix product or a sum is directly before or after them.
///
/// Weights stay quantized, and the inputs and outputs keep their types.
bool strip_qdq(Graph& graph);

}  // namespace rq::openvino
