// Shorthand for writing one operator as several others.
#pragma once

#include <optional>

#include "ir/builder.h"
#include "ops/math/binary.h"
#include "ops/math/unary.h"

namespace rq::ops {

class Composer : public Builder {
 public:
  using Builder::Builder;
  explicit Composer(const Builder& builder) : Builder(builder) {}

  DType dtype(ValueId x) const { return type(x).dtype; }
  const Shape& shape(ValueId x) const { return type(x).shape; }

  /// The value of a constant that holds one integer.
  std::optional<int64_t> known_integer(ValueId x) const;
  /// Declares for a result whose extents are computed that it has the rank of x, if that is known.
  Type ranked_like(ValueId x) const;
  /// The same for a rank that is the length of a list, or `least` if that is more.
  Type ranked_by(ValueId list, int least = 0) const;

  ValueId scalar(DType dtype, double value);
  /// A scalar with x's element type.
  ValueId like(ValueId x, double value) { return scalar(dtype(x), value); }
  ValueId integer_scalar(int64_t value) { return constant(Tensor::scalar(value)); }
  ValueId integer_list(const std::vector<int64_t>& values) { return constant(Tensor::list(values)); }

  ValueId unary(UnaryFunction function, ValueId x) { return add(Unary{function}, {x}); }
  ValueId binary(BinaryFunction function, ValueId a, ValueId b) { return add(Binary{function}, {a, b}); }
  ValueId plus(ValueId a, ValueId b) { return binary(BinaryFunction::add, a, b); }
  ValueId minus(ValueId a, ValueId b) { return binary(BinaryFunction::sub, a, b); }
  ValueId times(ValueId a, ValueId b) { return binary(BinaryFunction::mul, a, b); }
  ValueId over(ValueId a, ValueId b) { return binary(BinaryFunction::div, a, b); }
  ValueId where(ValueId condition, ValueId a, ValueId b) { return add(Where{}, {condition, a, b}); }

  /// These add no node where it would change nothing.
  ValueId cast(ValueId x, DType to);
  /// A half as f32, for intermediate results that would overflow it.
  ValueId widened(ValueId x) { return is_half(dtype(x)) ? cast(x, DType::f32) : x; }
  ValueId scaled(ValueId x, double factor) { return factor == 1 ? x : times(x, like(x, factor)); }
  /// A clip by tensors of one element, of which either may be omitted.
  ValueId bounded(ValueId x, ValueId low, ValueId high);
  ValueId plus_optional(ValueId a, ValueId b) { return b == ValueId::none ? a : plus(a, b); }

  ValueId reshape(ValueId x, const Extents& shape);
  /// To a shape that the graph computes.
  ValueId reshape(ValueId x, ValueId shape);
  /// The first `kept` axes stay, and the rest become `others`, of which one may be -1.
  ValueId reshape_keeping(ValueId x, int kept, const Extents& others);
  ValueId unsqueeze(ValueId x, const Axes& axes);
  ValueId transpose(ValueId x, const Axes& order);
  /// A vector stays as it is. The rank of x may be unknown.
  ValueId swap_last_axes(ValueId x);
  ValueId slice(ValueId x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
  ValueId concat(const std::vector<ValueId>& parts, int64_t axis = 0);
  ValueId expand(ValueId x, ValueId shape);
  /// These three give a list of one: the product of a list, that of the extents of some axes, and one extent.
  ValueId product_of(ValueId list);
  ValueId count_of(ValueId x, int64_t start, int64_t end = INT64_MAX) {
    return product_of(shape_of(x, start, end));
  }
  ValueId extent_of(ValueId x, int64_t axis);
  ValueId shape_of(ValueId x, int64_t start = 0, int64_t end = INT64_MAX);
  /// 0, 1, ..., count - 1, as i64.
  ValueId positions_below(ValueId count);
  /// A vector, shaped to broadcast along `axis` of x. The rank of x may be unknown, and the axis negative.
  ValueId along_axis(ValueId vector, ValueId x, int64_t axis);
};

}  // namespace rq::ops
