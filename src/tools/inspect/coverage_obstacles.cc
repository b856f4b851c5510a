#include "tools/inspect/coverage_obstacles.h"

#include "ops/nn/recurrence.h"
#include "ops/quant/dynamic_quantize.h"
#include "passes/qdq/selection.h"
#include "passes/qdq/unit.h"
#include "tools/inspect/product_nodes.h"

namespace rq {
namespace obstacle {
namespace {

constexpr Obstacle float_model{"the model quantizes none of its activations",
                               "quantize it statically, with calibration data"};
constexpr Obstacle dynamic_model{"dynamic quantization covers only the products with constant weights",
                                 "quantize the model statically, with calibration data"};
constexpr Obstacle float_input{"an input is not quantized",
                               "include this operator, and those before it, when quantizing"};
constexpr Obstacle computed_parameters{"an input's scale or zero point is not a finite constant",
                                       "make them constants, as calibration does"};
constexpr Obstacle float_by_design{"the file dequantizes an input in order to compute in float",
                                   "convert the model with integer operators only"};
constexpr Obstacle float_weights{
    "the weights are float, or their scales do not run along the output channels",
    "quantize the weights per tensor or per output channel"};
constexpr Obstacle float_constant{"a constant operand is float, or has several scales",
                                  "fold it into the layer before, or quantize it per tensor"};
constexpr Obstacle float_result{"the result is not quantized, or is also read as float",
                                "quantize the result, and let every reader take the quantized tensor"};
constexpr Obstacle wide_tensor{"an input or the result has several scales, or more than 16 bits",
                               "quantize activations per tensor, to 8 or 16 bits"};
constexpr Obstacle reversed_order{
    "a scale is not positive, so the integers are not in the order of the values",
    "quantize with positive scales"};
constexpr Obstacle unequal_scales{"it compares tensors whose scales or zero points differ",
                                  "give both inputs the same scale and zero point"};
constexpr Obstacle no_rule{"no integer form stays within one step, for this operator and these scales",
                           "none is needed for accuracy; for speed, rebuild it from other operators"};

}  // namespace
}  // namespace obstacle

namespace {

bool is_float_activation(const Graph& graph, ValueId value) {
  return value != ValueId::none && is_float(graph.type(value).element) && !graph[value].constant;
}

}  // namespace

bool computes(const Node& node) {
  return node.op.kind() != Kind::view && node.op.kind() != Kind::shape_query &&
         !node.op.is<ops::Quantize, ops::Dequantize, ops::DynamicQuantize>();
}

bool uses_floats(const Graph& graph, const Node& node) {
  // Its state is always float, but its work is in the products, which follow the weights.
  if (node.op.is<ops::Recurrence>()) return !graph.type(node.operands[ops::Recurrence::weights]).quantization;
  return is_float(graph.type(node.result()).element) ||
         (node.operand(0) != ValueId::none && is_float(graph.type(node.operand(0)).element));
}

ObstacleFinder::ObstacleFinder(const Graph& graph) : graph_(graph) {
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    is_dynamic_ |= node.op.is<ops::DynamicQuantize>();
    is_quantized_ |= node.op.is<ops::Quantize, ops::Dequantize>() || graph.type(node.result()).quantization;
  }
}

Obstacle ObstacleFinder::of(const Node& node) const {
  if (is_dynamic_) return obstacle::dynamic_model;
  if (!is_quantized_) return obstacle::float_model;
  if (const std::optional<Obstacle> found = in_activations(node)) return *found;
  if (const std::optional<Obstacle> found = in_results(node)) return *found;
  if (const std::optional<Obstacle> found = in_constants(node)) return *found;
  return in_parameters(node);
}

std::optional<Obstacle> ObstacleFinder::in_activations(const Node& node) const {
  bool has_any = false;
  for (const ValueId operand : node.operands) {
    if (!is_float_activation(graph_, operand)) continue;
    const Node* producer = graph_.producer(operand);
    if (producer == nullptr || !producer->op.is<ops::Dequantize>()) return obstacle::float_input;
    if (producer->operands.size() > 1) return obstacle::computed_parameters;
    if (qdq::integers_behind(graph_, operand) == ValueId::none) return obstacle::float_by_design;
    has_any = true;
  }
  return has_any ? std::nullopt : std::optional(obstacle::float_input);
}

std::optional<Obstacle> ObstacleFinder::in_results(const Node& node) const {
  // A product runs in integers whatever becomes of its result.
  if (is_product(node) || !is_float(graph_.type(node.result()).element)) return std::nullopt;
  const Node* reader = graph_.sole_reader(node.result());
  if (reader == nullptr || !reader->op.is<ops::Quantize>()) return obstacle::float_result;
  if (reader->operands.size() > 1) return obstacle::float_result;
  if (!qdq::is_activation(graph_.type(reader->result()))) return obstacle::wide_tensor;
  return std::nullopt;
}

std::optional<Obstacle> ObstacleFinder::in_constants(const Node& node) const {
  if (is_product(node)) {
    const ValueId x = qdq::integers_behind(graph_, node.operands[0]);
    const bool blames_x = x != ValueId::none && !qdq::is_activation(graph_.type(x));
    return blames_x ? obstacle::wide_tensor : obstacle::float_weights;
  }
  for (const ValueId operand : node.reads()) {
    const Value& value = graph_[operand];
    if (value.constant && is_float(value.type.element) && value.type.element_count() > 1) {
      return obstacle::float_constant;
    }
  }
  return std::nullopt;
}

Obstacle ObstacleFinder::in_parameters(const Node& node) const {
  const std::optional<qdq::Selection> selection = qdq::selection_of(node);
  const bool compares = selection && selection->compares;
  for (const ValueId operand : node.operands) {
    const ValueId integers = qdq::integers_behind(graph_, operand);
    if (integers == ValueId::none) continue;
    if (!qdq::is_activation(graph_.type(integers))) return obstacle::wide_tensor;
    if (compares && !qdq::keeps_order(graph_.type(integers))) return obstacle::reversed_order;
  }
  if (!compares) return obstacle::no_rule;
  return is_float(graph_.type(node.result()).element) ? obstacle::reversed_order : obstacle::unequal_scales;
}

}  // namespace rq
