#include "backends/openvino/workarounds.h"

#include "backends/openvino/onnx_form.h"
#include "ir/builder.h"
#include "ops/math/binary.h"
#include "ops/math/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/nn/products.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/slice.h"

namespace rq::openvino {
namespace {

using ops::BinaryFunction;

ValueId with_number(Builder& builder, BinaryFunction function, ValueId x, float number) {
  return builder.add(ops::Binary{function}, {x, builder.constant(Tensor::scalar(number))});
}

ValueId plus(Builder& builder, ValueId x, int32_t number) {
  return number == 0 ? x : with_number(builder, BinaryFunction::add, x, static_cast<float>(number));
}

/// OpenVINO cannot read an integer product that omits the first zero point and has the second.
bool state_zero_point(Graph& graph, NodeId id) {
  using ops::products::weights_zero_point, ops::products::x_zero_point;
  const Node& node = graph[id];
  if (!node.op.is<ops::Conv, ops::MatMul>() || node.operand(x_zero_point) != ValueId::none ||
      node.operand(weights_zero_point) == ValueId::none)
    return false;
  const Tensor zero =
      Tensor::make({graph.type(node.operands[0]).element, Shape::scalar()}, [](const View&) {});
  graph.set_operand(id, x_zero_point, graph.add_constant(zero));
  return true;
}

/// Puts a node that changes no value before the first operand. OpenVINO moves nothing past it.
void add_barrier(Graph& graph, NodeId id) {
  Builder builder(graph, graph[id].origins);
  const float lowest = -std::numeric_limits<float>::infinity();
  graph.set_operand(id, 0, with_number(builder, BinaryFunction::max, graph[id].operands[0], lowest));
}

/// The spatial axes of a convolution that gives a single column. Empty for any other node.
std::vector<ops::WindowAxis> axes_of_one_column(const Graph& graph, const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  if (conv == nullptr) return {};
  const Type& x = graph.type(node.operands[0]);
  const Type& weights = graph.type(node.operands[1]);
  if (!x.is_static() || !weights.is_static()) return {};
  std::vector<ops::WindowAxis> axes;
  for (int axis = 2; axis < x.shape.rank(); ++axis)
    axes.push_back(conv->window.along(axis - 2, x.extents()[axis], weights.extents()[axis]));
  if (axes.back().output != 1) axes.clear();
  return axes;
}

/// With AVX-512, a single column from few channels comes out wrong if it has a stride, in floats too. It
/// needs none once the input ends where the window does.
bool drop_stride_of_one_column(Graph& graph, NodeId id) {
  const Node& node = graph[id];
  std::vector<ops::WindowAxis> axes = axes_of_one_column(graph, node);
  if (axes.empty()) return false;
  ops::WindowAxis& row = axes.back();
  const int64_t read = row.reach() - row.before;
  if (row.stride == 1 || read <= 0) return false;
  Builder builder(graph, node.origins);
  std::vector<ValueId> operands = node.operands;
  if (read < row.input)
    operands[0] = builder.add(ops::Slice{.starts = {0}, .ends = {read}, .axes = {-1}}, {operands[0]});
  row.stride = 1;
  row.after = std::max<int64_t>(read - row.input, 0);
  ops::Conv conv = *node.op.as<ops::Conv>();
  conv.window = {};
  for (const ops::WindowAxis& axis : axes) {
    conv.window.strides.push_back(axis.stride);
    conv.window.dilations.push_back(axis.dilation);
    conv.window.before.push_back(axis.before);
    conv.window.after.push_back(axis.after);
  }
  graph.replace(node.result(), builder.add(conv, std::move(operands)));
  return true;
}

/// OpenVINO moves a dequantization past the nodes that read it, which then work on the integers.
bool is_wrong_on_integers(const Graph& graph, const Node& node) {
  // It casts the real value to an integer.
  if (const auto* pad = node.op.as<ops::Pad>()) {
    const Tensor* fill = graph.constant(node.operand(1));
    return pad->mode == ops::PadMode::constant && fill != nullptr && fill->view().number(0) != 0;
  }
  // It counts the padding as 0, not as the zero point.
  if (const auto* pool = node.op.as<ops::AveragePool>()) {
    const auto pads = [](const Extents& amounts) { return amounts != Extents::filled(amounts.size(), 0); };
    return pool->counts_padding && (pads(pool->window.before) || pads(pool->window.after));
  }
  // With AVX-512, it mishandles the zero point in a single column whose window holds only padding.
  if (const std::vector<ops::WindowAxis> axes = axes_of_one_column(graph, node); !axes.empty())
    return axes.back().taps_inside(0).count() <= 0;
  // It rounds the bounds to the input's steps.
  const auto* clip = node.op.as<ops::Clip>();
  return clip != nullptr && clip->clamp != ops::Clamp{.min = 0} &&
         graph.producer(node.operands[0])->op.is<ops::Dequantize>();
}

bool hold_back_dequantization(Graph& graph, NodeId id) {
  const ValueId x = graph[id].operand(0);
  if (graph.producer(x) == nullptr || graph.type(x).element != Element::f32 ||
      !is_wrong_on_integers(graph, graph[id]))
    return false;
  add_barrier(graph, id);
  return true;
}

/// The integers that the operands of a Concat are dequantized from. Empty unless `quantize` gives them back.
std::vector<ValueId> joined_integers(const Graph& graph, const Node& concat, const Node& quantize) {
  const Quantization pair = single_pair_of(graph, quantize);
  std::vector<ValueId> integers;
  for (const ValueId operand : concat.operands) {
    const Node* source = graph.producer(operand);
    if (!pair || source == nullptr || !source->op.is<ops::Dequantize>() ||
        single_pair_of(graph, *source) != pair ||
        graph.type(source->operands[0]).element != graph.type(quantize.result()).element)
      return {};
    integers.push_back(source->operands[0]);
  }
  return integers;
}

/// OpenVINO tries to move a quantization before a Concat, also through a Relu, and can crash in the attempt.
bool keep_quantization_from_concat(Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (!node.op.is<ops::Quantize>()) return false;
  const Node* before = graph.producer(node.operands[0]);
  const bool is_clipped = before != nullptr && before->op.is<ops::Clip>();
  const Node* concat = is_clipped ? graph.producer(before->operands[0]) : before;
  if (concat == nullptr || !concat->op.is<ops::Concat>()) return false;
  std::vector<ValueId> integers = joined_integers(graph, *concat, node);
  if (is_clipped || integers.empty()) {
    add_barrier(graph, id);
  } else {
    graph.replace(node.result(), Builder(graph, concat->origins).add(concat->op, std::move(integers)));
  }
  return true;
}

bool is_16_bit(const Type& type) { return is_integer(type.element) && bits_of(type.element) == 16; }

/// Replaces a dequantization by arithmetic on `stored`, which has its integers as floats.
void dequantize_floats(Builder& builder, const Node& dequantize, const Quantization& pair, ValueId stored) {
  const ValueId steps = plus(builder, stored, -pair.zero_point());
  builder.graph().replace(dequantize.result(),
                          with_number(builder, BinaryFunction::mul, steps, pair.scale()));
}

/// With QuantizeLinear to 16 bits, a network can give nothing but NaN. Plain arithmetic does the same job.
bool spell_out_wide_quantization(Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (!node.op.is<ops::Quantize>() || !is_16_bit(graph.type(node.result()))) return false;
  const Quantization pair = single_pair_of(graph, node);
  if (!pair) return false;
  const Element element = graph.type(node.result()).element;
  const ops::Clamp range{static_cast<double>(range_of(element).min),
                         static_cast<double>(range_of(element).max)};
  Builder builder(graph, node.origins);
  const ValueId steps = with_number(builder, BinaryFunction::div, node.operands[0], pair.scale());
  const ValueId rounded = builder.add(ops::Unary{ops::UnaryFunction::round}, {steps});
  const ValueId stored = builder.add(ops::Clip{range}, {plus(builder, rounded, pair.zero_point())});
  const ValueId integers = builder.add(ops::Cast{element}, {stored});
  graph.replace(node.result(), integers);
  for (const NodeId reader : std::vector(graph[integers].readers.begin(), graph[integers].readers.end())) {
    if (!graph.is_live(reader) || !graph[reader].op.is<ops::Dequantize>()) continue;
    if (const Quantization its = single_pair_of(graph, graph[reader]))
      dequantize_floats(builder, graph[reader], its, stored);
  }
  return true;
}

/// OpenVINO would feed the integers to a kernel that has no 16-bit types. The Floor, which changes no value,
/// keeps it from seeing a dequantization here.
bool spell_out_wide_dequantization(Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (!node.op.is<ops::Dequantize>()) return false;
  const Value& integers = graph[node.operands[0]];
  const Quantization pair = single_pair_of(graph, node);
  if (!is_16_bit(integers.type) || integers.constant || !pair) return false;
  Builder builder(graph, node.origins);
  const ValueId stored = builder.add(ops::Unary{ops::UnaryFunction::floor},
                                     {builder.add(ops::Cast{Element::f32}, {node.operands[0]})});
  dequantize_floats(builder, node, pair, stored);
  return true;
}

}  // namespace

bool work_around_faults(DeviceKind device, Graph& graph) {
  // All but the first concern the kernels or the low-precision passes, in whose place the NPU has its
  // compiler.
  constexpr std::array workarounds = {state_zero_point,
                                      drop_stride_of_one_column,
                                      hold_back_dequantization,
                                      spell_out_wide_quantization,
                                      spell_out_wide_dequantization,
                                      keep_quantization_from_concat};
  bool has_changed = false;
  for (const auto workaround :
       std::span(workarounds).first(device == DeviceKind::npu ? 1 : workarounds.size())) {
    for (const NodeId id : graph.nodes()) has_changed |= graph.is_live(id) && workaround(graph, id);
  }
  graph.tidy();
  return has_changed;
}

}  // namespace rq::openvino
