#include "ops/layout/strided_copy.h"

#include "base/checked.h"
#include "ops/tensor/strided.h"

namespace rq::ops {

StridedCopy StridedCopy::simplified() const {
  const MergedAxes loops(counts, strides);
  return {.offset = offset, .counts = loops.extents, .strides = loops.strides, .shape = shape};
}

bool StridedCopy::is_identity(int64_t size) const {
  const StridedCopy simple = simplified();
  return offset == 0 && counts.product() == size && (simple.counts.empty() || simple.strides == Extents{1});
}

// An index into this copy's result has one digit for each of its counts. Each loop of `next` is cut into
// pieces that step through a single digit. That describes the whole as long as no digit ever carries.
std::optional<StridedCopy> StridedCopy::then(const StridedCopy& next) const {
  const StridedCopy inner = simplified();
  if (inner.counts.empty()) return std::nullopt;
  const Extents units = strides_of(inner.counts);
  StridedCopy result{.offset = offset, .shape = next.shape};
  Extents highest = units;
  for (int digit = 0; digit < units.size(); ++digit) {
    highest[digit] = next.offset / units[digit] % inner.counts[digit];
    result.offset += highest[digit] * inner.strides[digit];
  }
  const StridedCopy outer = next.simplified();
  for (int loop = outer.counts.size() - 1; loop >= 0; --loop) {
    for (int64_t count = outer.counts[loop], stride = outer.strides[loop]; count > 1;) {
      int digit = 0;
      while (digit + 1 < units.size() && units[digit] > stride) ++digit;
      if (stride < 0 || stride % units[digit] != 0 || result.counts.size() == limits::rank)
        return std::nullopt;
      const int64_t step = stride / units[digit];
      const int64_t piece = (count - 1) * step < inner.counts[digit] ? count : inner.counts[digit] / step;
      highest[digit] += (piece - 1) * step;
      if (piece < 2 || count % piece != 0 || highest[digit] >= inner.counts[digit]) return std::nullopt;
      result.counts.push_back(piece);
      result.strides.push_back(step * inner.strides[digit]);
      count /= piece;
      stride *= piece;
    }
  }
  std::reverse(result.counts.begin(), result.counts.end());
  std::reverse(result.strides.begin(), result.strides.end());
  return result.simplified();
}

void StridedCopy::infer_encoding(Relation& relation) const {
  const Type& source = relation.operand(0);
  if (source.quantization.size() > 1) return relation.assign_dtype(source.dtype);
  relation.copy_encoding(source);
}

void StridedCopy::infer_shape(Relation& relation) const {
  require(counts.size() == strides.size(), "expected a stride for each of the counts {}, found {}", counts,
          strides);
  require(counts.product() == shape.product(), "the counts {} do not fill the shape {}", counts, shape);
  IntegerRange read{offset, offset};
  for (int i = 0; i < counts.size(); ++i) {
    require(counts[i] >= 1, "expected positive counts, found {}", counts);
    int64_t& end = strides[i] < 0 ? read.min : read.max;
    end = checked_add(end, checked_mul(counts[i] - 1, strides[i]));
  }
  const Dim size = relation.shape(0).element_count();
  require(read.min >= 0 && (!size.known() || read.max < size.extent()), "it reads elements {} to {} of {}",
          read.min, read.max, size);
  relation.assign_shape(shape);
}

void StridedCopy::evaluate(const Call& call) const {
  copy_strided(call.result(), counts, call.operand(0), offset, strides);
}

std::vector<StridedRead> StridedCopy::strided_reads(const Extents& /*operand*/,
                                                    std::span<const Extents> /*results*/) const {
  return {{offset, counts, strides}};
}

// The outermost count must step evenly through the parts, and the first part's reads must stay within it.
bool StridedCopy::cut_batch(const Relation& relation, int64_t parts) {
  *this = simplified();
  if (counts.empty() || counts[0] % parts != 0) return false;
  counts[0] /= parts;
  shape[0] /= parts;
  int64_t lowest = offset;
  int64_t highest = offset;
  for (int axis = 0; axis < counts.size(); ++axis)
    (strides[axis] < 0 ? lowest : highest) += (counts[axis] - 1) * strides[axis];
  const int64_t size = relation.operand(0).element_count() / parts;
  return counts[0] * strides[0] == size && lowest >= 0 && highest < size;
}

}  // namespace rq::ops
