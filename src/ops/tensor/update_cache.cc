#include "ops/tensor/update_cache.h"

#include <algorithm>

#include "ops/composer.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/scatter.h"

namespace rq::ops {

CacheWriter::CacheWriter(const UpdateCache& op, const Type& cache, const Type& rows, const Type& starts)
    : circular_(op.circular) {
  const Extents extents = cache.extents();
  const int axis = normalize_axis(op.axis, extents.size());
  lines_ = extents.slice(0, axis).product();
  lines_per_start_ = lines_ / starts.element_count();
  row_bytes_ = extents.slice(axis + 1, extents.size()).product() * bytes_of(cache.dtype);
  old_capacity_ = extents[axis];
  capacity_ = std::max(old_capacity_, op.capacity);
  count_ = rows.shape[axis].extent();
}

void CacheWriter::check(const int64_t* starts) const {
  for (int64_t i = 0; !circular_ && i < lines_ / lines_per_start_; ++i) {
    if (starts[i] < 0 || starts[i] > old_capacity_)
      fail("expected new rows that start within the {} of the past, found the position {}", old_capacity_,
           starts[i]);
    if (starts[i] + count_ > capacity_)
      fail("expected room for {} rows from position {} on, but the cache holds {}", count_, starts[i],
           capacity_);
  }
}

void CacheWriter::write(int64_t line, const void* cache, const void* rows, const int64_t* starts,
                        void* out) const {
  std::byte* const to = static_cast<std::byte*>(out) + line * capacity_ * row_bytes_;
  if (out != cache) {
    const int64_t old_bytes = old_capacity_ * row_bytes_;
    std::copy_n(static_cast<const std::byte*>(cache) + line * old_bytes, old_bytes, to);
    std::fill(to + old_bytes, to + capacity_ * row_bytes_, std::byte{0});
  }
  const std::byte* const from = static_cast<const std::byte*>(rows) + line * count_ * row_bytes_;
  const int64_t start = (starts[line / lines_per_start_] % capacity_ + capacity_) % capacity_;
  const int64_t before_end = std::min(count_, capacity_ - start);
  std::copy_n(from, before_end * row_bytes_, to + start * row_bytes_);
  std::copy_n(from + before_end * row_bytes_, (count_ - before_end) * row_bytes_, to);
}

void UpdateCache::infer_encoding(Relation& relation) const {
  const Type& held = relation.operand(cache);
  require(!held.quantization && relation.operand(rows).encoding() == held.encoding(),
          "expected a cache and new rows of the same plain numbers, found {} and {}", held,
          relation.operand(rows));
  require(relation.operand(starts).encoding() == Type{DType::i64}, "expected starts of i64, found {}",
          relation.operand(starts));
  copy_first_encoding(relation);
}

void UpdateCache::infer_shape(Relation& relation) const {
  Shape shape = relation.shape(cache);
  const Shape& added = relation.shape(rows);
  const int along = normalize_axis(axis, shape.rank());
  require(along != 0, "expected an axis after the batch's, found {}", axis);
  require(added.may_equal(shape, along),
          "expected a cache that differs from its new rows, {}, on axis {} alone, found {}", added, along,
          shape);
  for (int k = 0; k < shape.rank(); ++k) {
    if (k != along) shape[k] = unify(added[k], shape[k]);
  }
  Dim& room = shape[along];
  if (capacity > 0) room = room.known() ? Dim(std::max(room.extent(), capacity)) : Dim();
  require(!room.known() || !added[along].known() || added[along].extent() <= room.extent(),
          "expected at most {} tokens, the cache's capacity, found {} new ones", room, added[along]);
  const Shape& list = relation.shape(starts);
  require(list.rank() == 1 && (list[0].may_equal(1) || list[0].may_equal(shape[0])),
          "expected one start or one for each of {} items, found {}", shape[0], list);
  relation.assign_shape(std::move(shape));
}

void UpdateCache::evaluate(const Call& call) const {
  if (call.result().size() == 0) return;
  const CacheWriter writer(*this, call.operand(cache).type(), call.operand(rows).type(),
                           call.operand(starts).type());
  const int64_t* positions = call.operand(starts).as<int64_t>().data();
  writer.check(positions);
  for (int64_t line = 0; line < writer.lines(); ++line)
    writer.write(line, call.operand(cache).data(), call.operand(rows).data(), positions,
                 call.result().data());
}

std::vector<ValueId> UpdateCache::expand(const Node& node, Builder& builder) const {
  Composer in(builder);
  const ValueId added = node.operands[rows];
  const auto extent_of = [&](ValueId x) { return in.extent_of(x, axis); };
  if (std::ranges::count(node.attribute_inputs, "capacity", &AttributeInput::name) !=
      std::ssize(node.attribute_inputs))
    return {};
  ValueId grown = node.operands[cache];
  if (capacity > 0 || !node.attribute_inputs.empty()) {
    const ValueId wanted = node.attribute_inputs.empty()
                               ? in.integer_list({capacity})
                               : in.cast(node.attribute_inputs[0].value, DType::i64);
    const ValueId missing = in.add(Clip{{.min = 0}}, {in.minus(wanted, extent_of(grown))});
    grown = in.add_dynamic(Pad{.axes = {axis}}, {grown},
                           {{"pads", in.add(Concat{}, {in.integer_list({0}), missing})}});
  }
  const ValueId steps = in.along_axis(in.positions_below(extent_of(added)), added, axis);
  ValueId positions = in.plus(steps, in.along_axis(node.operands[starts], added, 0));
  if (circular) positions = in.binary(BinaryFunction::floor_mod, positions, extent_of(grown));
  const ValueId indices = in.add_dynamic(Expand{}, {positions}, {{"shape", in.shape_of(added)}});
  return {in.add(ScatterElements{axis}, {grown, indices, added})};
}

}  // namespace rq::ops
