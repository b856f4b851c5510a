// The operators on sequences and optionals. An optional is its value, or no value.

#include "formats/onnx/graph_reader.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/range.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/slice.h"
#include "passes/control/control.h"

namespace rq::onnx {
namespace {

const Sequence& sequence_input(NodeReader& node) { return node.around().sequences().at(node.input(0)); }

ValueId tensor_input(NodeReader& node, size_t index) {
  require(!node.around().sequences().contains(node.input(index)),
          "expected a tensor for input {}, found a sequence", index);
  return node.input(index);
}

Outputs sequence_output(NodeReader& node, Sequence sequence) {
  return {node.around().sequences().add(node.graph(), std::move(sequence))};
}

/// A position in a listed sequence, counted from the front, if it is known. `spare` is 1 if it may be the
/// end, and none stands for the last that is allowed.
std::optional<int64_t> listed_position(NodeReader& node, const Sequence& sequence, ValueId position,
                                       int64_t spare) {
  const auto* listed = std::get_if<ListedSequence>(&sequence);
  if (listed == nullptr) return std::nullopt;
  const auto length = std::ssize(listed->items);
  const std::optional<int64_t> given =
      position == ValueId::none ? length + spare - 1 : known_scalar(node.graph(), position);
  if (!given) return std::nullopt;
  require(*given >= -length && *given < length + spare, "expected a position within {}, found {}",
          counted(length, "tensor"), *given);
  return *given < 0 ? *given + length : *given;
}

/// The same at run time, as a list of one. It is looked up, so that a position past either end fails the run.
ValueId packed_position(NodeReader& node, const PackedSequence& sequence, ValueId position, int64_t spare) {
  const ValueId length = node.reshape(node.shape_of(sequence.elements.lengths), Extents());
  const ValueId given = node.reshape(node.cast(position, DType::i64), Extents{1});
  const ValueId is_negative = node.binary(BinaryFunction::less, given, node.like(length, 0));
  const ValueId extra = node.like(length, static_cast<double>(spare));
  const ValueId positions = node.positions_below(node.plus(length, extra));
  return node.add(ops::Gather{}, {positions, node.where(is_negative, node.minus(given, extra), given)});
}

Outputs read_sequence_empty(NodeReader& node) {
  return sequence_output(node, ListedSequence{node.dtype_attribute("dtype", DType::f32)});
}

Outputs read_sequence_construct(NodeReader& node) {
  ListedSequence listed{node.dtype(tensor_input(node, 0))};
  for (size_t i = 0; i < node.input_count(); ++i) listed.items.push_back(tensor_input(node, i));
  return sequence_output(
      node, std::ssize(listed.items) <= longest_listed_sequence ? Sequence(listed) : packed(node, listed));
}

Outputs read_sequence_length(NodeReader& node) {
  return {node.reshape(node.shape_of(packed(node, sequence_input(node)).elements.lengths), Extents())};
}

Outputs read_sequence_at(NodeReader& node) {
  const Sequence& sequence = sequence_input(node);
  const ValueId position = tensor_input(node, 1);
  if (const auto known = listed_position(node, sequence, position, 0))
    return {std::get<ListedSequence>(sequence).items[*known]};
  return {tensor_at(node, packed(node, sequence), node.reshape(position, Extents()))};
}

Outputs read_sequence_insert(NodeReader& node) {
  const Sequence& sequence = sequence_input(node);
  const ValueId item = tensor_input(node, 1);
  const ValueId position = node.optional_input(2) != ValueId::none ? tensor_input(node, 2) : ValueId::none;
  const std::optional<int64_t> known = listed_position(node, sequence, position, 1);
  if (known && std::ssize(std::get<ListedSequence>(sequence).items) < longest_listed_sequence) {
    ListedSequence longer = std::get<ListedSequence>(sequence);
    longer.items.insert(longer.items.begin() + *known, item);
    return sequence_output(node, std::move(longer));
  }
  const PackedSequence all = packed(node, sequence);
  const PackedSequence added = packed(node, ListedSequence{node.dtype(item), {item}});
  if (position == ValueId::none) return sequence_output(node, joined(node, {all, added}));
  const ValueId at = packed_position(node, all, position, 1);
  return sequence_output(node, joined(node, {part_of(node, all, node.integer_list({0}), at), added,
                                             part_of(node, all, at, node.integer_list({INT64_MAX}))}));
}

Outputs read_sequence_erase(NodeReader& node) {
  const Sequence& sequence = sequence_input(node);
  const ValueId position =
      node.optional_input(1) != ValueId::none ? tensor_input(node, 1) : node.scalar(DType::i64, -1);
  if (const auto known = listed_position(node, sequence, position, 0)) {
    ListedSequence shorter = std::get<ListedSequence>(sequence);
    shorter.items.erase(shorter.items.begin() + *known);
    return sequence_output(node, std::move(shorter));
  }
  const PackedSequence all = packed(node, sequence);
  const ValueId at = packed_position(node, all, position, 0);
  const ValueId next = node.plus(at, node.like(at, 1));
  return sequence_output(node, joined(node, {part_of(node, all, node.integer_list({0}), at),
                                             part_of(node, all, next, node.integer_list({INT64_MAX}))}));
}

Outputs read_concat_from_sequence(NodeReader& node) {
  const Sequence& sequence = sequence_input(node);
  const int64_t axis = node.integer("axis");
  require(axis >= -limits::rank && axis < limits::rank, "expected an axis of a tensor, found {}", axis);
  const bool stacks = node.flag("new_axis");
  const auto* listed = std::get_if<ListedSequence>(&sequence);
  if (listed == nullptr)
    return {(stacks ? stacked : concatenated)(node, std::get<PackedSequence>(sequence), axis)};
  require(!listed->items.empty(), "expected a sequence with a tensor in it, found an empty one");
  std::vector<ValueId> parts = listed->items;
  for (ValueId& part : parts) part = stacks ? node.unsqueeze(part, {axis}) : part;
  return {node.concat(parts, axis)};
}

/// The lengths of the parts. A scalar `split` is the length of each, but for a shorter last one.
ValueId split_lengths(NodeReader& node, ValueId x, int64_t axis, ValueId split) {
  if (node.rank(split) != 0) return split;
  const ValueId extent =
      node.add(ops::Gather{}, {node.shape_of(x), node.like(split, static_cast<double>(axis))});
  const std::optional<int64_t> known = known_scalar(node.graph(), extent);
  const std::optional<int64_t> each = known_scalar(node.graph(), split);
  require(each.value_or(1) > 0, "expected parts of a positive length, found {}", each.value_or(1));
  if (known && each && *known / *each < longest_listed_sequence) {
    std::vector<int64_t> lengths(static_cast<size_t>(*known / *each), *each);
    if (*known % *each != 0) lengths.push_back(*known % *each);
    return node.integer_list(lengths);
  }
  const ValueId starts =
      node.add(ops::Range{}, {node.like(split, 0), extent, split}, {.shape = Shape::of_rank(1)});
  return node.binary(BinaryFunction::min, node.minus(extent, starts), split);
}

Outputs read_split_to_sequence(NodeReader& node) {
  const ValueId x = tensor_input(node, 0);
  const int64_t axis = node.integer("axis", 0);
  require(axis >= -limits::rank && axis < limits::rank, "expected an axis of a tensor, found {}", axis);
  const bool has_lengths = node.optional_input(1) != ValueId::none;
  const bool keeps_axis = node.flag("keepdims", true) || has_lengths;
  const ValueId lengths = split_lengths(
      node, x, axis, has_lengths ? node.cast(tensor_input(node, 1), DType::i64) : node.scalar(DType::i64, 1));
  const Dim count = node.shape(lengths).element_count();
  if (!count.known() || count.extent() > longest_listed_sequence)
    return sequence_output(node, split(node, x, axis, lengths, keeps_axis));
  ListedSequence listed{node.dtype(x)};
  if (!count.is(0))
    listed.items = node.add_multi(ops::Split{axis}, {x}, std::vector(count.extent(), node.ranked_like(x)),
                                  {{"sizes", lengths}});
  for (ValueId& item : listed.items) item = keeps_axis ? item : node.add(ops::Squeeze{{axis}}, {item});
  return sequence_output(node, std::move(listed));
}

Outputs read_optional(NodeReader& node) {
  node.ignore({"type"});
  return {node.optional_input(0)};
}

Outputs read_optional_has_element(NodeReader& node) {
  return {node.scalar(DType::boolean, node.optional_input(0) != ValueId::none ? 1 : 0)};
}

Outputs read_optional_get_element(NodeReader& node) { return {node.input(0)}; }

}  // namespace

void register_sequences(ReaderTable& table) {
  for (Translator translator : {Translator{"ConcatFromSequence", read_concat_from_sequence},
                                {"Optional", read_optional},
                                {"OptionalGetElement", read_optional_get_element},
                                {"OptionalHasElement", read_optional_has_element},
                                {"SequenceAt", read_sequence_at},
                                {"SequenceConstruct", read_sequence_construct},
                                {"SequenceEmpty", read_sequence_empty},
                                {"SequenceErase", read_sequence_erase},
                                {"SequenceInsert", read_sequence_insert},
                                {"SequenceLength", read_sequence_length},
                                {"SplitToSequence", read_split_to_sequence}}) {
    translator.takes_sequences = true;
    table.push_back(translator);
  }
}

}  // namespace rq::onnx
