// The fused embedding nodes that ONNX Runtime's and Optimum's optimizers write, taken apart again.
#include "formats/onnx/layers.h"
#include "formats/onnx/translators.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/gather.h"

namespace rq::onnx {
namespace {

/// `rows_of(table, ids)` looks in the table at that input, and `vector_at(input)` gives gamma or beta.
Outputs embed(NodeReader& node, FunctionRef<ValueId(size_t, ValueId)> rows_of,
              FunctionRef<ValueId(size_t)> vector_at, ValueId positions) {
  node.ignore({"mask_index_type"});  // It only says whether the second output is wanted.
  const ValueId ids = node.input(0);
  if (positions == ValueId::none) positions = node.positions_below(node.shape_of(ids, 1, 2));
  const ValueId words = rows_of(2, ids);
  ValueId sum = node.plus(words, rows_of(3, positions));
  if (node.optional_input(1) != ValueId::none) sum = node.plus(sum, rows_of(4, node.input(1)));
  const ValueId mask =
      node.optional_input(7) == ValueId::none ? node.times(ids, node.like(ids, 0)) : node.input(7);
  const ValueId lengths = node.add(ops::Reduce{.axes = {1}}, {mask});
  return {layer_norm_of_last_axis(node, sum, vector_at(5), vector_at(6), node.real("epsilon", 1e-12F)),
          lengths, sum};
}

Outputs read_embed_layer_normalization(NodeReader& node) {
  return embed(
      node, [&](size_t table, ValueId ids) { return node.add(ops::Gather{}, {node.input(table), ids}); },
      [&](size_t index) { return node.input(index); }, node.optional_input(8));
}

/// Inputs 2 to 6 have their scales at 8 to 12 and their zero points at 13 to 17.
Outputs read_qembed_layer_normalization(NodeReader& node) {
  const auto real = [&](size_t index, ValueId stored) {
    return node.add(ops::Dequantize{}, {stored, node.input(index + 6), node.input(index + 11)});
  };
  return embed(
      node,
      [&](size_t table, ValueId ids) {
        return real(table, node.add(ops::Gather{}, {node.input(table), ids}));
      },
      [&](size_t index) { return real(index, node.input(index)); }, ValueId::none);
}

}  // namespace

void register_fused_embeddings(ReaderTable& table) {
  table.insert(table.end(), {{"EmbedLayerNormalization", read_embed_layer_normalization, "", microsoft},
                             {"QEmbedLayerNormalization", read_qembed_layer_normalization, "", microsoft}});
}

}  // namespace rq::onnx
