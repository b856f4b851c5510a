#include "backends/openvino/rules.h"

#include "formats/onnx/writer/writer.h"
#include "ops/nn/non_max_suppression.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "ops/quant/quantize.h"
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
  return Refusal{"tensor-size", format("expected no dimension of 0, found the shape {}", tensor.type.shape),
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

// A value that the file dequantizes from an initializer is a constant by now, and is written as one. Any
// other is an error to the NPU's compiler, and OpenVINO's ONNX reader would silently pad with 0.
Verdict constant_pad_value(const Graph& graph, const Node& node) {
  const auto* pad = node.op.as<ops::Pad>();
  const ValueId fill = node.operand(1);
  if (pad == nullptr || pad->mode != ops::PadMode::constant || fill == ValueId::none || graph[fill].constant)
    return {};
  return Refusal{"constant-pad-value", "expected a constant value to pad with, found one that is computed",
                 "make the value an initializer"};
}

// Its kernel for a negative amount can write outside the result.
Verdict pad_form(const Graph& /*graph*/, const Node& node) {
  const auto* pad = node.op.as<ops::Pad>();
  if (pad == nullptr) return {};
  if (std::any_of(pad->pads.begin(), pad->pads.end(), [](int64_t amount) { return amount < 0; }))
    return Refusal{"pad-form", "OpenVINO cannot pad by a negative amount", "crop with a Slice"};
  if (pad->mode == ops::PadMode::wrap)
    return Refusal{"pad-form", "OpenVINO has no padding that wraps around", "write it as Slice and Concat"};
  return {};
}

template <class Pool>
bool drops_last_window(const Graph& graph, const Node& node) {
  const Pool* pool = node.op.as<Pool>();
  if (pool == nullptr || !pool->window.ceil) return false;
  const Extents image = graph.type(node.operands[0]).extents();
  for (int i = 0; i < pool->kernel.size(); ++i) {
    const ops::WindowAxis axis =
        pool->window.along(i, image[ops::first_spatial_axis(pool->layout) + i], pool->kernel[i]);
    if ((axis.output - 1) * axis.stride + axis.reach() < axis.before + axis.input + axis.after) return true;
  }
  return false;
}

Verdict last_window(const Graph& graph, const Node& node) {
  if (!drops_last_window<ops::MaxPool>(graph, node) && !drops_last_window<ops::AveragePool>(graph, node))
    return {};
  return Refusal{"last-window",
                 "with ceil_mode, OpenVINO would keep a last window that starts past the input",
                 "state the padding in place of ceil_mode"};
}

Verdict quantization_blocks(const Graph& graph, const Node& node) {
  const auto* quantize = node.op.as<ops::Quantize>();
  if (quantize == nullptr ||
      (quantize->parameters.block == 0 && !graph.type(node.result()).quantization.is_blocked()))
    return {};
  return Refusal{"quantization-blocks", "OpenVINO cannot quantize an activation in blocks",
                 "use one scale, or one for each channel"};
}

Verdict resize_coordinates(const Graph& /*graph*/, const Node& node) {
  const auto* resize = node.op.as<ops::Resize>();
  if (resize == nullptr || resize->coordinates != ops::Coordinates::half_pixel_symmetric) return {};
  return Refusal{"resize-coordinates", "OpenVINO lacks the mapping half_pixel_symmetric", "use half_pixel"};
}

Verdict box_selection(const Graph& /*graph*/, const Node& node) {
  if (!node.op.is<ops::NonMaxSuppression>()) return {};
  return Refusal{"box-selection", "in OpenVINO the number of boxes that are kept would decide a shape",
                 "leave it on cpu, where it costs little"};
}

Verdict onnx_form(const Graph& graph, const Node& node) {
  const std::optional<std::string> lacking = onnx_refusal(graph, node);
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
  for (const auto rule : {pad_form, constant_pad_value, last_window, quantization_blocks, resize_coordinates,
                          box_selection, onnx_form}) {
    if (Verdict verdict = rule(graph, node)) return verdict;
  }
  return {};
}

}  // namespace rq::openvino
