// The standard operators of a transformer: Attention, its cache, and rotation in both domains.
#include <algorithm>
#include <limits>

#include "formats/onnx/heads.h"
#include "formats/onnx/translators.h"
#include "ops/math/unary.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/update_cache.h"

namespace rq::onnx {
namespace {

/// What the mask adds to the scores. From opset 24 it hides the keys that it is too short for, and before
/// that it broadcasts.
ValueId scores_of_mask(NodeReader& node, ValueId mask, const Heads& keys) {
  if (mask == ValueId::none) return mask;
  const ValueId scores = node.dtype(mask) == DType::boolean
                             ? node.where(mask, node.scalar(DType::f32, 0),
                                          node.scalar(DType::f32, -std::numeric_limits<double>::infinity()))
                             : node.cast(mask, DType::f32);
  return node.opset() < 24 ? scores : mask_for_all_keys(node, scores, keys.heads_first(node));
}

ops::Attention standard_attention_of(NodeReader& node, HeadOrder result_order) {
  node.ignore({"softmax_precision"});  // The softmax is always in f32.
  const auto side = [&](std::string_view name) { return std::min(node.integer(name, -1), limits::extent); };
  const int64_t after = side("right_window_size");
  return {.result_order = result_order,
          .divisor = node.has("scale") ? 1.0F : 0.0F,
          .factor = node.real("scale", 1),
          .soft_cap = std::max(node.real("softcap", 0), 0.0F),
          .before = side("left_window_size"),
          .after = node.flag("is_causal") && after >= -1 ? 0 : after};
}

/// Inputs 4 and 5 are the past keys and values, and outputs 1 and 2 the same with the new ones after them.
/// Input 6 counts the keys of a cache that is kept elsewhere, of which the queries are the last.
Outputs read_standard_attention(NodeReader& node) {
  const ValueId past = node.optional_input(4);
  const ValueId lengths = node.optional_input(6);
  require((past == ValueId::none) == (node.optional_input(5) == ValueId::none),
          "expected past keys and past values together");
  require(past == ValueId::none || lengths == ValueId::none,
          "expected a past or nonpad_kv_seqlen, found both");
  const auto after_past = [&](size_t input) -> Heads {
    const Heads x = EitherLayout(node, node.input(input), "kv_num_heads").apart();
    if (past == ValueId::none) return x;
    return {node.add(ops::Concat{2}, {node.input(input + 3), x.heads_first(node)}), HeadOrder::heads_first};
  };
  const EitherLayout layout(node, node.input(0), "q_num_heads");
  const std::array qkv = {layout.apart(), after_past(1), after_past(2)};

  ops::Attention op = standard_attention_of(node, layout.order());
  ValueId starts = ValueId::none;
  if (op.has_window() && past != ValueId::none) starts = node.shape_of(past, 2, 3);
  if (op.has_window() && lengths != ValueId::none)
    starts = node.minus(lengths, node.shape_of(node.input(0), -2, -1));
  const std::vector<ValueId> operands = attention_operands(
      node, op, qkv, {scores_of_mask(node, node.optional_input(3), qkv[1]), starts, lengths});

  const DType dtype = node.dtype(node.input(0));
  Outputs outputs = {layout.restored(node.cast(node.add(op, operands), dtype)), qkv[1].heads_first(node),
                     qkv[2].heads_first(node)};
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage <= 3, "expected a qk_matmul_output_mode from 0 to 3, found {}", stage);
  if (node.wants_output(3))
    outputs.push_back(
        node.cast(op.spell_out(node, operands, static_cast<ops::Attention::Stage>(stage)), dtype));
  return outputs;
}

Outputs read_tensor_scatter(NodeReader& node) {
  const ops::UpdateCache op{.axis = node.integer("axis", -2),
                            .circular = node.choice("mode", enum_names("linear", "circular")) == 1};
  const ValueId starts = node.optional_input(2);
  return {node.add(
      op, {node.input(0), node.input(1), starts == ValueId::none ? node.integer_list({0}) : starts})};
}

/// 0 for all of each head.
int64_t rotated_size(NodeReader& node) {
  const int64_t size = node.integer("rotary_embedding_dim", 0);
  require(size >= 0 && size % 2 == 0, "expected an even rotary_embedding_dim, found {}", size);
  return size;
}

/// The tables have a row for each position, or without `positions` for each token.
ValueId rotated_input(NodeReader& node, const EitherLayout& layout, std::array<ValueId, 2> tables,
                      ValueId positions) {
  const int64_t size = rotated_size(node);
  for (ValueId& table : tables) {
    if (positions != ValueId::none) table = node.add(ops::Gather{}, {table, positions});
    const Shape& shape = node.shape(table);
    if (size == 0 || (shape.rank() > 0 && shape.back().is(size / 2))) continue;
    // Unlike a slice, the reshape fails for a table that is too narrow.
    const ValueId wanted =
        node.add(ops::Concat{}, {node.shape_of(table, 0, -1), node.integer_list({size / 2})});
    table = node.reshape(node.add(ops::Slice{{0}, {size / 2}, {-1}}, {table}), wanted);
  }
  const ops::Rotate op{.interleaved = node.flag("interleaved"), .partial = size != 0};
  return layout.restored(rotated(node, op, layout.apart(), tables[0], tables[1]));
}

Outputs read_rotary_embedding(NodeReader& node) {
  return {rotated_input(node, EitherLayout(node, node.input(0), "num_heads"), {node.input(1), node.input(2)},
                        node.optional_input(3))};
}

/// The positions come before the tables, and a single one is the first token's. Without `num_heads`, the
/// tables give the size of a head.
Outputs read_microsoft_rotary_embedding(NodeReader& node) {
  NodeReader::unsupported_if(node.flag("is_packed_batching"), "is_packed_batching");
  NodeReader::unsupported_if(node.real("scale", 1) != 1, "a scale");
  const ValueId x = node.input(0);
  ValueId positions = node.input(1);
  if (node.shape(positions).rank() != 2) {
    const ValueId missing_axes = node.minus(node.integer_list({2}), node.shape_of(node.shape_of(positions)));
    const ValueId is_first = node.add(ops::Clip{{.max = 1}}, {missing_axes});
    positions = node.plus(positions, node.times(node.positions_below(node.shape_of(x, -2, -1)), is_first));
  }
  const std::array tables = {node.input(2), node.input(3)};
  if (node.integer("num_heads", 0) != 0 || rotated_size(node) != 0)
    return {rotated_input(node, EitherLayout(node, x, "num_heads"), tables, positions)};
  const ValueId size = node.times(node.shape_of(tables[0], -1), node.integer_list({2}));
  return {
      rotated_input(node, EitherLayout(node, x, node.over(node.shape_of(x, -1), size)), tables, positions)};
}

}  // namespace

void register_attention(ReaderTable& table) {
  table.insert(table.end(), {{"Attention", read_standard_attention, "double"},
                             {"RotaryEmbedding", read_rotary_embedding},
                             {"TensorScatter", read_tensor_scatter},
                             {"RotaryEmbedding", read_microsoft_rotary_embedding,
                              "is_packed_batching, a scale", microsoft}});
}

}  // namespace rq::onnx
