#include "backends/openvino/stripping.h"

#include <algorithm>

#include "formats/onnx/writer/writer.h"
#include "ir/builder.h"
#include "ops/math/binary.h"
#include "ops/math/softmax.h"
#include "ops/math/unary.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/quant/quantize.h"
#include "passes/fold_constants.h"

namespace rq::openvino {
namespace {

/// Empty unless the node has one constant scale and at most one constant zero point.
Quantization single_pair_of(const Graph& graph, const Node& node) {
  const Tensor* scale = graph.constant(node.operand(1));
  const Tensor* zero_point = graph.constant(node.operand(2));
  if (scale == nullptr || scale->view().size() != 1 || !(scale->view().number(0) > 0)) return {};
  if (node.operand(2) != ValueId::none && (zero_point == nullptr || zero_point->view().size() != 1)) return {};
  return Quantization::per_tensor(static_cast<float>(scale->view().number(0)),
                                  zero_point != nullptr ? static_cast<int32_t>(zero_point->view().integer(0)) : 0);
}

bool is_only_dequantized(const Graph& graph, const Value& integers, const Quantization& pair) {
  return integers.output_uses == 0 && std::all_of(integers.readers.begin(), integers.readers.end(), [&](NodeId id) {
           return graph[id].op.is<ops::Dequantize>() && single_pair_of(graph, graph[id]) == pair;
         });
}

bool has_integer_kernel(const Node& node) {
  const auto* binary = node.op.as<ops::Binary>();
  return node.op.is<ops::Conv, ops::ConvTranspose, ops::MatMul>() ||
         (binary != nullptr && binary->function == ops::BinaryFunction::add);
}

/// The node that computes a value, before the Relu or Clip that belongs to it. Null for an input.
const Node* computing_node(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  return node != nullptr && node->op.is<ops::Clip>() ? graph.producer(node->operands[0]) : node;
}

bool is_worth_keeping(const Graph& graph, const Node& quantize) {
  const Value& integers = graph[quantize.result()];
  const Node* before = computing_node(graph, quantize.operands[0]);
  if (bits_of(integers.type.element) > 8 || (before != nullptr && before->op.is<ops::Softmax>())) return false;
  if (before != nullptr && has_integer_kernel(*before)) return true;
  for (const NodeId dequantize : integers.readers) {
    for (const NodeId after : graph[graph[dequantize].result()].readers) {
      if (has_integer_kernel(graph[after])) return true;
    }
  }
  return false;
}

/// The saturation may be all that is left of a Relu, so it stays.
void replace_by_clip(Graph& graph, const Node& quantize, const Quantization& pair) {
  const Value& integers = graph[quantize.result()];
  const IntegerRange range = range_of(integers.type.element);
  const auto real = [&](int64_t stored) { return pair.scale() * static_cast<float>(stored - pair.zero_point()); };
  const ValueId clipped =
      Builder(graph, quantize.origins).add(ops::Clip{{real(range.min), real(range.max)}}, {quantize.operands[0]});
  for (const NodeId dequantize : std::vector(integers.readers.begin(), integers.readers.end()))
    graph.replace(graph[dequantize].result(), clipped);
}

}  // namespace

std::string strip_qdq(std::string_view onnx) {
  ModelFile model = read_model(Bytes::copy_of(onnx), std::nullopt);
  Graph& graph = model.graph;
  fold_constants_except_dequantize(graph);

  // All are judged before any is removed, so that no decision depends on another.
  std::vector<NodeId> stripped = graph.nodes();
  std::erase_if(stripped, [&](NodeId id) {
    const Node& node = graph[id];
    if (!node.op.is<ops::Quantize>()) return true;
    const Quantization pair = single_pair_of(graph, node);
    return !pair || !is_only_dequantized(graph, graph[node.result()], pair) || is_worth_keeping(graph, node);
  });
  if (stripped.empty()) return std::string(onnx);
  for (const NodeId id : stripped) replace_by_clip(graph, graph[id], single_pair_of(graph, graph[id]));
  graph.tidy();
  return write_onnx(model).bytes;
}

}  // namespace rq::openvino
