// Scaled dot-product attention, with the options of today's transformers.
#pragma once

#include "ir/op.h"

namespace rq::ops {

/// The last three axes of a query, key, value or result.
enum class HeadOrder : uint8_t {
  heads_first,   ///< [heads, tokens, size], which is a cache's layout.
  tokens_first,  ///< [tokens, heads, size], which is a projection's.
};
constexpr auto names_of(HeadOrder /*tag*/) { return enum_names("heads_first", "tokens_first"); }

/// The permutation from a tensor in `order` to one with its heads first, and back.
Axes to_heads_first(HeadOrder order, int rank);

/// Which queries get zeros for their weights, where a softmax would give NaN.
enum class SoftmaxGuard : uint8_t {
  hidden,  ///< Those that see no key, or whose scores are all minus infinity.
  nan,     ///< All of them, as PyTorch's exporter spells it.
  none,    ///< Only for a node without `lengths` or a window.
};
constexpr auto names_of(SoftmaxGuard /*tag*/) { return enum_names("hidden", "nan", "none"); }

/// On f32. With their heads first, the query is [batch, heads, queries, depth], the key [batch, key heads,
/// keys, depth] and the value [batch, key heads, keys, columns]. Consecutive query heads share a key head.
///
///   mask     Added to the scores, to whose shape it broadcasts.
///   starts   i64 [batch] or [1]: the position of the first query among the keys. By default 0.
///   lengths  i64 [batch] or [1]: how many keys count. The rest is a cache's spare room, and is never read.
///   sinks    [heads]: the score of one more key, whose value is zero.
///   used     i64 [1]: the keys and values are only the first so many rows of their operands. The mask is
///            as wide as that.
///
/// For each query, over the keys j that it sees, and with one rounding for each operation:
///
///   s[j] = cap((sum over d of query[d] * (key[j][d] * key_factor)) / divisor * factor) + mask[j]
///   e[j] = exp(s[j] - the largest of s and the sink)
///   y[c] = sum over j of (e[j] * (1 / (the sum of e + exp(sink - that largest)))) * value[j][c]
///
/// The sums over d and j are fused multiply-adds in order, as in `MatMul`. The sum of e is a `FloatSum` in
/// which key j always goes to partial sum j mod 16. So a result depends neither on the other queries nor on
/// how many keys are hidden, and it has the bytes of a product, a softmax and a product.
struct Attention {
  static constexpr Signature signature{
      .name = "attention",
      .summary = "Scaled dot-product attention, over a run-time number of keys",
      .required_operands = 3,
      .optional_operands = 5,
      .kind = Kind::fused,
      .roles = {Role::data, Role::data, Role::data, Role::bias, Role::index, Role::index, Role::bias,
                Role::index}};
  enum Operand : uint8_t { query, key, value, mask, starts, lengths, sinks, used };
  /// What `spell_out` can give: the scores after each step, then the softmax's weights, then the result.
  enum class Stage : uint8_t { scaled, capped, masked, weights, result };

  HeadOrder query_order = HeadOrder::heads_first;
  HeadOrder key_order = HeadOrder::heads_first;
  HeadOrder value_order = HeadOrder::heads_first;
  HeadOrder result_order = HeadOrder::heads_first;
  /// The axes before the last two are any number, and broadcast as in `MatMul`. Of the optional
  /// operands it then takes only `mask` and `used`.
  bool broadcasts = false;
  float key_factor = 1;
  /// 0 stands for the square root of the depth.
  float divisor = 0;
  float factor = 1;
  /// Unless it is 0, cap(x) = tanh(x / soft_cap) * soft_cap.
  float soft_cap = 0;
  /// The query at position p sees the keys from p - before to p + after. -1 leaves a side open.
  int64_t before = -1;
  int64_t after = -1;
  SoftmaxGuard guard = SoftmaxGuard::hidden;

  HeadOrder order_of(Operand operand) const {
    return operand == query ? query_order : operand == key ? key_order : value_order;
  }
  bool has_window() const { return before >= 0 || after >= 0; }
  float divisor_for(int64_t depth) const;
  /// Builds a stage from other operators. Unlike the operator, those multiply by the keys and values outside
  /// the window too, which matters only if they are not finite.
  ValueId spell_out(Builder& builder, std::vector<ValueId> operands, Stage stage) const;

  void fields(Fields& visit) {
    visit("query_order", query_order);
    visit("key_order", key_order);
    visit("value_order", value_order);
    visit("result_order", result_order);
    visit("broadcasts", broadcasts);
    visit("key_factor", key_factor);
    visit("divisor", divisor);
    visit("factor", factor);
    visit("soft_cap", soft_cap);
    visit("before", before);
    visit("after", after);
    visit("guard", guard);
  }
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  int64_t macs(const Relation& relation) const;
  AxisMap axis_map(const Relation& relation) const;
  std::vector<ValueId> expand(const Node& node, Builder& builder) const;
};

}  // namespace rq::ops
