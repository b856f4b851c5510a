#include "backends/openvino/rules.h"

#include <algorithm>

#include "formats/onnx/writer/writer.h"
#include "ir/type_inference.h"
#include "ops/math/bitwise.h"
#include "ops/math/cumulative.h"
#include "ops/math/dft.h"
#include "ops/math/elementary.h"
#include "ops/math/matrices.h"
#include "ops/math/random.h"
#include "ops/math/top_k.h"
#include "ops/nn/arg_max_pool.h"
#include "ops/nn/filtered_resize.h"
#include "ops/nn/gemm.h"
#include "ops/nn/grid_sample.h"
#include "ops/nn/linear_attention.h"
#include "ops/nn/non_max_suppression.h"
#include "ops/nn/pool.h"
#include "ops/nn/recurrence.h"
#include "ops/nn/resize.h"
#include "ops/nn/roi_pool.h"
#include "ops/quant/dynamic_quantize.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/decode_blocks.h"
#include "ops/tensor/pack.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/scatter.h"
#include "ops/tensor/unique.h"

namespace rq::openvino {
namespace {

/// An operand or a result.
struct JudgedTensor {
  DeviceKind device;
  const Type& type;
  bool is_constant;
};

Verdict element_type(const JudgedTensor& tensor) {
  const DType dtype = tensor.type.dtype;
  const auto refused = [&](std::string_view who, std::string remedy) {
    return Diagnostic{"element-type", rq::format("{} does not compute in {}", who, dtype), std::move(remedy)};
  };
  if (dtype == DType::f64 || dtype == DType::bf16) return refused("OpenVINO", "export the model in float32");
  if (tensor.is_constant) return {};
  if (dtype == DType::u32 || dtype == DType::u64) return refused("OpenVINO", "use int32 or int64");
  if (bits_of(dtype) == 4) return refused("OpenVINO", "quantize activations to 8 bits; weights may keep 4");
  if (tensor.device == DeviceKind::gpu && is_integer(dtype) && bits_of(dtype) == 16)
    return refused("the GPU", "quantize activations to 8 bits");
  return {};
}

Verdict empty_tensor(const JudgedTensor& tensor) {
  if (tensor.type.element_count() != 0) return {};
  return Diagnostic{"tensor-size",
                    rq::format("expected no dimension of 0, found the shape {}", tensor.type.shape),
                    "remove the branch that has no elements"};
}

Verdict most_axes(const JudgedTensor& tensor) {
  if (tensor.device == DeviceKind::cpu || tensor.is_constant) return {};
  const int most = tensor.device == DeviceKind::npu ? 5 : 8;
  if (tensor.type.shape.rank() <= most) return {};
  return Diagnostic{"rank", rq::format("expected at most {} axes, found {}", most, tensor.type.shape.rank()),
                    "merge neighbouring axes with a Reshape"};
}

// OpenVINO quantizes by comparing with the two ends of the range, which a negative scale would swap.
Verdict positive_scale(const JudgedTensor& tensor) {
  const Quantization& quantization = tensor.type.quantization;
  if (tensor.is_constant || !quantization) return {};
  const float least = *std::ranges::min_element(quantization.scales());
  if (least > 0) return {};
  return Diagnostic{"positive-scale",
                    rq::format("expected a positive scale for an activation, found {}", least),
                    "quantize again with positive scales"};
}

Verdict judge_tensor(const JudgedTensor& tensor) {
  for (const auto rule : {element_type, empty_tensor, most_axes, positive_scale}) {
    if (Verdict verdict = rule(tensor)) return verdict;
  }
  return {};
}

// A pad value dequantized from an initializer has been folded to a constant by now. A computed one is an
// error to the NPU's compiler, and OpenVINO's ONNX reader would silently pad with 0.
Verdict constant_pad_value(const Graph& graph, const Node& node) {
  const auto* pad = node.op.as<ops::Pad>();
  const ValueId fill = node.operand(1);
  if (pad == nullptr || pad->mode != ops::PadMode::constant || fill == ValueId::none || graph[fill].constant)
    return {};
  return Diagnostic{"constant-pad-value", "expected a constant value to pad with, found one that is computed",
                    "make the value an initializer"};
}

// OpenVINO's kernel for negative padding can write outside the result.
Verdict pad_form(const Graph& /*graph*/, const Node& node) {
  const auto* pad = node.op.as<ops::Pad>();
  if (pad == nullptr) return {};
  if (std::ranges::any_of(pad->pads, [](int64_t amount) { return amount < 0; }))
    return Diagnostic{"pad-form", "OpenVINO cannot pad by a negative amount", "crop with a Slice"};
  if (pad->mode == ops::PadMode::wrap)
    return Diagnostic{"pad-form", "OpenVINO has no padding that wraps around",
                      "write it as Slice and Concat"};
  return {};
}

/// Whether the node is such a pool with `ceil_mode`, and `holds` for one of its axes.
template <class Pool>
bool has_ceiled_axis(const Graph& graph, const Node& node, bool (*holds)(const ops::WindowAxis&)) {
  const Pool* pool = node.op.as<Pool>();
  if (pool == nullptr || !pool->window.ceil) return false;
  const Extents image = graph.type(node.operands[0]).extents();
  for (int i = 0; i < pool->kernel.size(); ++i) {
    if (holds(pool->window.along(i, image[ops::first_spatial_axis(pool->layout) + i], pool->kernel[i])))
      return true;
  }
  return false;
}

/// How far the last window reaches past the padded input.
int64_t overhang_of(const ops::WindowAxis& axis) {
  return (axis.output - 1) * axis.stride + axis.reach() - (axis.before + axis.input + axis.after);
}

Verdict last_window(const Graph& graph, const Node& node) {
  const auto drops_one = [](const ops::WindowAxis& axis) { return overhang_of(axis) < 0; };
  if (!has_ceiled_axis<ops::MaxPool>(graph, node, drops_one) &&
      !has_ceiled_axis<ops::AveragePool>(graph, node, drops_one))
    return {};
  return Diagnostic{"last-window",
                    "with ceil_mode, OpenVINO would keep a last window that starts past the input",
                    "state the padding in place of ceil_mode"};
}

Verdict pool_divisor(const Graph& graph, const Node& node) {
  const auto overhangs = [](const ops::WindowAxis& axis) { return overhang_of(axis) > 0; };
  if (!has_ceiled_axis<ops::AveragePool>(graph, node, overhangs) ||
      !node.op.as<ops::AveragePool>()->counts_padding)
    return {};
  return Diagnostic{"pool-divisor",
                    "OpenVINO would also count the cells of a last window that lie past the padding",
                    "state the padding in place of ceil_mode"};
}

Verdict peepholes(const Graph& /*graph*/, const Node& node) {
  if (!node.op.is<ops::Recurrence>() || node.operand(ops::Recurrence::peepholes) == ValueId::none) return {};
  return Diagnostic{"peepholes", "OpenVINO would ignore the LSTM's peepholes", "leave it on cpu"};
}

bool is_wide_integer(const Type& type) {
  return is_integer(type.dtype) && bits_of(type.dtype) > 16 && !type.quantization;
}

// OpenVINO holds 64-bit integers in 32 bits, computes on those as floats, and gives 0 for an index that is
// out of range. So the only safe uses are data movement of int32, and its conversion to float.
Verdict wide_integers(const Graph& graph, const Node& node) {
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const ValueId operand = node.operands[i];
    if (operand == ValueId::none || graph[operand].constant || !is_wide_integer(graph.type(operand)))
      continue;
    const bool is_moved = node.op.kind() == Kind::view || node.op.kind() == Kind::movement;
    const bool is_converted =
        node.op.kind() == Kind::elementwise && is_float(graph.type(node.result()).dtype);
    if (i == 0 && graph.type(operand).dtype == DType::i32 && (is_moved || is_converted)) continue;
    return Diagnostic{
        "wide-integers",
        rq::format("OpenVINO would round large values of {}, and pass over an index that is out of range",
                   graph.type(operand).dtype),
        "leave it on cpu, where it costs little"};
  }
  return {};
}

Verdict top_k_ties(const Graph& /*graph*/, const Node& node) {
  if (!node.op.is<ops::TopK>()) return {};
  return Diagnostic{"top-k-ties", "OpenVINO would not put the earlier of two equal values first",
                    "leave it on cpu"};
}

// ONNX Runtime's provider for OpenVINO gives these to the CPU device alone.
Verdict dynamic_quantization(const Graph& graph, const Node& node) {
  const bool multiplies_plain_integers =
      macs_of(graph, node) > 0 && is_wide_integer(graph.type(node.result()));
  if (!node.op.is<ops::DynamicQuantize>() && !multiplies_plain_integers) return {};
  return Diagnostic{"dynamic-quantization",
                    "only the CPU device takes DynamicQuantizeLinear and products of plain integers",
                    "quantize the model statically"};
}

Verdict quantization_blocks(const Graph& graph, const Node& node) {
  const auto* quantize = node.op.as<ops::Quantize>();
  if (quantize == nullptr ||
      (quantize->parameters.block == 0 && !graph.type(node.result()).quantization.is_blocked()))
    return {};
  return Diagnostic{"quantization-blocks", "OpenVINO cannot quantize an activation in blocks",
                    "use one scale, or one for each channel"};
}

Verdict computed_weight_scales(const Graph& graph, const Node& node) {
  if (node.op.kind() != Kind::gemm) return {};
  const Value& weights = graph[node.operands[ops::gemm::weights]];
  if (weights.constant || weights.type.quantization.size() <= 1) return {};
  return Diagnostic{"computed-weight-scales",
                    "OpenVINO cannot widen computed weights with several scales, and may saturate on them",
                    "give them one scale"};
}

Verdict resize_coordinates(const Graph& /*graph*/, const Node& node) {
  const auto* resize = node.op.as<ops::Resize>();
  if (resize == nullptr || resize->coordinates != ops::Coordinates::half_pixel_symmetric) return {};
  return Diagnostic{"resize-coordinates", "OpenVINO lacks the mapping half_pixel_symmetric",
                    "use half_pixel"};
}

Verdict box_selection(const Graph& /*graph*/, const Node& node) {
  if (!node.op.is<ops::NonMaxSuppression>()) return {};
  return Diagnostic{"box-selection", "in OpenVINO the number of boxes that are kept would decide a shape",
                    "leave it on cpu, where it costs little"};
}

bool is_rare_form(const Op& op) {
  using namespace ops;
  if (const auto* layer = op.as<Recurrence>())
    return layer->cell == Cell::relu || !layer->gate_functions.is_usual();
  if (const auto* sample = op.as<GridSample>()) return sample->cubic;
  if (const auto* scatter = op.as<ScatterElements>()) return scatter->combination == Combination::mean;
  if (const auto* scatter = op.as<ScatterNd>()) return scatter->combination == Combination::mean;
  return op
      .is<ArgMaxPool, BitCast, Bitwise, Cumulative, DecodeBlocks, Determinant, Dft, Elementary,
          FilteredResize, LinearAttention, MaxRoiPool, Pack, Random, RoiAlign, Unique, Unpack, WideMatMul>();
}

Verdict rare_form(const Graph& /*graph*/, const Node& node) {
  if (!is_rare_form(node.op)) return {};
  return Diagnostic{"rare-operator", "OpenVINO lacks this operator, or is not known to give the same result",
                    "leave it on cpu"};
}

Verdict onnx_form(const Graph& graph, const Node& node) {
  const std::optional<std::string> lacking = onnx_refusal(graph, node);
  if (!lacking) return {};
  return Diagnostic{"onnx-form", rq::format("OpenVINO is given ONNX, which lacks {}", *lacking),
                    "leave it on cpu, or export the model without it"};
}

}  // namespace

Verdict judge_node(DeviceKind device, const DisabledWorkarounds& disabled, const Graph& graph,
                   const Node& node) {
  for (const std::vector<ValueId>& values : {node.reads(), node.results}) {
    for (const ValueId value : values) {
      const bool is_constant = static_cast<bool>(graph[value].constant);
      if (Verdict verdict = judge_tensor({device, graph.type(value), is_constant})) return verdict;
    }
  }
  if (device != DeviceKind::cpu) {
    if (Verdict verdict = dynamic_quantization(graph, node)) return verdict;
  }
  constexpr std::pair<Workaround, Verdict (*)(const Graph&, const Node&)> against_faults[] = {
      {Workaround::constant_pad_value, constant_pad_value},
      {Workaround::last_window, last_window},
      {Workaround::pool_divisor, pool_divisor},
      {Workaround::peepholes, peepholes},
      {Workaround::wide_integers, wide_integers},
      {Workaround::top_k_ties, top_k_ties},
  };
  if (Verdict verdict = pad_form(graph, node)) return verdict;
  for (const auto& [workaround, rule] : against_faults) {
    if (Verdict verdict = disabled.contains(workaround) ? Verdict() : rule(graph, node)) return verdict;
  }
  for (const auto rule : {quantization_blocks, computed_weight_scales, resize_coordinates, box_selection,
                          rare_form, onnx_form}) {
    if (Verdict verdict = rule(graph, node)) return verdict;
  }
  return {};
}

}  // namespace rq::openvino
