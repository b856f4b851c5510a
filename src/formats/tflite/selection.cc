// Slices, gathers, and the operators that make indices or spread them out.
#include "formats/tflite/arithmetic.h"
#include "formats/tflite/scales.h"
#include "formats/tflite/sizes.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/range.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/slice.h"

namespace rq::tflite {
namespace {

using ops::BinaryFunction;

/// A NumPy subscript, taken entry by entry. Bounds that are numbers go into one slice, and computed ones into
/// another. A computed index becomes a gather, so that the result's shape does not depend on it.
class Subscript {
 public:
  Subscript(Translation& node, ValueId input) : node_(node), input_(input) {}

  int axes_left() const { return shape().rank() - fixed_.starts.size(); }

  /// As in LiteRT, a length counts from the start after that has been brought into the axis.
  Size end_after(const Size& start, const Size& length, int64_t step) const {
    return inside(start, step) + length;
  }
  void add_range(const Size& start, const Size& end, int64_t step) {
    ++rank_;
    // ONNX Runtime drops a slice from 0 to INT64_MAX whatever its step, so a converted model must not have
    // one.
    if (step > 0) return take(start, step == 1 ? end : min(end, INT32_MAX), step);
    // Going backward, a start before the axis takes nothing, and an end past it is no open end. A slice has
    // other rules for both.
    const bool starts_inside = start.known() && start.number() >= -1;
    const Size takes_any = starts_inside ? 1 : clamp(start + next_extent() + 1, 0, 1);
    take(start * takes_any, min(end, INT32_MAX - 1) * takes_any, step);
  }
  void add_whole_axes(int count) {
    for (int i = 0; i < count; ++i) add_range(0, INT64_MAX, 1);
  }
  void add_index(const Size& index) {
    const Dim& extent = shape()[next_axis()];
    dropped_.push_back(next_axis());
    if (!index.known()) {
      indices_.emplace_back(next_axis(), index);
      return take(0, INT64_MAX, 1);
    }
    require(!extent.known() || (index.number() >= -extent.extent() && index.number() < extent.extent()),
            "index {} is out of range for an extent of {}", index, extent);
    take(index, index.is(-1) ? INT64_MAX : index + 1, 1);
  }
  void add_new_axis() { added_.push_back(rank_++); }

  ValueId result() const {
    ValueId value =
        sliced(node_, cuts_ ? node_.add(fixed_, {input_}) : input_, axes_, starts_, ends_, steps_);
    for (const auto& [axis, index] : indices_)
      value = node_.add(ops::Gather{axis}, {value, index.value(node_)});
    if (!dropped_.empty()) value = node_.add(ops::Squeeze{dropped_}, {value});
    return added_.empty() ? value : node_.add(ops::Unsqueeze{added_}, {value});
  }

 private:
  const Shape& shape() const { return node_.type(input_).shape; }
  int next_axis() const {
    require(axes_left() > 0, "the bounds have more entries than the input of shape {} has axes", shape());
    return fixed_.starts.size();
  }
  Size next_extent() const { return size_of(node_, input_, next_axis()); }
  /// A bound on the next axis, counted from the front, and at most one position outside it.
  Size inside(const Size& bound, int64_t step) const {
    const Size extent = next_extent();
    const int64_t backward = step < 0 ? 1 : 0;
    return clamp(bound - clamp(bound, -1, 0) * extent, -backward, extent - backward);
  }
  void take(const Size& start, const Size& end, int64_t step) {
    require(step != 0, "expected a stride other than 0");
    const int axis = next_axis();
    const bool is_fixed = start.known() && end.known();
    fixed_.starts.push_back(is_fixed ? start.number() : 0);
    fixed_.ends.push_back(is_fixed ? end.number() : INT64_MAX);
    fixed_.steps.push_back(is_fixed ? step : 1);
    cuts_ = cuts_ || (is_fixed && !(start.is(0) && end.is(INT64_MAX) && step == 1));
    if (is_fixed) return;
    axes_.push_back(axis);
    starts_.push_back(start);
    ends_.push_back(end);
    steps_.push_back(step);
  }

  Translation& node_;
  ValueId input_;
  ops::Slice fixed_;
  bool cuts_ = false;
  /// The slice whose bounds are computed.
  Axes axes_;
  Sizes starts_;
  Sizes ends_;
  Extents steps_;
  std::vector<std::pair<int, Size>> indices_;
  /// Axes of the input, and of the result.
  Axes dropped_;
  Axes added_;
  int rank_ = 0;
};

bool marks(int32_t mask, int entry) { return ((mask >> entry) & 1) != 0; }

int count_unmarked(int32_t mask, int first, int last) {
  int count = 0;
  for (int entry = first; entry < last; ++entry) count += marks(mask, entry) ? 0 : 1;
  return count;
}

void strided_slice(Translation& node) {
  const auto& options = node.options<schema::StridedSliceOptions>();
  const Sizes starts = sizes_in(node, 1, "starts");
  const Sizes ends = sizes_in(node, 2, "ends");
  const Extents steps = node.list(3, "strides");
  require(starts.size() == ends.size() && std::ssize(starts) == steps.size(),
          "expected as many starts as ends and strides, found [{}], [{}] and {}", join(starts, ","),
          join(ends, ","), steps);

  if (options.ends_are_lengths() || options.ellipses() != 0 || options.new_axes() != 0)
    node.differs_on_board("It ignores offset, ellipsis_mask and new_axis_mask, or refuses the file.");
  Subscript subscript(node, node.input());
  for (int i = 0; i < steps.size(); ++i) {
    const int64_t near_end = steps[i] > 0 ? 0 : -1;
    const int64_t far_end = steps[i] > 0 ? INT64_MAX : INT64_MIN;
    const Size start = marks(options.open_starts(), i) ? near_end : starts[i];
    if (marks(options.ellipses(), i)) {
      subscript.add_whole_axes(subscript.axes_left() -
                               count_unmarked(options.new_axes(), i + 1, steps.size()));
    } else if (marks(options.new_axes(), i)) {
      subscript.add_new_axis();
    } else if (marks(options.dropped_axes(), i)) {
      subscript.add_index(start);
    } else {
      const Size end = options.ends_are_lengths() ? subscript.end_after(start, ends[i], steps[i]) : ends[i];
      subscript.add_range(start, marks(options.open_ends(), i) ? far_end : end, steps[i]);
    }
  }
  subscript.add_whole_axes(subscript.axes_left());
  node.define(subscript.result());
}

void range(Translation& node) {
  node.dtype_among({DType::f32, DType::i32, DType::i64});
  const auto bound = [&](int index) { return node.reshape(node.reinterpret(node.input(index), {}), {}); };
  node.define(node.add_computed(ops::Range{.counts_in_float32 = node.input_type().dtype == DType::f32},
                                {bound(0), bound(1), bound(2)}, {}, Shape::of_rank(1)));
}

/// Inputs 2 and 3 are the values for the indexed place and for the others. A negative index marks no place.
void one_hot(Translation& node) {
  const DType dtype = node.dtype_among({DType::i32, DType::i64});
  const Size depth = size_in(node, 1, "depth");
  require(!depth.known() || depth.number() >= 0, "expected a depth of at least 0, found {}", depth);
  const int rank = node.input_type().shape.rank() + 1;
  const int axis = normalize_axis(node.options<schema::OneHotOptions>().axis(), rank);
  Sizes along(rank, 1);
  along[axis] = depth;
  const ValueId places = reshaped(node, cast(node, add_positions(node, depth), dtype), along);
  const ValueId is_hot =
      compute(node, BinaryFunction::equal, node.add(ops::Unsqueeze{{axis}}, {node.input()}), places);
  const auto value = [&](int index) {
    return node.reshape(requantized(node, node.input(index), node.output_type().quantization), {});
  };
  node.define(node.add(ops::Where{}, {is_hot, value(2), value(3)}));
}

/// False while either is unknown.
bool is_less(const Size& a, const Size& b) { return a.known() && b.known() && a.number() < b.number(); }

void require_fit(const Size& length, const Size& extent) {
  require(!is_less(length, 0) && !is_less(extent, length), "a slice of {} does not fit an axis of {}", length,
          extent);
}

Sizes one_per_axis(Translation& node, int index, std::string_view what) {
  const int rank = node.input_type().shape.rank();
  require(node.input_type(index).shape == Shape{rank}, "expected {} of shape [{}], found {}", what, rank,
          node.input_type(index).shape);
  return sizes_in(node, index, what);
}

/// A size of -1 takes the rest of the axis. Where that or the size is computed, a declared extent stands for
/// it, unless an input's values decide it.
Size slice_length(const Translation& node, int axis, const Size& start, const Size& size,
                  const Size& extent) {
  if (size.known() && (!size.is(-1) || start.known())) return size.is(-1) ? extent - start : size;
  if (node.declares_extent(axis) && !node.has_given_sizes(2) && !(size.is(-1) && node.has_given_sizes(1)))
    return node.output_type().extents()[axis];
  return size - clamp(size, -1, 0) * (extent - start + 1);
}

/// A slice outside the input fails the run. So that a negative start does not count from the end, it is moved
/// further back.
void slice(Translation& node) {
  const Sizes starts = one_per_axis(node, 1, "starts");
  const Sizes sizes = one_per_axis(node, 2, "sizes");
  const Sizes extents = sizes_of(node, node.input());
  Subscript subscript(node, node.input());
  Sizes lengths;
  Axes computed;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    const Size& start = starts[axis];
    const Size& length = lengths.emplace_back(slice_length(node, axis, start, sizes[axis], extents[axis]));
    require(!start.known() ||
                (start.number() >= 0 && !is_less(length, 0) && !is_less(extents[axis], start + length)),
            "a slice of {} from position {} does not fit an axis of {}", sizes[axis], start, extents[axis]);
    require_fit(length, extents[axis]);
    if (start.known()) {
      subscript.add_range(start, sizes[axis].is(-1) ? INT64_MAX : start + length, 1);
      continue;
    }
    subscript.add_whole_axes(1);
    computed.push_back(axis);
  }
  ValueId result = subscript.result();
  // A whole axis needs no copy. Its start must be 0, and any other moves a later axis out of range.
  const auto is_whole = [&](int64_t axis) { return lengths[axis] == extents[axis]; };
  std::partition(computed.begin(), computed.end(), is_whole);
  Size strays = 0;
  for (const int64_t axis : computed) {
    const Size& start = starts[axis];
    if (is_whole(axis) && axis != computed.back()) {
      strays = strays + clamp(start, 0, 1) - clamp(start, -1, 0);
      continue;
    }
    const Size first = start + (clamp(start, -1, 0) + strays) * extents[axis];
    const ValueId indices =
        compute(node, BinaryFunction::add, first.value(node), add_positions(node, lengths[axis]));
    result = node.add(ops::Gather{axis}, {result, indices});
  }
  node.define(with_checked_shape(node, result, lengths));
}

/// The update is stretched to the whole tensor by repeating its edges, and chosen only where it belongs.
void dynamic_update_slice(Translation& node) {
  const Sizes starts = one_per_axis(node, 2, "starts");
  const Sizes extents = sizes_of(node, node.input(0));
  const Sizes sizes = sizes_of(node, node.input(1));
  require(sizes.size() == extents.size(), "expected an update of rank {}, found shape {}", extents.size(),
          node.input_type(1).shape);
  if (node.input_type(1).shape.is_empty()) {
    node.define(node.input(0));
    return;
  }
  const Quantization common = node.output_type().quantization;
  ValueId update = requantized(node, node.input(1), common);
  ValueId inside = add_scalar(node, {.dtype = DType::boolean}, 1);
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (sizes[axis] == extents[axis]) continue;
    require_fit(sizes[axis], extents[axis]);
    // By its definition, this operator moves an update that would not fit.
    const Size start = clamp(starts[axis], 0, extents[axis] - sizes[axis]);
    const ValueId offsets =
        compute(node, BinaryFunction::sub, add_positions(node, extents[axis]), start.value(node));
    const ValueId nearest = compute(node, BinaryFunction::min, node.add(ops::Clip{{.min = 0}}, {offsets}),
                                    (sizes[axis] - 1).value(node));
    update = node.add(ops::Gather{axis}, {update, nearest});
    Sizes along(extents.size(), 1);
    along[axis] = extents[axis];
    const ValueId on_axis = reshaped(node, compute(node, BinaryFunction::equal, offsets, nearest), along);
    inside = compute(node, BinaryFunction::logical_and, inside, on_axis);
  }
  node.define(node.add(ops::Where{}, {inside, update, requantized(node, node.input(0), common)}));
}

void reverse(Translation& node) {
  const Axes axes = node.list(1, "axes");
  const auto each = [&](int64_t value) { return Extents::filled(axes.size(), value); };
  node.define(
      node.add(ops::Slice{.starts = each(-1), .ends = each(INT64_MIN), .axes = axes, .steps = each(-1)},
               {node.input()}));
}

/// With leading axes that x and the indices share, each batch item has its own indices.
void gather(Translation& node) {
  const auto& options = node.options<schema::GatherOptions>();
  const Shape& data = node.input_type(0).shape;
  const Shape& listed = node.input_type(1).shape;
  const int axis = normalize_axis(options.axis(), data.rank());
  const int shared = options.batch_axes() + (options.batch_axes() < 0 ? listed.rank() : 0);
  if (shared == 0) {
    node.define(node.add(ops::Gather{axis}, {node.input(0), node.input(1)}));
    return;
  }
  require(shared > 0 && shared <= axis && shared <= listed.rank() &&
              std::equal(data.dims().begin(), data.dims().begin() + shared, listed.dims().begin(),
                         [](const Dim& a, const Dim& b) { return a.may_equal(b); }),
          "shapes {} and {} do not share {} axes before axis {}", data, listed, options.batch_axes(), axis);
  const Sizes x = sizes_of(node, node.input(0));
  const Sizes indices = sizes_of(node, node.input(1));
  const Size batch = product(x, 0, shared);
  const Axes swapped = {0, 2, 1, 3};
  const ValueId grouped = reshaped(
      node, node.input(0), {batch, product(x, shared, axis), x[axis], product(x, axis + 1, data.rank())});
  const ValueId coordinates =
      reshaped(node, node.input(1), {batch, product(indices, shared, listed.rank()), 1});
  const ValueId picked =
      node.add(ops::GatherNd{.batch_axes = 1}, {node.transpose(grouped, swapped), coordinates});
  Sizes shape(x.begin(), x.begin() + axis);
  shape.insert(shape.end(), indices.begin() + shared, indices.end());
  shape.insert(shape.end(), x.begin() + axis + 1, x.end());
  node.define(reshaped(node, node.transpose(picked, swapped), shape));
}

void gather_nd(Translation& node) { node.define(node.add(ops::GatherNd{}, {node.input(0), node.input(1)})); }

/// Of a table with scales in blocks. Each picked row is seen as [blocks, values in a block].
ValueId rows_from_blocks(Translation& node, ValueId ids) {
  const Extents table = node.input_extents(1, 2, "a table");
  const Quantization pairs = node.input_type(1).quantization;
  if (table[1] % pairs.block() != 0) unsupported("rows that end within a block");
  const int64_t blocks = table[1] / pairs.block();
  const auto of_blocks = [&](const auto& list) {
    const Tensor all = Tensor::of(std::vector<float>(list.begin(), list.end()), {table[0], blocks, 1});
    return node.add(ops::Gather{}, {node.add_constant(all), ids});
  };
  const ValueId stored = node.reshape(node.reinterpret(node.input(1), {}), {table[0], blocks, pairs.block()});
  ValueId steps = cast(node, node.add(ops::Gather{}, {stored, ids}), DType::f32);
  if (pairs.zero_point_range() != IntegerRange{0, 0})
    steps = compute(node, BinaryFunction::sub, steps, of_blocks(pairs.zero_points()));
  Sizes shape = sizes_of(node, ids);
  shape.emplace_back(table[1]);
  return reshaped(node, compute(node, BinaryFunction::mul, steps, of_blocks(pairs.scales())), shape);
}

/// Only the rows that are picked are dequantized.
void embedding_lookup(Translation& node) {
  const Type& table = node.input_type(1);
  const Quantization& pairs = table.quantization;
  const ValueId ids = node.input(0);
  const bool gives_floats = is_float(node.output_type().dtype);
  if (pairs.is_blocked())
    return node.define(cast(node, rows_from_blocks(node, ids), node.output_type().dtype));
  if (is_float(table.dtype) || (!gives_floats && !pairs.is_per_axis())) {
    const ValueId rows = node.add(ops::Gather{}, {node.input(1), ids});
    node.define(gives_floats ? cast(node, rows, node.output_type().dtype) : rows);
    return;
  }
  require(pairs && (pairs.is_per_tensor() || pairs.axis() == 0),
          "expected one scale, or one for each row, found {}", table);
  if (!is_signed(table.dtype)) unsupported("a table of {}", table.dtype);
  if (pairs.is_per_axis()) node.differs_on_board("It reads only the first scale of the table.");
  Extents column = Extents::filled(table.shape.rank(), 1);
  column[0] = pairs.size();
  const auto of_rows = [&](const auto& list) {
    const ValueId all = node.add_constant(Tensor::of(std::vector<float>(list.begin(), list.end()), column));
    return pairs.is_per_axis() ? node.add(ops::Gather{}, {all, ids}) : all;
  };
  ValueId steps = cast(node, node.add(ops::Gather{}, {node.reinterpret(node.input(1), {}), ids}), DType::f32);
  if (pairs.zero_point_range() != IntegerRange{0, 0})
    steps = compute(node, BinaryFunction::sub, steps, of_rows(pairs.zero_points()));
  const ValueId real = compute(node, BinaryFunction::mul, steps, of_rows(pairs.scales()));
  if (gives_floats) {
    node.define(cast(node, real, node.output_type().dtype));
  } else {
    define_from_floats(node, real);
  }
}

}  // namespace

void register_selection(BuiltinTable& table) {
  using enum schema::Builtin;
  table.insert({{DYNAMIC_UPDATE_SLICE, dynamic_update_slice},
                {EMBEDDING_LOOKUP, embedding_lookup},
                {GATHER, on_each_part<gather>},
                {GATHER_ND, gather_nd},
                {ONE_HOT, one_hot},
                {RANGE, range},
                {REVERSE_V2, reverse},
                {SLICE, on_each_part<slice>},
                {STRIDED_SLICE, on_each_part<strided_slice>}});
}

}  // namespace rq::tflite
