// Attention as products, a softmax and masks.
#include <algorithm>
#include <limits>

#include "ops/composer.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/nn/attention.h"
#include "ops/nn/matmul.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/reshape.h"

namespace rq::ops {
namespace {

class AttentionSpeller : Composer {
 public:
  using enum Attention::Operand;

  AttentionSpeller(const Attention& op, const Builder& builder, std::vector<ValueId> operands)
      : Composer(builder), op_(op), operands_(std::move(operands)) {
    operands_.resize(sinks + 1, ValueId::none);
    for (const auto each : {query, key, value})
      operands_[each] =
          transpose(operands_[each], to_heads_first(op.order_of(each), rank_of(operands_[each])));
  }

  ValueId spell(Attention::Stage stage) {
    using enum Attention::Stage;
    ValueId scores = scaled_scores(/*hides_spare_keys=*/stage >= masked);
    if (stage == scaled) return scores;
    if (op_.soft_cap != 0)
      scores = times(unary(UnaryFunction::tanh, over(scores, real(op_.soft_cap))), real(op_.soft_cap));
    if (stage == capped) return scores;
    const ValueId bias = mask_and_window();
    scores = plus_optional(scores, bias);
    if (stage == masked) return scores;
    const ValueId shares = guarded(has(sinks) ? softmax_with_sinks(scores) : add(Softmax{}, {scores}), bias);
    if (stage == weights) return shares;
    const ValueId y = add(MatMul{}, {shares, for_each_query_head(without_spare_rows(operands_[value]))});
    return transpose(y, to_heads_first(op_.result_order, rank_of(y)));
  }

 private:
  static constexpr double hidden = -std::numeric_limits<double>::infinity();

  bool has(Attention::Operand operand) const { return operands_[operand] != ValueId::none; }
  int rank_of(ValueId x) const { return op_.broadcasts ? shape(x).rank() : 4; }
  ValueId real(double number) { return scalar(DType::f32, number); }
  ValueId positions_of(Attention::Operand operand) {
    return positions_below(shape_of(operands_[operand], -2, -1));
  }
  ValueId for_each_item(Attention::Operand list) { return add(Unsqueeze{{1, 2, 3}}, {operands_[list]}); }

  ValueId for_each_query_head(ValueId x) {
    const auto heads_of = [&](ValueId each) { return shape(each).ranked() ? shape(each)[1] : Dim(); };
    if (op_.broadcasts || (heads_of(x).known() && heads_of(x) == heads_of(operands_[query]))) return x;
    const ValueId heads = shape_of(operands_[query], 1, 2);
    return add(Gather{1}, {x, over(positions_below(heads), over(heads, shape_of(x, 1, 2)))});
  }

  /// A cache's spare room may hold anything, NaN included.
  ValueId without_spare_rows(ValueId x) {
    if (!has(lengths)) return x;
    const ValueId rows = add(Unsqueeze{{1}}, {positions_of(key)});
    return where(binary(BinaryFunction::less, rows, for_each_item(lengths)), x, real(0));
  }

  ValueId scaled_scores(bool hides_spare_keys) {
    const ValueId keys = hides_spare_keys ? without_spare_rows(operands_[key]) : operands_[key];
    ValueId scores =
        add(MatMul{}, {operands_[query], swap_last_axes(for_each_query_head(scaled(keys, op_.key_factor)))});
    if (op_.divisor == 0) {
      scores = over(scores, unary(UnaryFunction::sqrt, cast(shape_of(operands_[query], -1), DType::f32)));
    } else if (op_.divisor != 1) {
      scores = over(scores, real(op_.divisor));
    }
    return scaled(scores, op_.factor);
  }

  /// All that is added to the scores, or `ValueId::none`.
  ValueId mask_and_window() {
    if (!op_.has_window() && !has(lengths)) return operands_[mask];
    const ValueId keys = positions_of(key);
    ValueId own = add(Unsqueeze{{1}}, {positions_of(query)});
    if (has(starts)) own = plus(own, for_each_item(starts));
    ValueId visible = ValueId::none;
    const auto limit = [&](BinaryFunction comparison, ValueId bound) {
      const ValueId within = binary(comparison, keys, bound);
      visible = visible == ValueId::none ? within : binary(BinaryFunction::logical_and, visible, within);
    };
    if (op_.before >= 0) limit(BinaryFunction::greater_equal, minus(own, integer_list({op_.before})));
    if (op_.after >= 0) limit(BinaryFunction::less_equal, plus(own, integer_list({op_.after})));
    if (has(lengths)) limit(BinaryFunction::less, for_each_item(lengths));
    return plus_optional(where(visible, real(0), real(hidden)), operands_[mask]);
  }

  ValueId over_keys(Reduction function, ValueId x) {
    return add(Reduce{.function = function, .axes = {-1}, .keep_axes = true}, {x});
  }

  ValueId softmax_with_sinks(ValueId scores) {
    const ValueId sink = add(Unsqueeze{{1, 2}}, {operands_[sinks]});
    const ValueId largest = binary(BinaryFunction::max, over_keys(Reduction::max, scores), sink);
    const ValueId terms = unary(UnaryFunction::exp, minus(scores, largest));
    const ValueId total =
        plus(over_keys(Reduction::sum, terms), unary(UnaryFunction::exp, minus(sink, largest)));
    return times(terms, unary(UnaryFunction::reciprocal, total));
  }

  /// A causal query always sees the first key, unless it stands before it.
  bool may_hide_every_key() const {
    if (has(mask) || has(lengths) || op_.before >= 0) return true;
    if (op_.after < 0 || !has(starts)) return false;
    const Tensor* known = graph().constant(operands_[starts]);
    return known == nullptr ||
           std::ranges::any_of(known->view().integers(), [](int64_t at) { return at < 0; });
  }

  ValueId guarded(ValueId weights, ValueId bias) {
    if (op_.guard == SoftmaxGuard::nan)
      return where(binary(BinaryFunction::not_equal, weights, weights), real(0), weights);
    if (op_.guard == SoftmaxGuard::none || !may_hide_every_key()) return weights;
    const ValueId best = shape(bias) == Shape::scalar() ? bias : over_keys(Reduction::max, bias);
    return where(binary(BinaryFunction::equal, best, real(hidden)), real(0), weights);
  }

  const Attention& op_;
  /// With their heads first.
  std::vector<ValueId> operands_;
};

}  // namespace

ValueId Attention::spell_out(Builder& builder, std::vector<ValueId> operands, Stage stage) const {
  return AttentionSpeller(*this, builder, std::move(operands)).spell(stage);
}

std::vector<ValueId> Attention::expand(const Node& node, Builder& builder) const {
  if (node.operand(used) != ValueId::none || (broadcasts && !builder.type(node.result()).shape.ranked()))
    return {};
  return {spell_out(builder, node.operands, Stage::result)};
}

}  // namespace rq::ops
