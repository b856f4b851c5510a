#include "ops/nn/attention.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "base/interrupt.h"
#include "numerics/float_math.h"
#include "numerics/float_sum.h"
#include "ops/nn/attention_geometry.h"

namespace rq::ops {
namespace {

Shape shape_with_heads_first(const Attention& op, const Relation& relation, Attention::Operand operand) {
  const Shape& shape = relation.shape(operand);
  const HeadOrder order = op.order_of(operand);
  const bool fits =
      op.broadcasts ? shape.rank() >= (order == HeadOrder::heads_first ? 2 : 3) : shape.rank() == 4;
  require(fits, "expected operand {} to hold a matrix for each head, found {}", int{operand}, shape);
  return shape.permuted(to_heads_first(order, shape.rank()));
}

/// The batch and the heads of the result, where query heads share key heads.
std::vector<Dim> grouped_heads(const Shape& query, const Shape& key, const Shape& value) {
  require(query[0].may_equal(key[0]) && query[0].may_equal(value[0]) && key[0].may_equal(value[0]),
          "expected one batch size, found {}, {} and {}", query[0], key[0], value[0]);
  require(key[1].may_equal(value[1]), "expected as many key heads as value heads, found {} and {}", key[1],
          value[1]);
  const bool divides = !query[1].known() || !key[1].known() ||
                       (key[1].extent() > 0 && query[1].extent() % key[1].extent() == 0);
  require(divides, "expected the {} query heads to be a multiple of the {} key heads", query[1], key[1]);
  return {unify(query[0], unify(key[0], value[0])), query[1]};
}

void require_mask_for(const Shape& mask, const Shape& scores) {
  require(mask.may_broadcast_to(scores), "expected a mask that broadcasts to the scores, {}, found {}",
          scores, mask);
}

void require_lists_for(const Relation& relation, const std::vector<Dim>& heads) {
  for (const auto operand : {Attention::starts, Attention::lengths}) {
    if (!relation.has(operand)) continue;
    const Shape& shape = relation.shape(operand);
    require(shape.rank() == 1 && (shape[0].may_equal(1) || shape[0].may_equal(heads[0])),
            "expected one {} or one for each of {} items, found {}",
            operand == Attention::starts ? "start" : "length", heads[0], shape);
  }
  if (relation.has(Attention::used)) unify(Shape{1}, relation.shape(Attention::used));
  if (!relation.has(Attention::sinks)) return;
  const Shape& sinks = relation.shape(Attention::sinks);
  require(sinks.rank() == 1 && sinks[0].may_equal(heads[1]), "expected a sink for each of {} heads, found {}",
          heads[1], sinks);
}

/// The reference kernel, one query at a time.
class QueryEvaluator {
 public:
  QueryEvaluator(const Attention& op, const Call& call)
      : op_(op),
        call_(call),
        geometry_(
            op, [&](size_t i) { return call.operand(i) ? &call.operand(i).type() : nullptr; },
            call.result().type()),
        divisor_(op.divisor_for(geometry_.query.columns)),
        scores_(4 * geometry_.key.rows) {}

  void run() {
    const KeyLists lists{data<int64_t>(Attention::starts), data<int64_t>(Attention::lengths),
                         data<int64_t>(Attention::used)};
    geometry_.check(lists);
    for (int64_t head = 0; head < geometry_.head_count(); ++head) {
      check_interrupt();
      for (int64_t row = 0; row < geometry_.result.rows; ++row) {
        const KeyRange keys = geometry_.visible_keys(geometry_.item_of(head), row, lists);
        score(head, row, keys);
        const auto* sinks = data<float>(Attention::sinks);
        weigh(keys, sinks == nullptr ? nullptr : sinks + head % geometry_.result.leading.back());
        mix(head, row, keys);
      }
    }
  }

 private:
  template <class T>
  const T* data(Attention::Operand operand) const {
    return reinterpret_cast<const T*>(call_.operand(operand).data());
  }
  int64_t offset(const HeadMatrices& matrices, int64_t head, int64_t row) const {
    return matrices.offset(head, geometry_.result.leading) + row * matrices.row_stride;
  }

  void score(int64_t head, int64_t row, KeyRange keys) {
    const float* query = data<float>(Attention::query) + offset(geometry_.query, head, row);
    const float* key = data<float>(Attention::key) + offset(geometry_.key, head, 0);
    const auto* mask = data<float>(Attention::mask);
    if (mask != nullptr) mask += offset(geometry_.mask, head, row);
    for (int64_t j = keys.begin; j < keys.end; ++j) {
      float sum = 0;
      for (int64_t d = 0; d < geometry_.query.columns; ++d)
        sum = std::fma(query[d], key[j * geometry_.key.row_stride + d] * op_.key_factor, sum);
      sum = sum / divisor_ * op_.factor;
      if (op_.soft_cap != 0) sum = float_math::tanh(sum / op_.soft_cap) * op_.soft_cap;
      scores_.as<float>()[j] = mask == nullptr ? sum : sum + mask[geometry_.mask.columns == 1 ? 0 : j];
    }
  }

  void weigh(KeyRange keys, const float* sink) {
    auto* scores = scores_.as<float>();
    float largest = sink != nullptr ? *sink : -float_math::infinity;
    for (int64_t j = keys.begin; j < keys.end; ++j) largest = std::max(largest, scores[j]);
    const bool is_hidden = op_.guard == SoftmaxGuard::hidden && largest == -float_math::infinity;
    if (is_hidden) largest = 0;

    FloatSum<float> sum(/*adjacent=*/true);
    for (size_t skipped = 0; skipped < keys.begin % sum_lanes; ++skipped) sum.add(0);
    for (int64_t j = keys.begin; j < keys.end; ++j) sum.add(scores[j] = float_math::exp(scores[j] - largest));
    const float total = sum.total() + (sink != nullptr ? float_math::exp(*sink - largest) : 0);
    const bool gives_zeros =
        (is_hidden && total == 0) || (op_.guard == SoftmaxGuard::nan && std::isnan(total));
    for (int64_t j = keys.begin; j < keys.end; ++j) scores[j] = gives_zeros ? 0 : scores[j] * (1 / total);
  }

  void mix(int64_t head, int64_t row, KeyRange keys) {
    const float* value = data<float>(Attention::value) + offset(geometry_.value, head, 0);
    float* out = call_.result().as<float>().data() + offset(geometry_.result, head, row);
    std::fill_n(out, geometry_.result.columns, 0.0F);
    for (int64_t j = keys.begin; j < keys.end; ++j) {
      for (int64_t c = 0; c < geometry_.result.columns; ++c)
        out[c] = std::fma(scores_.as<float>()[j], value[j * geometry_.value.row_stride + c], out[c]);
    }
  }

  const Attention& op_;
  const Call& call_;
  AttentionGeometry geometry_;
  float divisor_;
  Buffer scores_;
};

}  // namespace

Axes to_heads_first(HeadOrder order, int rank) {
  Axes axes = Axes::iota(rank);
  if (order == HeadOrder::tokens_first) std::swap(axes[rank - 3], axes[rank - 2]);
  return axes;
}

float Attention::divisor_for(int64_t depth) const {
  return divisor != 0 ? divisor : float_math::sqrt(static_cast<float>(depth));
}

void Attention::infer_encoding(Relation& relation) const {
  for (size_t i = 0; i < relation.operand_count(); ++i) {
    if (!relation.has(i)) continue;
    const Type expected{i == starts || i == lengths || i == used ? DType::i64 : DType::f32};
    require(relation.operand(i).encoding() == expected, "expected operand {} to be {}, found {}", i,
            expected.dtype, relation.operand(i));
    require(!broadcasts || i <= mask || i == used,
            "expected no starts, lengths or sinks where the heads broadcast");
  }
  require(std::min(before, after) >= -1 && std::max(before, after) <= limits::extent,
          "expected each side of the window to be from -1 to {}, found {} and {}", limits::extent, before,
          after);
  require(soft_cap >= 0, "expected a soft cap of 0 or more, found {}", soft_cap);
  require(guard != SoftmaxGuard::none || (!has_window() && !relation.has(lengths)),
          "expected a guard for queries that see no key");
  copy_first_encoding(relation);
}

void Attention::infer_shape(Relation& relation) const {
  const Shape q = shape_with_heads_first(*this, relation, query);
  const Shape k = shape_with_heads_first(*this, relation, key);
  const Shape v = shape_with_heads_first(*this, relation, value);
  require(q.back().may_equal(k.back()), "expected queries and keys of one size, found {} and {}", q.back(),
          k.back());
  const Dim& keys = k[k.rank() - 2];
  require(keys.may_equal(v[v.rank() - 2]), "expected a value for each of {} keys, found {}", keys,
          v[v.rank() - 2]);

  std::vector<Dim> dims = broadcasts ? q.matrix_batch().dims() : grouped_heads(q, k, v);
  if (broadcasts) {
    for (const Shape* other : {&k, &v, relation.has(mask) ? &relation.shape(mask) : &k})
      dims = broadcast(dims, other->matrix_batch()).dims();
  }
  require_lists_for(relation, dims);
  dims.insert(dims.end(), {q[q.rank() - 2], relation.has(used) ? Dim() : keys});
  if (relation.has(mask)) require_mask_for(relation.shape(mask), dims);
  dims.back() = v.back();
  const auto rank = static_cast<int>(dims.size());
  require(result_order == HeadOrder::heads_first || rank > 2, "expected an axis of heads, found {}", q);
  relation.assign_shape(Shape(std::move(dims)).permuted(to_heads_first(result_order, rank)));
}

void Attention::evaluate(const Call& call) const {
  if (call.result().size() != 0) QueryEvaluator(*this, call).run();
}

int64_t Attention::macs(const Relation& relation) const {
  const HeadMatrices keys(relation.operand(key).extents(), key_order);
  const Extents result = relation.result().extents();
  const int64_t queries = result.slice(0, result.size() - 1).product();
  return saturating_mul(saturating_mul(queries, keys.rows), keys.columns + result.back());
}

AxisMap Attention::axis_map(const Relation& relation) const {
  AxisMap map(relation);
  const bool heads_are_a_batch = broadcasts && std::ranges::max({query_order, key_order, value_order,
                                                                 result_order}) == HeadOrder::heads_first;
  for (const Operand operand : {query, key, value, mask})
    map.broadcast(relation, operand, heads_are_a_batch ? 2 : 3);
  for (const Operand list : {starts, lengths, used}) {
    if (!relation.has(list)) continue;
    const bool repeats = relation.shape(list)[0].is(1) && !relation.result().shape[0].is(1);
    map[list][0] = {repeats ? AxisUse::Kind::broadcast : AxisUse::Kind::same, 0};
  }
  return map;
}

}  // namespace rq::ops
