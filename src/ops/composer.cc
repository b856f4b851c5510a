#include "ops/composer.h"

#include "ops/math/reduce.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/range.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/shape_of.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"

namespace rq::ops {

std::optional<int64_t> Composer::known_integer(ValueId x) const {
  const Tensor* known = graph().constant(x);
  if (known == nullptr || known->view().size() != 1 || !is_integer(dtype(x))) return std::nullopt;
  return known->view().integer(0);
}

Type Composer::ranked_like(ValueId x) const {
  return {.shape = shape(x).ranked() ? Shape::of_rank(shape(x).rank()) : Shape()};
}

Type Composer::ranked_by(ValueId list, int least) const {
  const Dim length = shape(list).element_count();
  const bool is_rank = length.known() && length.extent() <= limits::rank;
  return {.shape = is_rank ? Shape::of_rank(std::max<int64_t>(length.extent(), least)) : Shape()};
}

ValueId Composer::scalar(DType dtype, double value) {
  require(dtype != DType::unknown, "expected an input with a known element type");
  return constant(Tensor::make({dtype, Shape::scalar()}, [&](const View& out) { out.set_number(0, value); }));
}

ValueId Composer::cast(ValueId x, DType to) {
  return dtype(x) == to ? x : add(Cast{.to = to, .is_implicit = is_half(to)}, {x});
}

ValueId Composer::bounded(ValueId x, ValueId low, ValueId high) {
  for (const auto& [function, bound] : {std::pair(BinaryFunction::max, low), {BinaryFunction::min, high}}) {
    if (bound == ValueId::none) continue;
    const ValueId single = shape(bound) == Shape::scalar() ? bound : reshape(bound, Extents());
    x = binary(function, x, cast(single, dtype(x)));
  }
  return x;
}

ValueId Composer::reshape(ValueId x, const Extents& shape) { return add(Reshape{shape}, {x}); }

ValueId Composer::reshape(ValueId x, ValueId shape) {
  return add_dynamic(Reshape{}, {x}, {{"shape", shape}}, ranked_by(shape));
}

ValueId Composer::reshape_keeping(ValueId x, int kept, const Extents& others) {
  Extents target = Extents::filled(kept, 0);
  for (const int64_t extent : others) target.push_back(extent);
  return add(Reshape{.shape = target, .zero_copies = true}, {x});
}

ValueId Composer::unsqueeze(ValueId x, const Axes& axes) { return add(Unsqueeze{axes}, {x}); }

ValueId Composer::swap_last_axes(ValueId x) {
  if (shape(x).ranked()) {
    Axes order = Axes::iota(shape(x).rank());
    if (order.size() > 1) std::swap(order[order.size() - 2], order.back());
    return transpose(x, order);
  }
  const ValueId matrix = shape_of(unsqueeze(x, {0}), -2);
  const ValueId stack = add_dynamic(Reshape{}, {x}, {{"shape", concat({count_of(x, 0, -2), matrix})}},
                                    {.shape = Shape::of_rank(3)});
  const ValueId swapped = slice(shape_of(x, -2), 0, -1, INT64_MIN, -1);
  return reshape(transpose(stack, {0, 2, 1}), concat({shape_of(x, 0, -2), swapped}));
}

ValueId Composer::slice(ValueId x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return add(Slice{{start}, {end}, {axis}, step == 1 ? Extents() : Extents{step}}, {x});
}

ValueId Composer::concat(const std::vector<ValueId>& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : add(Concat{axis}, parts);
}

ValueId Composer::expand(ValueId x, ValueId shape) {
  const Shape& own = this->shape(x);
  return add_dynamic(Expand{}, {x}, {{"shape", shape}}, own.ranked() ? ranked_by(shape, own.rank()) : Type());
}

ValueId Composer::product_of(ValueId list) {
  return add(Reduce{.function = Reduction::product, .keep_axes = true}, {list});
}

ValueId Composer::extent_of(ValueId x, int64_t axis) {
  normalize_axis(axis, limits::rank);
  return shape_of(x, axis, axis == -1 ? INT64_MAX : axis + 1);
}

ValueId Composer::transpose(ValueId x, const Axes& order) {
  return order == Axes::iota(order.size()) ? x : add(Transpose{order}, {x});
}

ValueId Composer::shape_of(ValueId x, int64_t start, int64_t end) { return add(ShapeOf{start, end}, {x}); }

ValueId Composer::positions_below(ValueId count) {
  return add(Range{}, {scalar(DType::i64, 0), count, scalar(DType::i64, 1)});
}

ValueId Composer::along_axis(ValueId vector, ValueId x, int64_t axis) {
  const int rank = shape(x).ranked() ? shape(x).rank() : limits::rank;
  const int position = normalize_axis(axis, rank);
  if (shape(x).ranked() || axis < 0) {
    Extents column = Extents::filled(rank - position, 1);
    column[0] = -1;
    return reshape(vector, column);
  }
  const ValueId ones = add(Clip{{.min = 1, .max = 1}}, {shape_of(x, axis + 1)});
  return reshape(vector, add(Concat{}, {integer_list({-1}), ones}));
}

}  // namespace rq::ops
