// The QDQ optimizer, which leaves out the roundings that no integer kernel needs. It changes results.
#pragma once

#include <string>
#include <string_view>

namespace rq::openvino {

/// From one ONNX model to another, because the pairs exist only in that form. A QuantizeLinear and the
/// DequantizeLinear nodes after it become a Clip to the same range:
///
///   - always, at 16 bits or after a Softmax;
///   - otherwise, unless a convolution, a matrix product or a sum is directly before or after them.
///
/// Weights stay quantized, and the inputs and outputs keep their types.
std::string strip_qdq(std::string_view onnx);

}  // namespace rq::openvino
