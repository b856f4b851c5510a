// Primitives that exist only for one operator of ONNX, and are written as that.
#include "formats/onnx/writer/operators/windows.h"
#include "formats/onnx/writer/translators.h"
#include "ops/math/cumulative.h"
#include "ops/math/matrices.h"
#include "ops/nn/arg_max_pool.h"
#include "ops/tensor/unique.h"

namespace rq::onnx::writer {
namespace {

void write_cumulative(NodeWriter& node, const ops::Cumulative& op) {
  if (op.function == ops::Accumulation::product) {
    node.need_opset(26);
    return node.define(node.add_principal("CumProd",
                                          {node.stored(0), scalar_attribute_input(node, "axis", op.axis)},
                                          {{"exclusive", op.exclusive}, {"reverse", op.reverse}}));
  }
  if (op.exclusive || op.reverse || !node.node().attribute_inputs.empty())
    unsupported("a running log-sum-exp that is exclusive, reversed or on a computed axis");
  node.need_opset(29);
  node.define(node.add_principal("LogCumSumExp", {node.stored(0)}, {{"axis", op.axis}}));
}

void write_determinant(NodeWriter& node, const ops::Determinant& /*op*/) {
  node.define(node.add_principal("Det", {node.stored(0)}));
}

void write_wide_matmul(NodeWriter& node, const ops::WideMatMul& op) {
  Axes order = Axes::iota(op.transposed_b ? node.rank(1) : 0);
  if (order.size() > 1) std::swap(order[order.size() - 2], order.back());
  node.define(node.add_principal("MatMul", {node.stored(0), node.transpose(node.stored(1), order)}));
}

void write_unique(NodeWriter& node, const ops::Unique& op) {
  if (node.type(0).dtype == DType::bf16) node.need_opset(28);
  const std::vector<TensorRef> outputs =
      node.add_multi("Unique", {node.stored(0)}, {{"axis", op.axis}, {"sorted", op.sorted}}, 4);
  node.principal(outputs[0]);
  for (size_t i = 1; i < outputs.size(); ++i) node.define(outputs[i], i - 1);
}

void write_arg_max_pool(NodeWriter& node, const ops::ArgMaxPool& op) {
  AttributeList attributes = pool_attributes(node, ops::Layout::channels_first, op.kernel, op.window);
  attributes.emplace_back("storage_order", op.column_major);
  node.define(node.add_multi("MaxPool", {node.stored(0)}, std::move(attributes), 2)[1]);
}

}  // namespace

void register_rare(WriterTable& table) {
  table.add(write_arg_max_pool);
  table.add(write_cumulative);
  table.add(write_determinant);
  table.add(write_unique);
  table.add(write_wide_matmul);
}

}  // namespace rq::onnx::writer
