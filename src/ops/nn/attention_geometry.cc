#include "ops/nn/attention_geometry.h"

#include <algorithm>

#include "base/error.h"

namespace rq::ops {

HeadMatrices::HeadMatrices(const Extents& extents, HeadOrder order) {
  const int rank = extents.size();
  if (rank > 0) columns = extents.back();
  if (rank < 2) return;
  const Axes axes = to_heads_first(order, rank);
  const Extents ordered = extents.permuted(axes);
  // An empty tensor may have no address to move on from.
  const Extents all_strides =
      extents.product() == 0 ? Extents::filled(rank, 0) : strides_of(extents).permuted(axes);
  leading = ordered.slice(0, rank - 2);
  strides = all_strides.slice(0, rank - 2);
  rows = ordered[rank - 2];
  row_stride = rows == 1 ? 0 : all_strides[rank - 2];
}

// An axis with fewer positions than the result's repeats each of them, which covers broadcasting and groups.
int64_t HeadMatrices::offset(int64_t index, const Extents& heads) const {
  int64_t sum = 0;
  for (int own = leading.size() - 1, axis = heads.size() - 1; own >= 0; --own, --axis) {
    if (leading[own] != 1) sum += index % heads[axis] / (heads[axis] / leading[own]) * strides[own];
    index /= heads[axis];
  }
  return sum;
}

AttentionGeometry::AttentionGeometry(const Attention& op, FunctionRef<const Type*(size_t)> type_of,
                                     const Type& result_type)
    : query(type_of(Attention::query)->extents(), op.query_order),
      key(type_of(Attention::key)->extents(), op.key_order),
      value(type_of(Attention::value)->extents(), op.value_order),
      result(result_type.extents(), op.result_order),
      before_(op.before),
      after_(op.after) {
  if (const Type* type = type_of(Attention::mask)) mask = {type->extents(), HeadOrder::heads_first};
  if (const Type* type = type_of(Attention::starts)) start_count_ = type->element_count();
  if (const Type* type = type_of(Attention::lengths)) length_count_ = type->element_count();
}

int64_t AttentionGeometry::group() const {
  const auto heads_of = [](const HeadMatrices& each) {
    return each.leading.empty() ? 1 : each.leading.back();
  };
  return heads_of(result) / std::max(heads_of(key), heads_of(value));
}

void AttentionGeometry::check(const KeyLists& lists) const {
  const auto check_length = [](int64_t length, int64_t keys) {
    if (length < 0 || length > keys)
      fail("expected a length from 0 to the {} keys that there is room for, found {}", keys, length);
  };
  const int64_t keys = key_count(lists);
  check_length(keys, key.rows);
  for (int64_t i = 0; i < length_count_; ++i) check_length(lists.lengths[i], keys);
  if (mask.columns != 1 && mask.columns != keys)
    fail("expected a mask for {} keys, found one for {}", keys, mask.columns);
}

KeyRange AttentionGeometry::visible_keys(int64_t item, int64_t row, const KeyLists& lists) const {
  // Windows and extents are at most `limits::extent`, so any start beyond this one sees the same keys.
  constexpr int64_t far = 4 * limits::extent;
  const int64_t start = start_count_ == 0 ? 0 : lists.starts[start_count_ == 1 ? 0 : item];
  const int64_t position = std::clamp(start, -far, far) + row;
  const int64_t length = length_count_ == 0 ? key_count(lists) : lists.lengths[length_count_ == 1 ? 0 : item];
  const int64_t end = after_ < 0 ? length : std::clamp<int64_t>(position + after_ + 1, 0, length);
  return {before_ < 0 ? 0 : std::clamp<int64_t>(position - before_, 0, end), end};
}

}  // namespace rq::ops
