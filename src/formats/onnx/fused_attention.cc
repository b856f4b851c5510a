// The attention nodes that ONNX Runtime's optimizer and onnxruntime-genai's builder write.
#include <algorithm>

#include "formats/onnx/heads.h"
#include "formats/onnx/layers.h"
#include "formats/onnx/translators.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/update_cache.h"

namespace rq::onnx {
namespace {

/// The result has its tokens first. A scale of 0 is the default one.
ops::Attention fused_attention_of(NodeReader& node, bool is_causal) {
  const float scale = node.real("scale", 0);
  return {.result_order = HeadOrder::tokens_first,
          .divisor = scale == 0 ? 0.0F : 1.0F,
          .factor = scale == 0 ? 1 : scale,
          .after = is_causal ? 0 : -1};
}

ValueId entry_of(NodeReader& node, ValueId x, int64_t axis, int64_t index) {
  return node.add(ops::Gather{axis}, {x, node.scalar(DType::i64, static_cast<double>(index))});
}

/// The list holds the end of each item's keys, and may go on with their starts. Any longer one is an error.
ValueId keys_within_ends(NodeReader& node, ValueId list, ValueId keys) {
  const ValueId batch = node.shape_of(keys, 0, 1);
  const ValueId parts = node.add(ops::Clip{{.min = 1, .max = 2}}, {node.over(node.shape_of(list), batch)});
  const ValueId given = node.reshape(node.cast(list, DType::i64),
                                     node.add(ops::Concat{}, {parts, batch, node.integer_list({1, 1, 1})}));
  const ValueId bounds = node.add(ops::Concat{}, {given, node.times(given, node.like(given, 0))});
  const ValueId positions = node.positions_below(node.shape_of(keys, 2, 3));
  return node.binary(BinaryFunction::logical_and,
                     node.binary(BinaryFunction::less, positions, entry_of(node, bounds, 0, 0)),
                     node.binary(BinaryFunction::greater_equal, positions, entry_of(node, bounds, 0, 1)));
}

/// What is added to the scores. The padding mask is a list of bounds, or a flag for each key, or one for each
/// query and key.
ValueId padding_plus_bias(NodeReader& node, ValueId mask, ValueId bias, const Heads& keys) {
  const float penalty = node.real("mask_filter_value", -10000);
  if (mask == ValueId::none) return bias;
  const int rank = node.rank(mask);
  NodeReader::unsupported_if(rank < 1 || rank > 3, "a mask of 4 axes");
  const ValueId visible =
      rank == 1 ? keys_within_ends(node, mask, keys.heads_first(node))
                : node.binary(BinaryFunction::greater,
                              node.add(ops::Unsqueeze{rank == 2 ? Axes{1, 2} : Axes{1}}, {mask}),
                              node.like(mask, 0));
  const ValueId penalties = node.where(visible, node.scalar(DType::f32, 0), node.scalar(DType::f32, penalty));
  return bias == ValueId::none ? penalties : node.plus(penalties, node.cast(bias, DType::f32));
}

struct FusedExtras {
  ValueId padding_mask;
  ValueId bias;
  std::array<ValueId, 2> past;
};

/// The result, all the keys, all the values, and the scores if output 3 is wanted.
Outputs attend_after_past(NodeReader& node, std::array<Heads, 3> qkv, const FusedExtras& extras) {
  require((extras.past[0] == ValueId::none) == (extras.past[1] == ValueId::none),
          "expected past keys and past values together");
  const bool has_past = extras.past[0] != ValueId::none;
  for (size_t i = 1; has_past && i < qkv.size(); ++i)
    qkv[i] = {node.add(ops::Concat{2}, {extras.past[i - 1], qkv[i].heads_first(node)}),
              HeadOrder::heads_first};
  ops::Attention op = fused_attention_of(node, node.flag("unidirectional"));
  ValueId starts = ValueId::none;
  if (op.has_window()) {
    // A single query sees every key, however many are new.
    const ValueId is_single =
        node.binary(BinaryFunction::equal, node.shape_of(qkv[0].value, 1, 2), node.integer_list({1}));
    starts = node.where(is_single, node.shape_of(qkv[1].heads_first(node), 2, 3),
                        has_past ? node.shape_of(extras.past[0], 2, 3) : node.integer_list({0}));
  }
  const std::vector<ValueId> operands = attention_operands(
      node, op, qkv, {padding_plus_bias(node, extras.padding_mask, extras.bias, qkv[1]), starts});
  const DType dtype = node.dtype(qkv[0].value);
  Outputs outputs = {with_heads_joined(node, node.cast(node.add(op, operands), dtype)),
                     qkv[1].heads_first(node), qkv[2].heads_first(node)};
  if (node.wants_output(3))
    outputs.push_back(node.cast(op.spell_out(node, operands, ops::Attention::Stage::masked), dtype));
  return outputs;
}

/// `projected` holds the queries, keys and values side by side. The past and the present stack keys on
/// values.
Outputs attend_to_projection(NodeReader& node, ValueId projected, ValueId mask, ValueId past, ValueId bias) {
  for (const std::string_view form : {"do_rotary", "past_present_share_buffer"})
    NodeReader::unsupported_if(node.flag(form), form);
  const int64_t heads = head_count(node, "num_heads");
  const Outputs parts =
      node.add_multi(ops::Split{-1, node.integers("qkv_hidden_sizes")}, {projected}, std::vector<Type>(3));
  const auto by_head = [&](size_t i) {
    return Heads{with_heads_apart(node, parts[i], heads), HeadOrder::tokens_first};
  };
  const auto past_part = [&](int64_t i) { return past == ValueId::none ? past : entry_of(node, past, 0, i); };
  const Outputs all = attend_after_past(node, {by_head(0), by_head(1), by_head(2)},
                                        {mask, bias, {past_part(0), past_part(1)}});
  if (!node.wants_output(1)) return {all[0]};
  return {all[0], node.add(ops::Concat{}, {node.add(ops::Unsqueeze{{0}}, {all[1]}),
                                           node.add(ops::Unsqueeze{{0}}, {all[2]})})};
}

Outputs read_attention(NodeReader& node) {
  const ValueId projected = matmul_plus(node, node.input(0), node.input(1), node.optional_input(2));
  return attend_to_projection(node, projected, node.optional_input(3), node.optional_input(4),
                              node.optional_input(5));
}

Outputs read_qattention(NodeReader& node) {
  const ValueId projected =
      scaled_integer_matmul(node, {node.input(0), node.input(3), node.optional_input(6)},
                            {node.input(1), node.input(4), node.optional_input(7)}, node.input(2));
  return attend_to_projection(node, projected, node.optional_input(5), node.optional_input(8), ValueId::none);
}

/// The queries, keys and values, each with its heads joined unless it is in a cache's layout already. An
/// omitted one is packed into the one before it, on axis 3 of 5.
std::array<ValueId, 3> unpacked_projections(NodeReader& node) {
  std::array qkv = {node.input(0), node.optional_input(1), node.optional_input(2)};
  if (qkv[2] != ValueId::none) return {qkv[0], node.input(1), qkv[2]};
  const int64_t first = qkv[1] == ValueId::none ? 0 : 1;
  const ValueId packed = qkv[first];
  require(node.rank(packed) == 5 && node.shape(packed)[3].may_equal(3 - first),
          "expected values, or {} projections packed on axis 3 of 5, found {}", 3 - first,
          node.shape(packed));
  for (int64_t i = first; i < 3; ++i) qkv[i] = with_heads_joined(node, entry_of(node, packed, 3, i - first));
  return qkv;
}

Outputs read_multi_head_attention(NodeReader& node) {
  NodeReader::unsupported_if(node.optional_input(8) != ValueId::none, "past_sequence_length");
  NodeReader::unsupported_if(node.optional_input(9) != ValueId::none, "cache_indirection");
  std::array<ValueId, 3> qkv = unpacked_projections(node);
  if (const ValueId bias = node.optional_input(3); bias != ValueId::none) {
    const ValueId width = node.shape_of(qkv[0], -1);
    const std::array bounds = {node.integer_list({0}), width, node.plus(width, width), node.shape_of(bias)};
    // Keys and values in a cache's layout have had their bias.
    for (size_t i = 0; i < qkv.size() && node.rank(qkv[i]) != 4; ++i) {
      const ValueId part =
          node.add_dynamic(ops::Slice{}, {bias}, {{"starts", bounds[i]}, {"ends", bounds[i + 1]}},
                           {.shape = Shape::of_rank(1)});
      qkv[i] = node.plus(qkv[i], part);
    }
  }
  const Heads queries{with_heads_apart(node, qkv[0], head_count(node, "num_heads")), HeadOrder::tokens_first};
  return attend_after_past(
      node,
      {queries, EitherLayout(node, qkv[1], "num_heads").apart(),
       EitherLayout(node, qkv[2], "num_heads").apart()},
      {node.optional_input(4), node.optional_input(5), {node.optional_input(6), node.optional_input(7)}});
}

void refuse_rare_group_forms(NodeReader& node) {
  NodeReader::unsupported_if(
      node.text("k_quant_type", "NONE") != "NONE" || node.text("v_quant_type", "NONE") != "NONE",
      "a quantized cache");
  NodeReader::unsupported_if(node.flag("sliding_window_cache"), "sliding_window_cache");
  NodeReader::unsupported_if(node.wants_output(3), "qk_output");
  NodeReader::unsupported_if(node.optional_input(14) != ValueId::none, "norm weights");
  NodeReader::unsupported_if(node.optional_input(16) != ValueId::none, "query_seqlens");
  node.ignore({"kv_cache_bit_width", "qk_output", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"});
}

/// Each as [batch, tokens, heads, size]. Without inputs 1 and 2, input 0 holds all three side by side.
Outputs grouped_projections(NodeReader& node) {
  const int64_t heads = head_count(node, "num_heads");
  const int64_t shared = head_count(node, "kv_num_heads");
  if (node.optional_input(1) != ValueId::none) {
    return {with_heads_apart(node, node.input(0), heads), with_heads_apart(node, node.input(1), shared),
            with_heads_apart(node, node.input(2), shared)};
  }
  return node.add_multi(ops::Split{2, {heads, shared, shared}},
                        {with_heads_apart(node, node.input(0), heads + 2 * shared)}, std::vector<Type>(3));
}

/// Input 9 gives them, but of a first prompt only the first token's, which the others follow.
ValueId token_positions(NodeReader& node, ValueId tokens, ValueId starts) {
  const ValueId steps = node.positions_below(tokens);
  const ValueId given = node.optional_input(9);
  if (given == ValueId::none) return node.plus(node.add(ops::Unsqueeze{{1}}, {starts}), steps);
  const ValueId is_first_prompt =
      node.binary(BinaryFunction::equal, tokens, node.cast(node.input(6), DType::i64));
  return node.where(is_first_prompt, node.plus(entry_of(node, node.reshape(given, {-1}), 0, 0), steps),
                    given);
}

/// Rotates the queries and the keys, by the tables at inputs 7 and 8.
void rotate_projections(NodeReader& node, Outputs& qkv, ValueId starts) {
  const ops::Rotate op{.interleaved = node.flag("rotary_interleaved"), .partial = true};
  if (!node.flag("do_rotary")) {
    for (const size_t unused : {7, 8, 9}) node.optional_input(unused);
    return;
  }
  const ValueId positions = token_positions(node, node.shape_of(qkv[0], 1, 2), starts);
  const ValueId cosines = node.add(ops::Gather{}, {node.input(7), positions});
  const ValueId sines = node.add(ops::Gather{}, {node.input(8), positions});
  // A layer that shares another's cache has no keys of its own.
  const bool has_keys = !node.shape(qkv[1]).ranked() || !node.shape(qkv[1])[1].is(0);
  for (size_t i = 0; i < (has_keys ? 2 : 1); ++i)
    qkv[i] = rotated(node, op, {qkv[i], HeadOrder::tokens_first}, cosines, sines);
}

/// The present is as long as the past, or as input 6 says if that is longer.
Heads appended_to_past(NodeReader& node, size_t input, ValueId added, ValueId starts) {
  const ValueId rows = Heads{added, HeadOrder::tokens_first}.heads_first(node);
  ValueId past = node.optional_input(input);
  if (past == ValueId::none) past = node.add(ops::Slice{{0}, {0}, {2}}, {rows});
  Shape shape = node.shape(rows);
  if (shape.ranked()) shape[2] = {};
  return {node.add_dynamic(ops::UpdateCache{}, {past, rows, starts}, {{"capacity", node.input(6)}},
                           {.shape = shape}),
          HeadOrder::heads_first};
}

/// A smooth softmax has a sink of 0 for each head.
ValueId head_sinks(NodeReader& node) {
  const bool is_smooth = node.integer("smooth_softmax", 0) == 1;
  if (!is_smooth || node.optional_input(11) != ValueId::none) return node.optional_input(11);
  return node.add(ops::Expand{{head_count(node, "num_heads")}}, {node.scalar(DType::f32, 0)});
}

/// Input 5 is the position of each item's last token. The new tokens end there, unless they are a first
/// prompt, which starts at 0 and is padded at its end.
Outputs read_group_query_attention(NodeReader& node) {
  refuse_rare_group_forms(node);
  Outputs qkv = grouped_projections(node);
  const ValueId lengths =
      node.plus(node.cast(node.reshape(node.input(5), {-1}), DType::i64), node.integer_list({1}));
  const ValueId starts = node.add(ops::Clip{{.min = 0}}, {node.minus(lengths, node.shape_of(qkv[0], 1, 2))});
  rotate_projections(node, qkv, starts);
  const Heads keys = appended_to_past(node, 3, qkv[1], starts);
  const Heads values = appended_to_past(node, 4, qkv[2], starts);

  ops::Attention op = fused_attention_of(node, node.flag("causal", true));
  op.soft_cap = std::max(node.real("softcap", 0), 0.0F);
  const int64_t window = std::min(node.integer("local_window_size", -1), limits::extent);
  require(window == -1 || (window > 0 && op.has_window()),
          "expected a local_window_size of -1, or a positive one on a causal node, found {}", window);
  if (window > 0) op.before = window - 1;
  ValueId bias = node.optional_input(10);
  if (bias != ValueId::none) bias = mask_for_all_keys(node, bias, keys.value);
  const std::vector<ValueId> operands =
      attention_operands(node, op, {Heads{qkv[0], HeadOrder::tokens_first}, keys, values},
                         {bias, starts, lengths, head_sinks(node)});
  return {with_heads_joined(node, node.cast(node.add(op, operands), node.dtype(qkv[0]))), keys.value,
          values.value};
}

}  // namespace

void register_fused_attention(ReaderTable& table) {
  table.insert(
      table.end(),
      {{"Attention", read_attention, "do_rotary, past_present_share_buffer, a mask of 4 axes", microsoft},
       {"GroupQueryAttention", read_group_query_attention,
        "a quantized cache, sliding_window_cache, qk_output, norm weights, query_seqlens", microsoft},
       {"MultiHeadAttention", read_multi_head_attention, "past_sequence_length, cache_indirection",
        microsoft},
       {"QAttention", read_qattention, "as Attention", microsoft}});
}

}  // namespace rq::onnx
