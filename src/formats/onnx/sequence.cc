#include "formats/onnx/sequence.h"

#include "ir/regions.h"
#include "ops/math/cumulative.h"
#include "ops/math/reduce.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/scatter.h"
#include "ops/tensor/slice.h"

namespace rq::onnx {
namespace {

ValueId as_list(Composer& node, ValueId x) {
  return node.add(ops::Reshape{{-1}}, {x}, {.shape = Shape::of_rank(1)});
}

ValueId picked(Composer& node, ValueId list, ValueId positions) {
  return node.add(ops::Gather{}, {list, positions});
}

ValueId sum_of_list(Composer& node, ValueId list) { return node.add(ops::Reduce{.keep_axes = true}, {list}); }

ValueId starts_of(Composer& node, ValueId lengths) {
  return node.add(ops::CumulativeSum{{.exclusive = true}}, {lengths});
}

ValueId count_up(Composer& node, ValueId count) {
  return node.positions_below(node.reshape(count, Extents()));
}

ValueId between(Composer& node, ValueId list, ValueId start, ValueId end) {
  return node.add_dynamic(ops::Slice{}, {list}, {{"starts", start}, {"ends", end}},
                          {.shape = Shape::of_rank(1)});
}

/// Only the run's length decides a shape, so a loop over runs of one length keeps its plan.
ValueId run_at(Composer& node, const Runs& runs, ValueId position) {
  const ValueId start = picked(node, starts_of(node, runs.lengths), position);
  return picked(node, runs.joined, node.plus(count_up(node, picked(node, runs.lengths, position)), start));
}

Runs runs_between(Composer& node, const Runs& runs, ValueId start, ValueId end) {
  const auto elements_before = [&](ValueId position) {
    return sum_of_list(node, between(node, runs.lengths, node.integer_list({0}), position));
  };
  return {between(node, runs.joined, elements_before(start), elements_before(end)),
          between(node, runs.lengths, start, end)};
}

/// `list`, as long as all of `differences` are 0. Otherwise the run fails, on an index that is out of range.
ValueId if_all_zero(Composer& node, ValueId differences, ValueId list) {
  const ValueId total = sum_of_list(node, as_list(node, node.unary(ops::UnaryFunction::abs, differences)));
  return node.plus(list, picked(node, node.integer_list({0}), total));
}

/// `shape` with `extents` in the place of `axis`.
ValueId with_axis(Composer& node, ValueId shape, int64_t axis, ValueId extents) {
  const ValueId after = axis == -1 ? node.integer_list({}) : node.slice(shape, 0, axis + 1, INT64_MAX);
  return node.concat({node.slice(shape, 0, 0, axis), extents, after});
}

/// Tensors that are joined along an inner axis lie side by side, as matrices of `rows` rows with these
/// `sizes`. This gives for each element of the joined matrix where it lies among their packed elements. In
/// column c of a matrix that starts at column s and has w columns, row r is at rows * s + r * w + (c - s).
ValueId packed_places(Composer& node, ValueId sizes, ValueId rows) {
  const ValueId one = node.integer_list({1});
  const ValueId widths = node.over(sizes, node.binary(BinaryFunction::max, rows, one));
  const ValueId starts = starts_of(node, widths);
  const ValueId width = sum_of_list(node, widths);
  // A mark at the end of each matrix, so that the marks up to a column count the matrices before it.
  const ValueId marks = node.add(ops::ScatterElements{.combination = ops::Combination::add},
                                 {node.expand(node.integer_list({0}), node.plus(width, one)),
                                  node.plus(starts, widths), node.expand(one, node.shape_of(widths))});
  const ValueId matrices = node.slice(node.add(ops::CumulativeSum{}, {marks}), 0, 0, -1);
  const ValueId in_first_row =
      node.plus(node.times(picked(node, starts, matrices), node.minus(rows, one)), count_up(node, width));
  const ValueId row_offsets =
      node.times(node.unsqueeze(count_up(node, rows), {1}), picked(node, widths, matrices));
  return as_list(node, node.plus(row_offsets, in_first_row));
}

/// A row of extents for each tensor.
ValueId all_shapes(Composer& node, const PackedSequence& sequence, ValueId first) {
  return node.reshape(sequence.extents.joined,
                      node.concat({node.shape_of(sequence.extents.lengths), node.shape_of(first)}));
}

ValueId first_shape(Composer& node, const PackedSequence& sequence) {
  return run_at(node, sequence.extents, node.scalar(DType::i64, 0));
}

}  // namespace

ValueId Sequences::add(Graph& graph, Sequence sequence) {
  return sequences_.emplace(add_placeholders(graph, {Type()})[0], std::move(sequence)).first->first;
}

const Sequence& Sequences::at(ValueId value) const {
  require(contains(value), "expected a sequence, found a tensor");
  return sequences_.at(value);
}

PackedSequence packed(Composer& node, const Sequence& sequence) {
  const auto* listed = std::get_if<ListedSequence>(&sequence);
  if (listed == nullptr) return std::get<PackedSequence>(sequence);
  if (listed->items.empty()) {
    const ValueId none = node.integer_list({});
    return {{node.constant(Tensor::make({listed->dtype, {0}}, [](const View&) {})), none}, {none, none}};
  }
  std::vector<PackedSequence> each;
  for (const ValueId item : listed->items) {
    const ValueId elements = as_list(node, item);
    const ValueId shape = as_list(node, node.shape_of(item));
    each.push_back({{elements, node.shape_of(elements)}, {shape, node.shape_of(shape)}});
  }
  return joined(node, each);
}

PackedSequence joined(Composer& node, const std::vector<PackedSequence>& sequences) {
  PackedSequence::Parts parts{};
  for (size_t i = 0; i < parts.size(); ++i) {
    std::vector<ValueId> lists;
    lists.reserve(sequences.size());
    for (const PackedSequence& sequence : sequences) lists.push_back(sequence.parts()[i]);
    parts[i] = node.concat(lists);
  }
  return PackedSequence::of(parts);
}

PackedSequence part_of(Composer& node, const PackedSequence& sequence, ValueId start, ValueId end) {
  return {runs_between(node, sequence.elements, start, end),
          runs_between(node, sequence.extents, start, end)};
}

ValueId tensor_at(Composer& node, const PackedSequence& sequence, ValueId position) {
  return node.reshape(run_at(node, sequence.elements, position), run_at(node, sequence.extents, position));
}

ValueId concatenated(Composer& node, const PackedSequence& sequence, int64_t axis) {
  const ValueId shape = first_shape(node, sequence);
  const ValueId shapes = all_shapes(node, sequence, shape);
  const ValueId extents =
      node.add(ops::Gather{1}, {shapes, node.scalar(DType::i64, static_cast<double>(axis))});
  ValueId elements = sequence.elements.joined;
  if (axis != 0)
    elements = picked(
        node, elements,
        packed_places(node, sequence.elements.lengths, node.product_of(node.slice(shape, 0, 0, axis))));
  const ValueId differences =
      node.times(node.minus(shapes, shape), with_axis(node, shape, axis, node.integer_list({0})));
  return node.reshape(
      elements, with_axis(node, shape, axis, if_all_zero(node, differences, sum_of_list(node, extents))));
}

ValueId stacked(Composer& node, const PackedSequence& sequence, int64_t axis) {
  const ValueId shape = first_shape(node, sequence);
  const int64_t cut = axis >= 0 ? axis : axis == -1 ? INT64_MAX : axis + 1;
  const ValueId before = node.slice(shape, 0, 0, cut);
  const ValueId after = node.slice(shape, 0, cut, INT64_MAX);
  const ValueId count = if_all_zero(node, node.minus(all_shapes(node, sequence, shape), shape),
                                    node.shape_of(sequence.elements.lengths));
  const ValueId stack = node.reshape(sequence.elements.joined,
                                     node.concat({count, node.product_of(before), node.product_of(after)}));
  return node.reshape(node.transpose(stack, {1, 0, 2}), node.concat({before, count, after}));
}

PackedSequence split(Composer& node, ValueId x, int64_t axis, ValueId lengths, bool keeps_axis) {
  const ValueId shape = as_list(node, node.shape_of(x));
  lengths = if_all_zero(node, node.minus(sum_of_list(node, lengths), node.extent_of(x, axis)), lengths);
  const ValueId other_extents = with_axis(node, shape, axis, node.integer_list({}));
  const ValueId sizes = node.times(lengths, node.product_of(other_extents));
  ValueId elements = as_list(node, x);
  if (axis != 0)
    elements = node.add(ops::ScatterElements{},
                        {elements, packed_places(node, sizes, node.count_of(x, 0, axis)), elements});

  // A row of extents for each part.
  ValueId row = other_extents;
  ValueId rows = node.plus(node.times(node.unsqueeze(lengths, {1}), node.integer_list({0})), row);
  if (keeps_axis) {
    row = with_axis(node, shape, axis, node.integer_list({0}));
    const ValueId on_axis = with_axis(node, node.minus(shape, shape), axis, node.integer_list({1}));
    rows = node.plus(node.times(node.unsqueeze(lengths, {1}), on_axis), row);
  }
  return {{elements, sizes}, {as_list(node, rows), node.expand(node.shape_of(row), node.shape_of(lengths))}};
}

}  // namespace rq::onnx
