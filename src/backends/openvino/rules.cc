#include "backends/openvino/rules.h"

#include "formats/onnx/writer/writer.h"
#include "ops/tensor/pad.h"

namespace rq::openvino {
namespace {

/// An operand or a result.
struct JudgedTensor {
  DeviceKind device;
  const Type& type;
  bool is_constant;
};

Verdict element_type(const JudgedTensor& tensor) {
  const Element element = tensor.type.element;
  const auto refused = [&](std::string_view who, std::string remedy) {
    return Refusal{"element-type", format("{} does not compute in {}", who, element), std::move(remedy)};
  };
  if (element == Element::f64) return refused("OpenVINO", "export the model in float32");
  if (tensor.is_constant) return {};
  if (element == Element::u32 || element == Element::u64) return refused("OpenVINO", "use int32 or int64");
  if (bits_of(element) == 4) return refused("OpenVINO", "quantize activations to 8 bits; weights may keep 4");
  if (tensor.device == DeviceKind::gpu && is_integer(element) && bits_of(element) == 16)
    return refused("the GPU", "quantize activations to 8 bits");
  return {};
}

Verdict empty_tensor(const JudgedTensor& tensor) {
  if (tensor.type.element_count() != 0) return {};
  return Refusal{"empty-tensor", format("expected no dimension of 0, found the shape {}", tensor.type.shape),
                 "remove the branch that has no elements"};
}

Verdict most_axes(const JudgedTensor& tensor) {
  if (tensor.device == DeviceKind::cpu || tensor.is_constant) return {};
  const int most = tensor.device == DeviceKind::npu ? 5 : 8;
  if (tensor.type.shape.rank() <= most) return {};
  return Refusal{"rank", format("expected at most {} axes, found {}", most, tensor.type.shape.rank()),
                 "merge neighbouring axes with a Reshape"};
}

// OpenVINO quantizes by comparing with the two ends of the range, which a negative scale would swap.
Verdict positive_scale(const JudgedTensor& tensor) {
  const Quantization& quantization = tensor.type.quantization;
  if (tensor.is_constant || !quantization) return {};
  const float least = *std::min_element(quantization.scales().begin(), quantization.scales().end());
  if (least > 0) return {};
  return Refusal{"positive-scale", format("expected a positive scale for an activation, found {}", least),
                 "quantize again with positive scales"};
}

Verdict judge_tensor(const JudgedTensor& tensor) {
  for (const auto rule : {element_type, empty_tensor, most_axes, positive_scale}) {
    if (Verdict verdict = rule(tensor)) return verdict;
  }
  return {};
}

struct JudgedNode {
  DeviceKind device;
  const Graph& graph;
  const Node& node;
};

// A value that the file dequantizes from an initializer is a constant by now, and is written as one.
Verdict constant_pad_value(const JudgedNode& judged) {
  const ValueId fill = judged.node.operand(1);
  const auto* pad = judged.node.op.as<ops::Pad>();
  if (judged.device != DeviceKind::npu || pad == nullptr || pad->mode != ops::PadMode::constant ||
      fill == ValueId::none || judged.graph[fill].constant)
    return {};
  return Refusal{"constant-pad-value", "the NPU needs a constant value to pad with, and this one is computed",
                 "make the value an initializer"};
}

Verdict pad_mode(const JudgedNode& judged) {
  const auto* pad = judged.node.op.as<ops::Pad>();
  if (pad == nullptr || pad->mode != ops::PadMode::wrap) return {};
  return Refusal{"pad-mode", "OpenVINO has no padding that wraps around", "write it as Slice and Concat"};
}

Verdict onnx_form(const JudgedNode& judged) {
  const std::optional<std::string> lacking = onnx_refusal(judged.graph, judged.node);
  if (!lacking) return {};
  return Refusal{"onnx-form", format("OpenVINO is given ONNX, which lacks {}", *lacking),
                 "leave it on cpu, or export the model without it"};
}

}  // namespace

Verdict judge_node(DeviceKind device, const Graph& graph, const Node& node) {
  for (const std::vector<ValueId>& values : {node.reads(), node.results}) {
    for (const ValueId value : values) {
      const bool is_constant = static_cast<bool>(graph[value].constant);
      if (Verdict verdict = judge_tensor({device, graph.type(value), is_constant})) return verdict;
    }
  }
  for (const auto rule : {constant_pad_value, pad_mode, onnx_form}) {
    if (Verdict verdict = rule({device, graph, node})) return verdict;
  }
  return {};
}

}  // namespace rq::openvino
