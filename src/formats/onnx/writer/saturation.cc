#include "formats/onnx/writer/saturation.h"

#include <map>

#include "ir/sign.h"

namespace rq::onnx::writer {
namespace {

bool is_int8_constant(const DraftTensor& tensor) {
  return tensor.constant && tensor.constant.type().dtype == DType::i8;
}

bool can_saturate(const DraftNode& product, const ConstView& weights) {
  // A depthwise convolution has a kernel of its own, which widens first.
  const bool is_depthwise = std::ranges::any_of(product.attributes, [&](const DraftAttribute& each) {
    return each.name == "group" && each.integers[0] > 1 && each.integers[0] == weights.extents()[0] &&
           weights.extents()[1] == 1;
  });
  // 2 * 255 * 64 is below 2^15.
  return !is_depthwise &&
         std::ranges::any_of(weights.as<int8_t>(), [](int8_t weight) { return std::abs(weight) > 64; });
}

Constant as_uint8(const Constant& constant) {
  return with_sign(constant.tensor(), DType::u8).retyped({DType::u8, constant.type().shape});
}

}  // namespace

void avoid_saturation(ModelDraft& draft) {
  std::map<TensorRef, DraftNode*> dequantizers;
  std::map<TensorRef, TensorRef> twins;
  // The int8 tensor is pruned, unless another node reads it.
  const auto shift = [&](TensorRef& wire) {
    const auto [twin, is_new] = twins.try_emplace(wire);
    if (is_new) twin->second = draft.add_tensor(draft[wire].name, as_uint8(draft[wire].constant));
    wire = twin->second;
  };
  const auto dequantizer_of_bytes = [&](TensorRef real) -> DraftNode* {
    const auto found = dequantizers.find(real);
    return found == dequantizers.end() ? nullptr : found->second;
  };
  for (DraftNode& node : draft.nodes) {
    if (node.op == "DequantizeLinear" && node.inputs.size() == 3 && node.inputs[2] != TensorRef::none) {
      const Constant& zero_point = draft[node.inputs[2]].constant;
      if (zero_point && is_8_bit(zero_point.type().dtype)) dequantizers[node.outputs[0]] = &node;
    }
    if (node.op != "Conv" && node.op != "Gemm" && node.op != "MatMul") continue;
    DraftNode* weights = dequantizer_of_bytes(node.inputs[1]);
    if (dequantizer_of_bytes(node.inputs[0]) == nullptr || weights == nullptr ||
        !is_int8_constant(draft[weights->inputs[0]]) ||
        !can_saturate(node, draft[weights->inputs[0]].constant.view())) {
      continue;
    }
    shift(weights->inputs[0]);
    shift(weights->inputs[2]);
  }
  if (twins.empty()) return;
  draft.departures.push_back({departure::runtime,
                              "Weights are uint8, 128 higher, since ONNX Runtime saturates on int8 without "
                              "VNNI. --signed-weights keeps int8."});
}

}  // namespace rq::onnx::writer
