#include "ops/quant/parameters.h"

#include "base/integers.h"

namespace rq::ops {
namespace {

bool may_be_one_value(const Shape& shape) {
  return shape.rank() == 0 || (shape.rank() == 1 && shape[0].may_equal(1));
}

void check_per_axis(std::string_view role, const Shape& shape, const Shape& data, int64_t listed_axis) {
  require(shape.rank() == 1, "expected a {} of one value or one per position on an axis, found shape {}",
          role, shape);
  const int axis = normalize_axis(listed_axis, data.rank());
  require(shape[0].may_equal(data[axis]), "expected a {} of 1 or {} values for axis {} of {}, found {}", role,
          data[axis], axis, data, shape[0]);
}

void check_per_block(std::string_view role, const Shape& shape, const Shape& data,
                     const ParameterAxis& along) {
  const int axis = normalize_axis(along.axis, data.rank());
  Shape expected = data;
  expected[axis] = data[axis].known() ? Dim(ceil_div(data[axis].extent(), along.block)) : Dim();
  require(shape.may_equal(expected), "expected a {} of shape {} for blocks of {} on axis {} of {}, found {}",
          role, expected, along.block, axis, data, shape);
}

void check_parameter_shape(std::string_view role, const Shape* shape, const Shape& data,
                           const ParameterAxis& along) {
  if (shape == nullptr || may_be_one_value(*shape)) return;
  if (along.block == 0) {
    check_per_axis(role, *shape, data, along.axis);
  } else {
    check_per_block(role, *shape, data, along);
  }
}

}  // namespace

void check_parameter_dtypes(const Relation& relation, size_t first) {
  if (relation.has(first)) {
    const DType scale = relation.operand(first).dtype;
    require(is_float(scale), "expected a float scale, found {}", scale);
  }
  if (relation.has(first + 1)) {
    require(relation.has(first), "expected a scale beside the zero point");
    const DType zero_point = relation.operand(first + 1).dtype;
    require(is_integer(zero_point) && bits_of(zero_point) <= 32,
            "expected an integer zero point of at most 32 bits, found {}", zero_point);
  }
}

void check_parameter_shapes(const Shape& data, const Shape* scale, const Shape* zero_point,
                            const ParameterAxis& along) {
  require(along.block >= 0, "expected a positive block size, found {}", along.block);
  check_parameter_shape("scale", scale, data, along);
  check_parameter_shape("zero point", zero_point, data, along);
}

Parameters::Parameters(const ConstView& data, const ConstView& scale, const ConstView& zero_point,
                       const ParameterAxis& along)
    : data_(data),
      scale_(scale),
      zero_point_(zero_point),
      along_(scale ? along : ParameterAxis{data.quantization().axis(), data.quantization().block()}),
      per_tensor_(scale ? scale.size() <= 1 && zero_point.size() <= 1 : data.quantization().size() <= 1) {}

float Parameters::scale(int64_t pair) const {
  if (!scale_) return data_.quantization().scale(pair);
  return static_cast<float>(scale_.number(scale_.size() == 1 ? 0 : pair));
}

int64_t Parameters::zero_point(int64_t pair) const {
  if (!scale_) return data_.quantization().zero_point(pair);
  return zero_point_ ? zero_point_.integer(zero_point_.size() == 1 ? 0 : pair) : 0;
}

void Parameters::for_each_run(FunctionRef<void(int64_t, int64_t, int64_t)> visit) const {
  if (data_.size() == 0) return;
  if (per_tensor_) {
    visit(0, data_.size(), 0);
    return;
  }

  const int axis = normalize_axis(along_.axis, data_.rank());
  const int64_t extent = data_.extents()[axis];
  const int64_t inner = data_.extents().slice(axis + 1, data_.rank()).product();
  const int64_t rows = data_.size() / inner;
  if (along_.block == 0) {
    for (int64_t row = 0; row < rows; ++row) visit(row * inner, (row + 1) * inner, row % extent);
    return;
  }

  // A block is one run only where nothing lies inside its axis.
  const int64_t blocks = ceil_div(extent, along_.block);
  for (int64_t row = 0; row < rows;) {
    const int64_t position = row % extent;
    const int64_t first_pair = (row / extent * blocks + position / along_.block) * inner;
    const int64_t length = inner == 1 ? std::min(along_.block, extent - position) : 1;
    for (int64_t i = 0; i < inner; ++i) visit(row * inner + i, row * inner + i + length, first_pair + i);
    row += length;
  }
}

}  // namespace rq::ops
