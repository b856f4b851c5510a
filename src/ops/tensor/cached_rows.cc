#include "ops/tensor/cached_rows.h"

#include "ops/composer.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/strided.h"

namespace rq::ops {

void require_cache_room(int64_t held, int64_t added, int64_t capacity) {
  if (held + added > capacity) {
    fail(
        "expected at most {} tokens, the cache's capacity, found {} in it and {} more; rewind or reset it, "
        "or load the model with a larger one",
        capacity, held, added);
  }
}

void CachedRows::infer_encoding(Relation& relation) const { copy_first_encoding(relation); }

void CachedRows::infer_shape(Relation& relation) const {
  const Shape& before = relation.shape(past);
  const Shape& more = relation.shape(added);
  const Shape& all = relation.shape(room);
  const int along = normalize_axis(axis, before.rank());
  require(more.may_equal(before, along) && all.may_equal(before, along) && all.may_equal(more, along),
          "expected new rows that differ from the cache's {} on axis {} alone, found {}", before, along,
          more);
  Shape shape = before;
  for (int k = 0; k < shape.rank(); ++k)
    shape[k] = k == along ? before[k] + more[k] : unify(before[k], more[k]);
  if (shape[along].known() && all[along].known())
    require_cache_room(before[along].extent(), more[along].extent(), all[along].extent());
  require(total < 0 || shape[along].may_equal(total),
          "expected a mask or a total length for the {} tokens in the cache and the {} new ones, found one "
          "for {}",
          before[along], more[along], total);
  relation.assign_shape(std::move(shape));
}

void CachedRows::evaluate(const Call& call) const {
  const View& out = call.result();
  if (out.size() == 0) return;
  const int64_t lines = AxisSplit(out.extents(), normalize_axis(axis, out.rank())).outer;
  const int64_t used = out.size() / lines;
  for (int64_t line = 0; line < lines; ++line)
    out.copy(line * used, call.operand(room), line * (call.operand(room).size() / lines), used);
}

std::vector<ValueId> CachedRows::expand(const Node& node, Builder& builder) const {
  if (!node.attribute_inputs.empty()) return {};
  Composer in(builder);
  const ValueId end =
      in.plus(in.extent_of(node.operands[past], axis), in.extent_of(node.operands[added], axis));
  return {in.add_dynamic(Slice{.starts = {0}, .axes = {axis}}, {node.operands[room]}, {{"ends", end}})};
}

}  // namespace rq::ops
