// Operators that write values to places that indices name, and those that find or rearrange such places.
#include <algorithm>
#include <bit>
#include <limits>

#include "formats/tflite/arithmetic.h"
#include "formats/tflite/scales.h"
#include "formats/tflite/sizes.h"
#include "ops/math/reduce.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/range.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/scatter.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/unique.h"

namespace rq::tflite {
namespace {

using ops::BinaryFunction;
using ops::Combination;

/// Updates at one place add up.
void scatter_nd(Translation& node) {
  const bool is_quantized = static_cast<bool>(node.input_type(1).quantization);
  const ValueId updates = is_quantized ? as_floats(node, node.input(1)) : node.input(1);
  const bool is_boolean = node.type(updates).dtype == DType::boolean;
  const ValueId terms = is_boolean ? cast(node, updates, DType::i32) : updates;
  const ValueId zeros = expanded(node, add_scalar(node, node.type(terms), 0), shape_from(node, 2));
  const ValueId sums = node.add(ops::ScatterNd{Combination::add}, {zeros, node.input(0), terms});
  if (is_quantized) return define_from_floats(node, sums);
  node.define(is_boolean ? cast(node, sums, DType::boolean) : sums);
}

/// The inputs are the places, the shape, one value for all places or one for each, and the value elsewhere.
void sparse_to_dense(Translation& node) {
  const Quantization common = node.output_type().quantization;
  const auto stored = [&](int index) {
    return node.reinterpret(requantized(node, node.input(index), common), {});
  };
  const ValueId places =
      node.input_type(0).shape.rank() == 2 ? node.input(0) : node.reshape(node.input(0), {-1, 1});
  const ValueId background = expanded(node, node.reshape(stored(3), {}), shape_from(node, 1));
  const ValueId values = expanded(node, stored(2), {size_of(node, places, 0)});
  node.define(node.add(ops::ScatterNd{}, {background, places, values}));
}

/// What an empty segment gets.
double neutral_value(Combination combination, DType dtype) {
  if (combination == Combination::add || combination == Combination::mul)
    return combination == Combination::add ? 0 : 1;
  const double largest = dtype == DType::f32 ? double{std::numeric_limits<float>::max()} : double{INT32_MAX};
  if (combination == Combination::min) return largest;
  return dtype == DType::f32 ? -largest : INT32_MIN;
}

/// Input 1 has the segment of each position on the leading axes of input 0. The values of a negative segment
/// are dropped: they go to an extra first row.
void combine_segments(Translation& node, Combination combination, const Size& count) {
  const DType dtype = node.dtype_among({DType::f32, DType::i32});
  const int leading = node.input_type(1).shape.rank();
  Sizes shape = sizes_of(node, node.input(0));
  require(leading <= std::ssize(shape), "segments of shape {} do not fit data of shape {}",
          node.input_type(1).shape, node.input_type(0).shape);
  shape.erase(shape.begin(), shape.begin() + leading);
  shape.insert(shape.begin(), count + 1);
  const ValueId ids = node.add(ops::Unsqueeze{{-1}}, {cast(node, node.input(1), DType::i64)});
  const ValueId rows =
      node.add(ops::Clip{{.min = 0}}, {compute(node, BinaryFunction::add, ids, Size(1).value(node))});
  const ValueId empty =
      expanded(node, add_scalar(node, {.dtype = dtype}, neutral_value(combination, dtype)), shape);
  const ValueId all = node.add(ops::ScatterNd{combination}, {empty, rows, node.input(0)});
  node.define(node.add(ops::Slice{.starts = {1}, .ends = {INT64_MAX}}, {all}));
}

template <Combination How>
void unsorted_segments(Translation& node) {
  combine_segments(node, How, size_in(node, 2, "number of segments"));
}

/// The last segment decides how many there are.
void segment_sum(Translation& node) {
  const Shape& shape = node.input_shape(1, 1, "segments");
  if (shape.is_empty()) return combine_segments(node, Combination::add, 0);
  if (node.constant(node.input(1)) != nullptr)
    return combine_segments(node, Combination::add, Size(node.integers(1, "segments").back()) + 1);
  // A leading -1 stands in for the last of none.
  const ValueId ids = padded(node, {}, {1, 0}, {cast(node, node.input(1), DType::i64), Size(-1).value(node)});
  const Size last(node, node.add(ops::Slice{.starts = {-1}, .ends = {INT64_MAX}}, {ids}));
  combine_segments(node, Combination::add, last + 1);
}

/// The coordinates of each element that is not 0, a row for each.
void where(Translation& node) {
  if (node.input_type().quantization.zero_point_range() != IntegerRange{0, 0}) unsupported("a zero point");
  const Shape columns{node.input_type().shape.rank(), Dim()};
  const ValueId found = node.add_computed(ops::NonZero{}, {node.reinterpret(node.input(), {})}, {}, columns);
  node.define(node.transpose(found, {1, 0}));
}

/// The distinct values of a list, in the order of their first appearance, and which of them each value is.
void unique(Translation& node) {
  const Type each{.shape = node.input_shape(0, 1, "a list")};
  const Type distinct{.shape = Shape::of_rank(1)};
  const std::vector<ValueId> found = node.add_multi(
      ops::Unique{.sorted = false}, {node.reinterpret(node.input(), {})}, {distinct, each, distinct});
  node.define(node.add(ops::Gather{}, {node.input(), found[ops::Unique::firsts]}));
  node.define(cast(node, found[ops::Unique::inverse], node.output_type(1).dtype), 1);
}

/// [rows, columns], true on the diagonal.
ValueId diagonal_mask(Translation& node, const Size& rows, const Size& columns) {
  const ValueId down = node.add(ops::Unsqueeze{{1}}, {add_positions(node, rows)});
  return compute(node, BinaryFunction::equal, down, add_positions(node, columns));
}

void matrix_diag(Translation& node) {
  const Type result = node.output_type();
  const Size count = size_of(node, node.input(), normalize_axis(-1, node.input_type().shape.rank()));
  const ValueId column =
      node.add(ops::Unsqueeze{{-1}}, {requantized(node, node.input(), result.quantization)});
  node.define(node.add(ops::Where{}, {diagonal_mask(node, count, count), column,
                                      add_scalar(node, result, result.quantization.zero_point())}));
}

void matrix_set_diag(Translation& node) {
  const Quantization common = node.output_type().quantization;
  const Sizes shape = sizes_of(node, node.input(0));
  const int last = normalize_axis(-2, static_cast<int>(shape.size()));
  node.input_shape(1, last + 1, "diagonals");
  const Size missing = shape[last] - min(shape[last], shape.back());
  const ValueId entries =
      padded(node, {.axes = {last}}, {0, missing}, {requantized(node, node.input(1), common)});
  node.define(node.add(
      ops::Where{}, {diagonal_mask(node, shape[last], shape.back()),
                     node.add(ops::Unsqueeze{{-1}}, {entries}), requantized(node, node.input(0), common)}));
}

/// Input 1 says for each batch item how many leading steps are reversed.
void reverse_sequence(Translation& node) {
  const auto& options = node.options<schema::ReverseSequenceOptions>();
  const Sizes shape = sizes_of(node, node.input());
  const int rank = node.input_type().shape.rank();
  const int time = normalize_axis(options.time_axis(), rank);
  const int batch = normalize_axis(options.batch_axis(), rank);
  require(time != batch, "expected different axes for time and the batch, found {} for both", time);
  const auto along = [&](int axis, ValueId list) {
    Sizes extents(shape.size(), 1);
    extents[axis] = shape[axis];
    return with_checked_shape(node, list, extents);
  };
  const ValueId steps = along(time, add_positions(node, shape[time]));
  const ValueId lengths = along(batch, cast(node, node.input(1), DType::i64));
  const ValueId from_end = compute(node, BinaryFunction::sub,
                                   compute(node, BinaryFunction::sub, lengths, steps), Size(1).value(node));
  const ValueId sources =
      node.add(ops::Where{}, {compute(node, BinaryFunction::less, steps, lengths), from_end, steps});
  node.define(node.add(ops::GatherElements{time}, {node.input(), expanded(node, sources, shape)}));
}

/// The number of boundaries that each value has reached, by a binary search.
void bucketize(Translation& node) {
  const DType dtype = node.dtype_among({DType::f32, DType::f64, DType::i32, DType::i64});
  const DType common = dtype == DType::f64 ? dtype : DType::f32;
  const std::span<const float> listed = span_of(node.options<schema::BucketizeOptions>().boundaries());
  require(std::ranges::is_sorted(listed), "expected rising boundaries");
  std::vector<float> table(listed.begin(), listed.end());
  table.resize(std::bit_ceil(listed.size() + 1), std::numeric_limits<float>::infinity());
  const ValueId boundaries = cast(node, node.add_constant(Tensor::list(table)), common);
  const auto integer = [&](size_t value) {
    return node.add_constant(Tensor::scalar(static_cast<int32_t>(value)));
  };
  const ValueId x = cast(node, node.input(), common);
  ValueId reached = cast(node, compute(node, BinaryFunction::less, x, x), DType::i32);
  for (size_t step = table.size() / 2; step > 0; step /= 2) {
    const ValueId last = compute(node, BinaryFunction::add, reached, integer(step - 1));
    const ValueId is_below =
        compute(node, BinaryFunction::less, x, node.add(ops::Gather{}, {boundaries, last}));
    reached = node.add(ops::Where{},
                       {is_below, reached, compute(node, BinaryFunction::add, reached, integer(step))});
  }
  node.define(compute(node, BinaryFunction::min, reached, integer(listed.size())));
}

}  // namespace

void register_scattering(BuiltinTable& table) {
  using enum schema::Builtin;
  table.insert({{BUCKETIZE, bucketize},
                {MATRIX_DIAG, matrix_diag},
                {MATRIX_SET_DIAG, matrix_set_diag},
                {REVERSE_SEQUENCE, reverse_sequence},
                {SCATTER_ND, scatter_nd},
                {SEGMENT_SUM, segment_sum},
                {SPARSE_TO_DENSE, sparse_to_dense},
                {UNIQUE, unique},
                {UNSORTED_SEGMENT_MAX, unsorted_segments<Combination::max>},
                {UNSORTED_SEGMENT_MIN, unsorted_segments<Combination::min>},
                {UNSORTED_SEGMENT_PROD, unsorted_segments<Combination::mul>},
                {UNSORTED_SEGMENT_SUM, unsorted_segments<Combination::add>},
                {WHERE, where}});
}

}  // namespace rq::tflite
