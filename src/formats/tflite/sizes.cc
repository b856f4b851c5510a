#include "formats/tflite/sizes.h"

#include <algorithm>
#include <optional>

#include "base/checked.h"
#include "formats/tflite/arithmetic.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/range.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/shape_of.h"
#include "ops/tensor/slice.h"

namespace rq::tflite {
namespace {

/// Finds the entries of a list that are known though the list is computed. A converter writes a shape such as
/// [batch, 7, 7, 64] as a PACK of constants and a slice of a SHAPE.
class ListReader {
 public:
  explicit ListReader(Translation& node) : node_(node) {}

  Sizes entries_of(ValueId list, int depth = 0) {
    constexpr int deepest = 8;
    const int64_t count = node_.type(list).element_count();
    node_.charge(64 * (count + 1));
    if (const Tensor* known = node_.constant(list)) {
      const std::vector<int64_t> numbers = known->view().integers();
      return {numbers.begin(), numbers.end()};
    }
    const Node* producer = node_.producer(list);
    if (producer != nullptr && producer->attribute_inputs.empty() && depth < deepest) {
      if (std::optional<Sizes> entries = entries_from(*producer, depth + 1)) return std::move(*entries);
    }
    const ValueId wide = node_.reshape(cast(node_, list, DType::i64), {count});
    Sizes entries;
    for (int64_t i = 0; i < count; ++i)
      entries.emplace_back(node_,
                           count == 1 ? wide : node_.add(ops::Slice{.starts = {i}, .ends = {i + 1}}, {wide}));
    return entries;
  }

 private:
  bool is_short_list(ValueId value) const {
    const Type& type = node_.type(value);
    return type.is_static() && type.shape.rank() <= 1 && type.element_count() <= int64_t{2} * limits::rank;
  }

  std::optional<Sizes> entries_from(const Node& producer, int depth) {
    const ValueId first = producer.operand(0);
    if (const auto* query = producer.op.as<ops::ShapeOf>())
      return query->start == 0 && query->end == INT64_MAX ? std::optional(sizes_of(node_, first))
                                                          : std::nullopt;
    if (!std::ranges::all_of(producer.operands, [&](ValueId each) { return is_short_list(each); }))
      return std::nullopt;
    // An extent that TFLite can describe fits 32 bits.
    const Node* before = node_.producer(first);
    const bool narrows_shape = producer.op.is<ops::Cast>() && before != nullptr &&
                               before->op.is<ops::ShapeOf>() &&
                               node_.type(producer.result()).dtype == DType::i32;
    if (producer.op.kind() == Kind::view || narrows_shape) return entries_of(first, depth);
    Sizes entries;
    if (const auto* slice = producer.op.as<ops::Slice>();
        slice != nullptr && node_.type(first).shape.rank() == 1) {
      const Sizes all = entries_of(first, depth);
      const ops::Slice::Region region = slice->region_of(node_.type(first).extents());
      for (int64_t i = 0; i < region.counts[0]; ++i)
        entries.push_back(all[region.starts[0] + i * region.steps[0]]);
      return entries;
    }
    if (!producer.op.is<ops::Concat>()) return std::nullopt;
    for (const ValueId part : producer.operands)
      std::ranges::copy(entries_of(part, depth), std::back_inserter(entries));
    return entries;
  }

  Translation& node_;
};

}  // namespace

ValueId Size::value(Translation& node) const {
  return known() ? node.add_constant(Tensor::list(std::vector{number_})) : value_;
}

Size Size::computed(ops::BinaryFunction function, const Size& a, const Size& b) {
  Translation& node = *(a.known() ? b : a).node_;
  const ValueId first = a.value(node);
  return {node, compute(node, function, first, b.value(node))};
}

Size operator+(const Size& a, const Size& b) {
  if (a.known() && b.known()) return checked_add(a.number_, b.number_);
  if (a.is(0) || b.is(0)) return a.is(0) ? b : a;
  return Size::computed(ops::BinaryFunction::add, a, b);
}

Size operator-(const Size& a, const Size& b) {
  if (a.known() && b.known()) return checked_sub(a.number_, b.number_);
  return b.is(0) ? a : Size::computed(ops::BinaryFunction::sub, a, b);
}

Size operator*(const Size& a, const Size& b) {
  if (a.known() && b.known()) return checked_mul(a.number_, b.number_);
  if (a.is(0) || b.is(0)) return 0;
  if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
  return Size::computed(ops::BinaryFunction::mul, a, b);
}

Size operator/(const Size& a, const Size& b) {
  require(!b.known() || b.number_ > 0, "expected a positive divisor for an extent, found {}", b.number_);
  if (a.known() && b.known()) return a.number_ / b.number_;
  return b.is(1) ? a : Size::computed(ops::BinaryFunction::div, a, b);
}

Size min(const Size& a, const Size& b) {
  if (a.known() && b.known()) return std::min(a.number_, b.number_);
  return Size::computed(ops::BinaryFunction::min, a, b);
}

Size max(const Size& a, const Size& b) {
  if (a.known() && b.known()) return std::max(a.number_, b.number_);
  return Size::computed(ops::BinaryFunction::max, a, b);
}

std::string to_text(const Size& size) { return size.known() ? std::to_string(size.number()) : "?"; }

Size product(const Sizes& sizes, int64_t first, int64_t last) {
  Size result = 1;
  for (int64_t i = first; i < last; ++i) result = result * sizes[i];
  return result;
}

bool all_known(const Sizes& sizes) { return std::ranges::all_of(sizes, &Size::known); }

Extents numbers_of(const Sizes& sizes) {
  Extents numbers;
  for (const Size& size : sizes) numbers.push_back(size.number());
  return numbers;
}

Shape shape_for(const Sizes& sizes) {
  Shape shape = Shape::of_rank(std::ssize(sizes));
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = sizes[axis].dim();
  return shape;
}

Size size_of(Translation& node, ValueId value, int axis) {
  const Dim& dim = node.type(value).shape[axis];
  return dim.known() ? Size(dim.extent()) : Size(node, node.add(ops::ShapeOf{axis, axis + 1}, {value}));
}

Sizes sizes_of(Translation& node, ValueId value) {
  Sizes sizes;
  sizes.reserve(node.type(value).shape.rank());
  for (int axis = 0; axis < node.type(value).shape.rank(); ++axis)
    sizes.push_back(size_of(node, value, axis));
  return sizes;
}

Sizes sizes_in(Translation& node, int index, std::string_view what) {
  const Type& type = node.input_type(index);
  require(is_integer(type.dtype), "expected integers for the {}, found {}", what, type);
  if (!type.is_static()) unsupported("{} whose length is computed at run time", what);
  return ListReader(node).entries_of(node.input(index));
}

Size size_in(Translation& node, int index, std::string_view what) {
  const Sizes all = sizes_in(node, index, what);
  require(all.size() == 1, "expected one value for the {}, found {}", what, all.size());
  return all[0];
}

Sizes shape_from(Translation& node, int index) {
  Sizes listed = sizes_in(node, index, "shape");
  const Extents declared = node.output_type().extents();
  bool is_declared =
      !all_known(listed) && !node.has_given_sizes(index) && std::ssize(listed) == declared.size();
  for (int axis = 0; axis < declared.size(); ++axis) is_declared = is_declared && node.declares_extent(axis);
  return is_declared ? Sizes(declared.begin(), declared.end()) : listed;
}

Sizes borders_in(Translation& node, int index, int count) {
  const Sizes pairs = sizes_in(node, index, "borders");
  require(std::ssize(pairs) == int64_t{2} * count, "expected borders of shape [{}, 2], found {}", count,
          node.input_type(index).shape);
  Sizes amounts(pairs.size(), 0);
  for (size_t i = 0; i < pairs.size(); ++i) {
    require(!pairs[i].known() || pairs[i].number() >= 0, "expected borders of at least 0, found {}",
            pairs[i]);
    amounts[i % 2 * count + i / 2] = pairs[i];
  }
  return amounts;
}

ValueId list_of(Translation& node, const Sizes& sizes) {
  if (all_known(sizes)) {
    std::vector<int64_t> numbers(sizes.size());
    std::ranges::transform(sizes, numbers.begin(), &Size::number);
    return node.add_constant(Tensor::list(numbers));
  }
  std::vector<ValueId> entries;
  entries.reserve(sizes.size());
  for (const Size& size : sizes) entries.push_back(size.value(node));
  return entries.size() == 1 ? entries[0] : node.add(ops::Concat{}, entries);
}

ValueId add_positions(Translation& node, const Size& count) {
  if (!count.known()) {
    const auto scalar = [&](const Size& size) { return node.reshape(size.value(node), {}); };
    return node.add_computed(ops::Range{}, {scalar(0), scalar(count), scalar(1)}, {}, Shape::of_rank(1));
  }
  require(count.number() >= 0, "expected a count of at least 0, found {}", count);
  node.charge(checked_mul(count.number(), sizeof(int64_t)));
  return node.add_constant(Tensor::make({DType::i64, {count.number()}}, [](const View& positions) {
    for (int64_t i = 0; i < positions.size(); ++i) positions.set_integer(i, i);
  }));
}

ValueId reshaped(Translation& node, ValueId value, const Sizes& shape) {
  const auto decides_nothing = [](const Size& size) { return !size.known() || size.number() <= 0; };
  if (std::ranges::count_if(shape, decides_nothing) > 1) return with_checked_shape(node, value, shape);
  Extents target;
  for (const Size& size : shape) target.push_back(size.known() ? size.number() : -1);
  return node.reshape(value, target);
}

ValueId with_checked_shape(Translation& node, ValueId value, const Sizes& shape) {
  if (all_known(shape)) return node.reshape(value, numbers_of(shape));
  return node.add_computed(ops::Reshape{}, {value}, {{"shape", list_of(node, shape)}}, shape_for(shape));
}

ValueId expanded(Translation& node, ValueId value, const Sizes& shape) {
  if (all_known(shape)) return node.add(ops::Expand{numbers_of(shape)}, {value});
  return node.add_computed(ops::Expand{}, {value}, {{"shape", list_of(node, shape)}},
                           broadcast(node.type(value).shape, shape_for(shape)));
}

ValueId sliced(Translation& node, ValueId value, const Axes& axes, const Sizes& starts, const Sizes& ends,
               const Extents& steps) {
  if (axes.empty()) return value;
  Shape shape = node.type(value).shape;
  for (const int64_t axis : axes) shape[axis] = {};
  return node.add_computed(ops::Slice{.axes = axes, .steps = steps}, {value},
                           {{"starts", list_of(node, starts)}, {"ends", list_of(node, ends)}}, shape);
}

ValueId padded(Translation& node, ops::Pad op, const Sizes& amounts, std::vector<ValueId> operands) {
  Shape shape = node.type(operands[0]).shape;
  const size_t count = amounts.size() / 2;
  for (size_t i = 0; i < count; ++i) {
    if (!amounts[i].is(0) || !amounts[count + i].is(0))
      shape[op.axes.empty() ? static_cast<int64_t>(i) : op.axes[static_cast<int64_t>(i)]] = {};
  }
  return node.add_computed(std::move(op), std::move(operands), {{"pads", list_of(node, amounts)}}, shape);
}

}  // namespace rq::tflite
