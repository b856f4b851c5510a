#include "passes/composites/attention.h"

#include <algorithm>
#include <optional>

#include "ir/rewrite.h"
#include "ops/math/softmax.h"
#include "ops/nn/attention.h"
#include "ops/nn/matmul.h"
#include "ops/nn/rotate.h"
#include "ops/tensor/cached_rows.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/shape_of.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"
#include "passes/composites/formulas.h"

namespace rq {
namespace {

using ops::Attention;
using ops::HeadOrder;

bool holds_float_matrices(const Graph& graph, ValueId value) {
  return graph.type(value).dtype == DType::f32 && graph.type(value).shape.rank() >= 2;
}

float number_or_one(const Match& match, const Pattern& number) {
  return match[number] == ValueId::none ? 1 : static_cast<float>(match.constant(number).view().number(0));
}

/// Empty unless the value is the result of a `Transpose`.
Axes transposed_by(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  const auto* transpose =
      node != nullptr && node->attribute_inputs.empty() ? node->op.as<ops::Transpose>() : nullptr;
  return transpose != nullptr ? transpose->order_for(graph.type(value).shape.rank()) : Axes();
}

bool swaps_heads_and_tokens(const Graph& graph, ValueId value) {
  const Axes order = transposed_by(graph, value);
  return order.size() > 2 && order == to_heads_first(HeadOrder::tokens_first, order.size());
}

/// From the right factor of the first product to keys with their depth last, looking through transposes and
/// one multiplication by a number, which goes into `op`.
ValueId keys_of_factor(Builder& builder, ValueId factor, Attention& op) {
  static const Pattern unscaled = any_value();
  static const Pattern scale = formulas::number();
  static const Pattern product = formulas::times(unscaled, scale);
  const Graph& graph = builder.graph();
  const int rank = graph.type(factor).shape.rank();
  const auto keeps_rank = [&](const Match& m) {
    return op.key_factor == 1 && m.type(unscaled).shape.rank() == rank;
  };
  Axes order = Axes::iota(rank);
  std::swap(order[rank - 2], order[rank - 1]);
  for (;;) {
    if (const Axes inner = transposed_by(graph, factor); !inner.empty()) {
      order = inner.permuted(order);
      factor = graph.producer(factor)->operands[0];
    } else if (const std::optional<Match> scaled = match(graph, factor, product, keeps_rank)) {
      op.key_factor = number_or_one(*scaled, scale);
      factor = (*scaled)[unscaled];
    } else {
      return order == Axes::iota(rank) ? factor : builder.add(ops::Transpose{order}, {factor});
    }
  }
}

Pattern softmax_of_rows(const Pattern& x) {
  return op<ops::Softmax>(x).where([](const Graph& graph, ValueId value) {
    const ops::Softmax& softmax = *graph.producer(value)->op.as<ops::Softmax>();
    return !softmax.logarithm && softmax.beta == 1 &&
           formulas::is_last_axis(softmax.axis, graph.type(value).shape);
  });
}

Rule fuse_spelled_attention() {
  using namespace formulas;
  const Pattern query = any_value().where(holds_float_matrices);
  const Pattern key = any_value().where(holds_float_matrices);
  const Pattern value = any_value().where(holds_float_matrices);
  const Pattern divisor = number();
  const Pattern factor = number();
  const Pattern mask =
      any_value().where([](const Graph& graph, ValueId id) { return graph.type(id).shape.ranked(); });
  const Pattern zero = number(0);
  const Pattern scores = op<ops::MatMul>(query, key).where(is_bare_matmul);
  const Pattern weights = softmax_of_rows(maybe_plus(maybe_times(maybe_over(scores, divisor), factor), mask));
  const Pattern guarded =
      op<ops::Where>(binary(ops::BinaryFunction::not_equal, weights, weights), zero, weights);
  return {.name = "fuse-attention",
          .pattern = op<ops::MatMul>(either({guarded, weights}), value).where(is_bare_matmul),
          .when =
              [=](const Match& m) {
                const auto fits = [&](const Pattern& each) {
                  return broadcasts_to(m, each, m.type(scores).shape);
                };
                // A mask of open width may widen the scores of a single key.
                const Shape& values = m.type(value).shape;
                return fits(divisor) && fits(factor) && fits(mask) && fits(zero) &&
                       m.type(scores).shape.back().may_equal(values[values.rank() - 2]) &&
                       number_or_one(m, divisor) != 0;
              },
          .to =
              [=](const Match& m, Builder& b) {
                Attention op{
                    .broadcasts = true,
                    .divisor = number_or_one(m, divisor),
                    .factor = number_or_one(m, factor),
                    .guard = m[zero] == ValueId::none ? ops::SoftmaxGuard::none : ops::SoftmaxGuard::nan};
                const ValueId keys = keys_of_factor(b, m[key], op);
                return b.add(op, {m[query], keys, m[value], m[mask]}, b.type(m.root()));
              }};
}

bool is_same_extent(const Dim& a, const Dim& b) { return a == b && a != Dim(); }

/// Exporters repeat x [batch, heads, keys, size] by expanding a new axis 2 and merging that into axis 1. This
/// gives x, or `ValueId::none`.
ValueId before_repeating_heads(const Graph& graph, ValueId repeated) {
  const auto viewed = [&](ValueId value) {
    const Node* node = graph.producer(value);
    return node != nullptr && node->op.kind() == Kind::view ? node->operands[0] : ValueId::none;
  };
  const Node* expand = graph.producer(viewed(repeated));
  const ValueId x =
      expand != nullptr && expand->op.is<ops::Expand>() ? viewed(expand->operands[0]) : ValueId::none;
  if (x == ValueId::none || graph.type(x).encoding() != graph.type(repeated).encoding()) return ValueId::none;
  const Shape& own = graph.type(x).shape;
  const Shape& expanded = graph.type(expand->result()).shape;
  if (own.rank() != 4 || expanded.rank() != 5 || !own[1].known() || !expanded[2].known())
    return ValueId::none;
  const auto has_shape = [&](ValueId value, const Shape& shape) {
    return std::ranges::equal(graph.type(value).shape.dims(), shape.dims(), is_same_extent);
  };
  const bool repeats = has_shape(expand->operands[0], {own[0], own[1], 1, own[2], own[3]}) &&
                       has_shape(expand->result(), {own[0], own[1], expanded[2], own[2], own[3]}) &&
                       has_shape(repeated, {own[0], own[1] * expanded[2], own[2], own[3]});
  return repeats ? x : ValueId::none;
}

ValueId with_shared_key_heads(const Match& m, Builder& b) {
  const Graph& graph = m.graph();
  const Node& node = *graph.producer(m.root());
  Attention op = *node.op.as<Attention>();
  const Shape& query = graph.type(node.operands[Attention::query]).shape;
  if (query.rank() != 4) return m.root();
  const Dim& heads = query[op.query_order == HeadOrder::heads_first ? 1 : 2];
  std::vector<ValueId> operands = node.operands;
  for (const auto each : {Attention::key, Attention::value}) {
    const Shape& repeated = graph.type(operands[each]).shape;
    operands[each] = before_repeating_heads(graph, operands[each]);
    if (operands[each] == ValueId::none || op.order_of(each) != HeadOrder::heads_first ||
        !is_same_extent(repeated[0], query[0]) || !is_same_extent(repeated[1], heads))
      return m.root();
  }
  if (graph.type(operands[Attention::key]).shape[1] != graph.type(operands[Attention::value]).shape[1])
    return m.root();
  op.broadcasts = false;
  return b.add(op, std::move(operands), b.type(m.root()));
}

ValueId with_operands_in_place(const Match& m, Builder& b) {
  const Node& node = *m.graph().producer(m.root());
  Attention op = *node.op.as<Attention>();
  std::vector<ValueId> operands = node.operands;
  for (size_t i = 0; HeadOrder * order : {&op.query_order, &op.key_order, &op.value_order}) {
    ValueId& operand = operands[i++];
    if (*order != HeadOrder::heads_first || !swaps_heads_and_tokens(m.graph(), operand)) continue;
    *order = HeadOrder::tokens_first;
    operand = m.graph().producer(operand)->operands[0];
  }
  return operands == node.operands ? m.root() : b.add(op, std::move(operands), b.type(m.root()));
}

/// Reads the keys and values in their cache, so that nothing copies the rows in use.
ValueId with_cache_in_place(const Match& m, Builder& b) {
  const Graph& graph = m.graph();
  const Node& node = *graph.producer(m.root());
  std::vector<ValueId> operands = node.operands;
  for (const auto each : {Attention::key, Attention::value}) {
    const Node* source = graph.producer(operands[each]);
    const auto* rows = source != nullptr ? source->op.as<ops::CachedRows>() : nullptr;
    if (rows == nullptr || node.op.as<Attention>()->order_of(each) != HeadOrder::heads_first ||
        rows->axis != graph.type(operands[each]).shape.rank() - 2)
      return m.root();
    operands[each] = source->operands[ops::CachedRows::room];
  }
  const auto count_of = [&](Attention::Operand each) {
    const Shape& shape = graph.type(node.operands[each]).shape;
    return shape[shape.rank() - 2];
  };
  if (!is_same_extent(count_of(Attention::key), count_of(Attention::value))) return m.root();
  operands.resize(Attention::used, ValueId::none);
  operands.push_back(b.add(ops::ShapeOf{-2, -1}, {node.operands[Attention::key]}));
  return b.add(node.op, std::move(operands), b.type(m.root()));
}

Rule write_result_in_place() {
  const Pattern attention = op<Attention>().with<Attention>(
      [](const Attention& op) { return op.result_order == HeadOrder::heads_first; });
  return {.name = "transpose-in-attention-result",
          .pattern = op<ops::Transpose>(attention).where(swaps_heads_and_tokens),
          .to = [=](const Match& m, Builder& b) {
            Attention op = m.get<Attention>(attention);
            op.result_order = HeadOrder::tokens_first;
            return b.add(op, m.node(attention).operands, b.type(m.root()));
          }};
}

/// Whether the slice takes from `begin` to `end` of the last axis, whose extent is `size`, and all of the
/// others.
bool takes_columns(const ops::Slice& slice, int rank, int64_t size, int64_t begin, int64_t end) {
  return slice.axes.size() == 1 && normalize_axis(slice.axes[0], rank) == rank - 1 &&
         (slice.steps.empty() || slice.steps[0] == 1) && slice.starts[0] == begin &&
         std::min(slice.ends[0], size) == end;
}

/// x * cosines + concat(-x[half:], x[:half]) * sines, as Hugging Face's models have it.
Rule fuse_spelled_rotation() {
  using namespace formulas;
  const Pattern x = any_value().where(holds_float_matrices);
  const Pattern cosines = any_value();
  const Pattern sines = any_value();
  const Pattern first = op<ops::Slice>(x);
  const Pattern second = op<ops::Slice>(x);
  const Pattern turned = op<ops::Concat>(unary(ops::UnaryFunction::neg, second), first);
  const auto fits = [=](const Match& m) {
    const Shape& shape = m.type(x).shape;
    const Shape& table = m.type(cosines).shape;
    const int64_t size = shape.back().known() ? shape.back().extent() : 1;
    return size % 2 == 0 && table.rank() > 0 && table.back().is(size) &&
           std::ranges::equal(table.dims(), m.type(sines).shape.dims(), is_same_extent) &&
           broadcasts_to(m, cosines, shape) && m.node(turned).operands.size() == 2 &&
           is_last_axis(m.get<ops::Concat>(turned).axis, shape) &&
           takes_columns(m.get<ops::Slice>(first), shape.rank(), size, 0, size / 2) &&
           takes_columns(m.get<ops::Slice>(second), shape.rank(), size, size / 2, size);
  };
  return {.name = "fuse-rotation",
          .pattern = plus(times(x, cosines), times(turned, sines)),
          .when = fits,
          .to = [=](const Match& m, Builder& b) {
            return b.add(ops::Rotate{.per_element = true}, {m[x], m[cosines], m[sines]}, b.type(m.root()));
          }};
}

}  // namespace

void fuse_attention(Graph& graph) {
  static const Rule rules[] = {
      fuse_spelled_rotation(),
      fuse_spelled_attention(),
      {.name = "share-key-heads", .pattern = op<Attention>(), .to = with_shared_key_heads},
      {.name = "transpose-in-attention", .pattern = op<Attention>(), .to = with_operands_in_place},
      {.name = "attend-in-cache", .pattern = op<Attention>(), .to = with_cache_in_place},
      write_result_in_place()};
  apply_rules(graph, rules);
}

}  // namespace rq
