#include "tools/quantize/placement.h"

#include "ops/math/binary.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/math/unary.h"
#include "ops/nn/matmul.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"
#include "passes/qdq/selection.h"
#include "tools/quantize/graph_copy.h"

namespace rq::quantizing {
namespace {

/// Who needs a value as integers, in rising order of their claim.
enum class WantedBy : uint8_t { nobody, output, layer };

WantedBy claim_on(const Node& node, const std::vector<WantedBy>& wanted) {
  WantedBy claim = WantedBy::nobody;
  for (const ValueId result : node.results) claim = std::max(claim, wanted[index_of(result)]);
  return claim;
}

/// Exporters write -10000, -1e9, the lowest float or -infinity, alone or among zeros.
bool is_mask_constant(const Tensor* constant) {
  return constant != nullptr &&
         std::ranges::any_of(constant->view().as<float>(), [](float each) { return !(each > -1e4F); });
}

bool ends_mask(const Node& node) {
  const auto* unary = node.op.as<ops::Unary>();
  return node.op.is<ops::Softmax>() || node.op.kind() == Kind::fused || node.op.kind() == Kind::shape_query ||
         (unary != nullptr && unary->function == ops::UnaryFunction::exp);
}

}  // namespace

std::vector<size_t> value_operands(const Graph& graph, const Node& node, const Layers& layers) {
  const auto layer = layers.find(graph[node.result()].producer);
  if (layer != layers.end() && layer->second.weights == ValueId::none) return {0, 1};
  std::vector<size_t> places;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (node.operands[i] != ValueId::none && node.op.role(i) == Role::data &&
        graph.type(node.operands[i]).dtype == DType::f32)
      places.push_back(i);
  }
  return places;
}

bool keeps_scale(const Node& node) {
  const std::optional<qdq::Selection> selection = qdq::selection_of(node);
  return selection && selection->first == 0 && selection->last == 1;
}

Precisions all_at(const Layers& layers, Precision precision) {
  Precisions precisions;
  for (const auto& [id, layer] : layers) precisions[id] = precision;
  return precisions;
}

Placer::Placer(const Graph& graph, const Layers& layers, const Scheme& scheme,
               const std::set<ValueId>& masked_inputs)
    : graph_(graph), layers_(layers), scheme_(scheme), functions_(graph), is_masked_(graph.value_count()) {
  for (const ValueId input : masked_inputs) is_masked_[index_of(input)] = true;
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if (ends_mask(node) || layers.contains(id)) continue;
    const bool is_masked = std::ranges::any_of(node.reads(), [&](ValueId read) {
      return is_masked_[index_of(read)] || is_mask_constant(float_constant(graph, read));
    });
    for (const ValueId result : node.results) is_masked_[index_of(result)] = is_masked;
  }
}

bool Placer::has_integer_kernel(const Node& node) const {
  using enum ops::BinaryFunction;
  if (graph_.type(node.result()).dtype != DType::f32 || is_masked_[index_of(node.result())]) return false;
  if (functions_.contains(node) || qdq::selection_of(node) || node.op.is<ops::AveragePool>()) return true;
  if (const auto* binary = node.op.as<ops::Binary>()) {
    // One scale serves a constant for each channel badly, and these nodes also undo an equalization.
    const bool has_constant = graph_[node.operands[0]].constant || graph_[node.operands[1]].constant;
    const bool is_arithmetic = binary->function == add || binary->function == sub || binary->function == mul;
    return binary->function == prelu || (is_arithmetic && (scheme_.is_whole || !has_constant));
  }
  if (const auto* reduce = node.op.as<ops::Reduce>()) return reduce->function != ops::Reduction::product;
  if (const auto* resize = node.op.as<ops::Resize>()) return resize->mode == ops::ResizeMode::linear;
  const auto* softmax = node.op.as<ops::Softmax>();
  return softmax != nullptr && !softmax->logarithm && scheme_.is_whole;
}

/// In ONNX, runtimes have a matrix product of integers whose result is float.
bool Placer::has_rounded_result(NodeId layer) const {
  if (graph_[layer].op.kind() != Kind::gemm) return scheme_.is_whole;
  return scheme_.for_tflite || scheme_.is_whole || !graph_[layer].op.is<ops::MatMul>();
}

int Placer::bits_from_operands(const Node& node, const std::vector<int>& available) const {
  int bits = 0;
  for (const size_t place : value_operands(graph_, node, layers_)) {
    const ValueId operand = node.operands[place];
    if (graph_[operand].constant) continue;
    if (available[index_of(operand)] == 0) return 0;
    bits = std::max(bits, available[index_of(operand)]);
  }
  return bits;
}

/// For each value, the width in which integer kernels can compute it, or 0.
std::vector<int> Placer::available_bits(const Precisions& precisions) const {
  std::vector<int> available(graph_.value_count());
  for (const Port& input : graph_.inputs()) {
    if (scheme_.is_whole && graph_.type(input.value).dtype == DType::f32 &&
        !is_masked_[index_of(input.value)])
      available[index_of(input.value)] = scheme_.base_activation_bits;
  }
  for (const NodeId id : graph_.nodes()) {
    const Node& node = graph_[id];
    int bits = 0;
    if (const auto layer = precisions.find(id); layer != precisions.end()) {
      bits = has_rounded_result(id) ? scheme_.activation_bits(layer->second) : 0;
    } else if (!layers_.contains(id) && has_integer_kernel(node)) {
      bits = bits_from_operands(node, available);
    }
    for (const ValueId result : node.results) available[index_of(result)] = bits;
  }
  return available;
}

void Placer::make_integer(NodeId id, int bits, Placement& placement) const {
  const Node& node = graph_[id];
  placement.is_integer[index_of(id)] = true;
  if (functions_.contains(node)) {
    if (functions_.is_read_outside(node.result())) placement.stored_bits[index_of(node.result())] = bits;
    return;
  }
  if (keeps_scale(node) && !layers_.contains(id)) return;
  placement.operand_bits[index_of(id)] = bits;
  if (qdq::selection_of(node)) {
    std::vector<ValueId> group = {node.result()};
    for (const size_t place : value_operands(graph_, node, layers_)) {
      group.push_back(node.operands[place]);
      while (graph_.producer(group.back()) != nullptr && keeps_scale(*graph_.producer(group.back())))
        group.push_back(graph_.producer(group.back())->operands[0]);
    }
    placement.shared_scales.push_back(std::move(group));
  } else if (!layers_.contains(id) || has_rounded_result(id)) {
    // A ReLU joins the node before it.
    const Node* next = graph_.sole_reader(node.result());
    placement.stored_bits[index_of((next != nullptr && next->op.is<ops::Clip>() ? *next : node).result())] =
        bits;
  }
}

Placement Placer::place(const Precisions& precisions, const std::set<NodeId>& mixed_range_concats) const {
  Placement placement{std::vector<int>(graph_.node_count()), std::vector<int>(graph_.value_count()),
                      std::vector<bool>(graph_.node_count())};
  if (!scheme_.has_fixed_scales()) return placement;
  const std::vector<int> available = available_bits(precisions);
  std::vector<WantedBy> wanted(graph_.value_count());
  for (const Port& output : graph_.outputs())
    wanted[index_of(output.value)] = scheme_.is_whole ? WantedBy::output : WantedBy::nobody;

  for (size_t index = graph_.node_count(); index-- > 0;) {
    const auto id = static_cast<NodeId>(index);
    const Node& node = graph_[id];
    int bits = available[index_of(node.result())];
    WantedBy claim = claim_on(node, wanted);
    if (const auto layer = precisions.find(id); layer != precisions.end() && node.op.kind() == Kind::gemm) {
      bits = scheme_.activation_bits(layer->second);
      claim = WantedBy::layer;
    }
    // An argmax reads integers as well as floats.
    if (scheme_.is_whole && node.op.is<ops::ArgExtreme>())
      wanted[index_of(node.operands[0])] = std::max(wanted[index_of(node.operands[0])], WantedBy::output);
    if (bits == 0 || (claim == WantedBy::nobody && !layers_.contains(id))) continue;
    if (claim == WantedBy::layer || !mixed_range_concats.contains(id)) make_integer(id, bits, placement);
    for (const ValueId read : node.reads()) wanted[index_of(read)] = std::max(wanted[index_of(read)], claim);
  }
  for (const Port& input : graph_.inputs()) {
    if (wanted[index_of(input.value)] != WantedBy::nobody || scheme_.has_integer_io)
      placement.stored_bits[index_of(input.value)] = available[index_of(input.value)];
  }
  return placement;
}

std::vector<ValueId> Placer::rounded_values() const {
  const Placement placement = place(all_at(layers_, Precision::base));
  std::set<ValueId> values;
  for (const NodeId id : graph_.nodes()) {
    if (placement.operand_bits[index_of(id)] == 0) continue;
    for (const size_t place : value_operands(graph_, graph_[id], layers_))
      values.insert(graph_[id].operands[place]);
  }
  for (size_t index = 0; index < graph_.value_count(); ++index) {
    const auto value = static_cast<ValueId>(index);
    const bool leaves = scheme_.has_integer_io && graph_[value].output_uses > 0;
    if (placement.stored_bits[index] != 0 || (leaves && graph_.type(value).dtype == DType::f32))
      values.insert(value);
  }
  std::erase_if(values, [&](ValueId value) { return static_cast<bool>(graph_[value].constant); });
  return {values.begin(), values.end()};
}

}  // namespace rq::quantizing
