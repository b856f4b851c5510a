// StableHLO's gather and scatter, which converters from JAX and PyTorch write for the indexing that no other
// builtin does.
#include "formats/tflite/stablehlo.h"

#include <algorithm>
#include <map>

#include "formats/tflite/arithmetic.h"
#include "formats/tflite/scales.h"
#include "formats/tflite/sizes.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/scatter.h"
#include "ops/tensor/slice.h"

namespace rq::tflite {
namespace {

using ops::BinaryFunction;

/// Input 1 has the start of each of some windows in input 0. All their elements together form one tensor,
/// which a gather gives and a scatter takes.
///
/// The operand is seen as a matrix, whose rows are made of the trailing axes that every window covers whole.
/// The windows are then a list of rows.
class IndexedWindows {
 public:
  struct Numbers {
    Axes window_axes;     ///< Those of the windows' tensor that run within a window.
    Axes collapsed_axes;  ///< Those of the operand on which a window has one element, and no axis.
    Axes indexed_axes;    ///< Those of the operand that the entries of a start are for.
    int64_t start_axis;   ///< That of input 1 along which a start lies. Past the last, a start has one entry.
  };

  IndexedWindows(Translation& node, const Numbers& numbers, const Extents& sizes)
      : node_(node), operand_(sizes_of(node, node.input(0))), sizes_(sizes), row_axis_(sizes.size()) {
    const int rank = node.input_type(0).shape.rank();
    require(sizes.size() == rank, "expected windows of rank {}, found {}", rank, sizes);
    indexed_ = normalize_axes(numbers.indexed_axes, rank);
    read_starts(numbers.start_axis);
    const Axes collapsed = normalize_axes(numbers.collapsed_axes, rank);
    for (int axis = 0; axis < rank; ++axis) {
      require(sizes[axis] >= 0 && (!operand_[axis].known() || sizes[axis] <= operand_[axis].number()),
              "windows of {} do not fit an input of shape {}", sizes, node.input_type(0).shape);
      if (!collapsed.contains(axis)) shape_.emplace_back(sizes[axis]);
    }
    const int total = static_cast<int>(shape_.size());
    const Axes inner = normalize_axes(numbers.window_axes, total);
    for (int axis = 0; axis < total; ++axis) {
      if (!inner.contains(axis)) order_.push_back(axis);
    }
    require(inner.size() == rank - collapsed.size(), "expected {} axes within a window, found {}",
            rank - collapsed.size(), inner);
    for (const int64_t axis : inner) order_.push_back(axis);
    while (row_axis_ > 0 && !indexed_.contains(row_axis_ - 1) &&
           operand_[row_axis_ - 1].is(sizes[row_axis_ - 1]))
      --row_axis_;
  }

  ValueId operand_rows(ValueId operand) const {
    return reshaped(node_, operand, {row_count(), row_length()});
  }
  Size row_count() const { return product(operand_, 0, row_axis_); }

  ValueId rows_from_windows(ValueId windows) const {
    require(node_.type(windows).shape.rank() == order_.size(), "expected updates of rank {}, found shape {}",
            order_.size(), node_.type(windows).shape);
    const ValueId ordered = with_checked_shape(node_, node_.transpose(windows, order_), shape_);
    return reshaped(node_, ordered,
                    {size_of(node_, starts_, 0) * sizes_.slice(0, row_axis_).product(), row_length()});
  }
  ValueId windows_from_rows(ValueId rows) const {
    return node_.transpose(reshaped(node_, rows, shape_), inverse_permutation(order_));
  }

  /// The row of the operand for each row of the windows. A window that reaches outside is moved inside if
  /// `moves_inside`. Otherwise its rows that lie outside become `row_count()`.
  ValueId row_indices(bool moves_inside) const {
    ValueId rows = expanded(node_, Size(0).value(node_), {size_of(node_, starts_, 0), 1});
    ValueId inside = add_scalar(node_, {.dtype = DType::boolean}, 1);
    for (int axis = 0; axis < row_axis_; ++axis) {
      // The positions on this axis, for every row of every window.
      const ValueId positions = with(BinaryFunction::add, start_on(axis, moves_inside), offsets_on(axis));
      const ValueId fits = with(BinaryFunction::equal, positions, bounded(positions, operand_[axis] - 1));
      inside = with(BinaryFunction::logical_and, inside, fits);
      rows =
          with(BinaryFunction::add, with(BinaryFunction::mul, rows, operand_[axis].value(node_)), positions);
    }
    if (!moves_inside) rows = node_.add(ops::Where{}, {inside, rows, row_count().value(node_)});
    return node_.add(ops::Flatten{2}, {rows});  // [rows, 1]
  }

 private:
  void read_starts(int64_t start_axis) {
    ValueId starts = cast(node_, node_.input(1), DType::i64);
    if (start_axis == node_.type(starts).shape.rank()) starts = node_.add(ops::Unsqueeze{{-1}}, {starts});
    const int rank = node_.type(starts).shape.rank();
    Axes order = Axes::iota(rank);
    const int along = normalize_axis(start_axis, rank);
    std::rotate(order.begin() + along, order.begin() + along + 1, order.end());
    starts = node_.transpose(starts, order);
    shape_ = sizes_of(node_, starts);
    require(shape_.back().is(indexed_.size()), "expected starts of {} entries, found {}", indexed_.size(),
            shape_.back());
    shape_.pop_back();
    starts_ = node_.add(ops::Flatten{rank - 1}, {starts});
  }

  /// [windows, 1], or [1] on an axis that is not indexed.
  ValueId start_on(int axis, bool moves_inside) const {
    const int64_t entry = std::ranges::find(indexed_, axis) - indexed_.begin();
    if (entry == indexed_.size()) return Size(0).value(node_);
    const ValueId start =
        node_.add(ops::Slice{.starts = {entry}, .ends = {entry + 1}, .axes = {1}}, {starts_});
    return moves_inside ? bounded(start, operand_[axis] - sizes_[axis]) : start;
  }

  /// For each row of one window, its position on `axis` within the window.
  ValueId offsets_on(int axis) const {
    const Extents rows = sizes_.slice(0, row_axis_);
    Extents along = Extents::filled(row_axis_, 1);
    along[axis] = rows[axis];
    const ValueId positions = node_.reshape(add_positions(node_, rows[axis]), along);
    return node_.reshape(expanded(node_, positions, Sizes(rows.begin(), rows.end())), {rows.product()});
  }

  ValueId bounded(ValueId x, const Size& last) const {
    return with(BinaryFunction::min, node_.add(ops::Clip{{.min = 0}}, {x}), last.value(node_));
  }
  ValueId with(BinaryFunction function, ValueId a, ValueId b) const { return compute(node_, function, a, b); }
  int64_t row_length() const { return sizes_.slice(row_axis_, sizes_.size()).product(); }

  Translation& node_;
  Sizes operand_;
  Extents sizes_;
  int row_axis_;
  Axes indexed_;
  /// i64 [windows, entries].
  ValueId starts_ = ValueId::none;
  /// The windows' tensor with the axes within a window last, and the order of its own axes that gives that.
  Sizes shape_;
  Axes order_;
};

void stablehlo_gather(Translation& node) {
  const auto& options = node.more_options<schema::HloGatherOptions>();
  const IndexedWindows windows(node,
                               {extents_of(options.window_axes()), extents_of(options.collapsed_axes()),
                                extents_of(options.indexed_axes()), options.start_axis()},
                               extents_of(options.sizes()));
  const ValueId rows = node.add(ops::Squeeze{{1}}, {windows.row_indices(true)});
  node.define(windows.windows_from_rows(node.add(ops::Gather{}, {windows.operand_rows(node.input()), rows})));
}

ops::Combination combination_of_body(const Translation& node, int32_t subgraph) {
  const std::optional<BinaryFunction> function = function_of_body(node, subgraph);
  if (!function) return ops::Combination::none;
  if (node.input_type().quantization) unsupported("a body that combines quantized values");
  if (function == BinaryFunction::add) return ops::Combination::add;
  if (function == BinaryFunction::mul) return ops::Combination::mul;
  const bool is_largest = function == BinaryFunction::max || function == BinaryFunction::logical_or;
  return is_largest ? ops::Combination::max : ops::Combination::min;
}

/// The extent of a window on each axis of the operand.
Extents scattered_sizes(const Translation& node, const IndexedWindows::Numbers& numbers) {
  const Shape& updates = node.input_type(2).shape;
  const Axes inner = normalize_axes(numbers.window_axes, updates.rank());
  Extents sizes = Extents::filled(node.input_type(0).shape.rank(), 1);
  for (int axis = 0, next = 0; axis < sizes.size() && next < inner.size(); ++axis) {
    if (numbers.collapsed_axes.contains(axis)) continue;
    const Dim& size = updates[inner[next++]];
    if (!size.known()) unsupported("windows whose size is decided at run time");
    sizes[axis] = size.extent();
  }
  return sizes;
}

/// An update that falls outside is dropped: it goes to an extra last row.
void stablehlo_scatter(Translation& node) {
  const auto& options = node.more_options<schema::HloScatterOptions>();
  const IndexedWindows::Numbers numbers{extents_of(options.window_axes()),
                                        extents_of(options.collapsed_axes()),
                                        extents_of(options.indexed_axes()), options.start_axis()};
  const IndexedWindows windows(node, numbers, scattered_sizes(node, numbers));
  const Quantization common = node.output_type().quantization;
  const auto stored = [&](int index) {
    return node.reinterpret(requantized(node, node.input(index), common), {});
  };
  const ValueId rows = padded(node, {.axes = {0}}, {0, 1}, {windows.operand_rows(stored(0))});
  const ValueId updated = node.add(ops::ScatterNd{combination_of_body(node, options.body())},
                                   {rows, windows.row_indices(false), windows.rows_from_windows(stored(2))});
  node.define(reshaped(node, padded(node, {.axes = {0}}, {0, -1}, {updated}), sizes_of(node, node.input(0))));
}

}  // namespace

std::optional<ops::BinaryFunction> function_of_body(const Translation& node, int32_t subgraph) {
  using enum schema::Builtin;
  static const std::map<schema::Builtin, BinaryFunction> functions = {
      {STABLEHLO_ADD, BinaryFunction::add},
      {STABLEHLO_MULTIPLY, BinaryFunction::mul},
      {STABLEHLO_MAXIMUM, BinaryFunction::max},
      {STABLEHLO_MINIMUM, BinaryFunction::min},
      {STABLEHLO_AND, BinaryFunction::logical_and},
      {STABLEHLO_OR, BinaryFunction::logical_or},
      {ADD, BinaryFunction::add},
      {MUL, BinaryFunction::mul},
      {MAXIMUM, BinaryFunction::max},
      {MINIMUM, BinaryFunction::min},
      {LOGICAL_AND, BinaryFunction::logical_and},
      {LOGICAL_OR, BinaryFunction::logical_or}};
  const schema::Subgraph& body = entry_of(node.file().model().subgraphs(), subgraph, "subgraph");
  const std::span<const int32_t> inputs = span_of(body.inputs());
  const std::span<const int32_t> outputs = span_of(body.outputs());
  if (inputs.size() == 2 && outputs.size() == 1) {
    if (outputs[0] == inputs[1]) return std::nullopt;
    const schema::Operator* op = length_of(body.operators()) == 1 ? body.operators()->Get(0) : nullptr;
    if (op != nullptr && std::ranges::is_permutation(span_of(op->inputs()), inputs) &&
        std::ranges::equal(span_of(op->outputs()), outputs)) {
      const auto found = functions.find(builtin_of(node.file().code_of(*op)));
      const auto* sum = op->options_as<schema::AddOptions>();
      const auto* product = op->options_as<schema::MulOptions>();
      const bool is_clamped = (sum != nullptr && sum->activation() != schema::Activation{}) ||
                              (product != nullptr && product->activation() != schema::Activation{});
      // On integers, StableHLO's AND and OR work bit by bit.
      if (found != functions.end() && !is_clamped &&
          (!ops::is_logical(found->second) || node.input_type().dtype == DType::boolean))
        return found->second;
    }
  }
  unsupported("a body other than one sum, product, maximum, minimum or logical operator");
}

void register_stablehlo(BuiltinTable& table) {
  using enum schema::Builtin;
  table.insert({{STABLEHLO_GATHER, stablehlo_gather}, {STABLEHLO_SCATTER, stablehlo_scatter}});
}

}  // namespace rq::tflite
