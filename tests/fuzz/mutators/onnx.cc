// Damage to an ONNX file, as edits of its tree of protobuf fields.
#include <algorithm>
#include <array>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <vector>

#include "formats/onnx/translators.h"
#include "fuzz/mutators/mutators.h"

namespace rq::fuzz {
namespace {

using protozero::pbf_wire_type;

/// What a field holds: one of ONNX's messages, or a plain value.
enum class Holds : uint8_t {
  value,
  model,
  opset,
  graph,
  node,
  attribute,
  tensor,
  entry,
  port,
  type,
  array,
  shape,
  dim
};

namespace field_number {
constexpr uint32_t node_input = 1;
constexpr uint32_t node_op_type = 4;
constexpr uint32_t node_domain = 7;
constexpr uint32_t tensor_dims = 1;
constexpr uint32_t tensor_type = 2;
constexpr uint32_t tensor_raw_data = 9;
constexpr uint32_t array_type = 1;
}  // namespace field_number

Holds content_of(Holds message, uint32_t number) {
  using enum Holds;
  struct Nesting {
    Holds outer;
    uint32_t number;
    Holds inner;
  };
  static constexpr auto nestings = std::to_array<Nesting>({{model, 7, graph},
                                                           {model, 8, opset},
                                                           {graph, 1, node},
                                                           {graph, 5, tensor},
                                                           {graph, 11, port},
                                                           {graph, 12, port},
                                                           {node, 5, attribute},
                                                           {attribute, 5, tensor},
                                                           {tensor, 13, entry},
                                                           {port, 2, type},
                                                           {type, 1, array},
                                                           {array, 2, shape},
                                                           {shape, 1, dim}});
  for (const Nesting& nesting : nestings) {
    if (nesting.outer == message && nesting.number == number) return nesting.inner;
  }
  return value;
}

struct Field {
  uint32_t number = 0;
  pbf_wire_type wire = pbf_wire_type::length_delimited;
  Holds holds = Holds::value;
  int64_t integer = 0;
  /// Of any plain value but a varint.
  std::string bytes{};
  std::vector<Field> children{};

  bool is_varint() const { return wire == pbf_wire_type::varint; }
  bool is_string() const { return wire == pbf_wire_type::length_delimited && holds == Holds::value; }
};

// NOLINTBEGIN(misc-no-recursion): no message above holds itself, so the depth is that of the table.
std::vector<Field> parse_fields(protozero::pbf_reader message, Holds kind) {
  std::vector<Field> fields;
  while (message.next()) {
    Field& field = fields.emplace_back(Field{message.tag(), message.wire_type()});
    if (field.is_varint()) {
      field.integer = message.get_int64();
    } else if (field.wire != pbf_wire_type::length_delimited) {
      const char* start = message.data().data();
      message.skip();
      field.bytes.assign(start, message.data().data());
    } else if (field.holds = content_of(kind, field.number); field.holds == Holds::value) {
      field.bytes = message.get_bytes();
    } else {
      field.children = parse_fields(message.get_message(), field.holds);
    }
  }
  return fields;
}

std::string serialized(const std::vector<Field>& fields) {
  std::string bytes;
  for (const Field& field : fields) {
    const std::string content = field.holds == Holds::value ? field.bytes : serialized(field.children);
    protozero::add_varint_to_buffer(&bytes, protozero::tag_and_type(field.number, field.wire));
    if (field.is_varint()) protozero::add_varint_to_buffer(&bytes, static_cast<uint64_t>(field.integer));
    if (field.wire == pbf_wire_type::length_delimited)
      protozero::add_varint_to_buffer(&bytes, content.size());
    bytes += content;
  }
  return bytes;
}

struct FieldPlace {
  Field* parent;
  Field* field;
};

void list_places(Field& parent, std::vector<FieldPlace>& places) {
  for (Field& field : parent.children) {
    places.push_back({&parent, &field});
    list_places(field, places);
  }
}
// NOLINTEND(misc-no-recursion)

class FieldTree {
 public:
  explicit FieldTree(const std::string& file)
      : root_{.holds = Holds::model, .children = parse_fields(protozero::pbf_reader(file), Holds::model)} {}

  std::string bytes() const { return serialized(root_.children); }

  /// Valid until a field is added or removed.
  std::vector<FieldPlace> places_where(FunctionRef<bool(const FieldPlace&)> wanted) {
    std::vector<FieldPlace> places;
    list_places(root_, places);
    std::erase_if(places, [&](const FieldPlace& place) { return !wanted(place); });
    return places;
  }

  /// Edits one of those places, if there are any.
  void edit_one(Dice& dice, FunctionRef<bool(const FieldPlace&)> wanted,
                FunctionRef<void(const FieldPlace&)> edit) {
    const std::vector<FieldPlace> places = places_where(wanted);
    if (!places.empty()) edit(dice.pick(places));
  }

 private:
  Field root_;
};

bool is_field(const FieldPlace& place, Holds message, uint32_t number) {
  return place.parent->holds == message && place.field->number == number;
}

bool is_extent(const FieldPlace& place) {
  return place.field->is_varint() &&
         (place.parent->holds == Holds::dim || is_field(place, Holds::tensor, field_number::tensor_dims));
}

bool is_data_type(const FieldPlace& place) {
  return is_field(place, Holds::tensor, field_number::tensor_type) ||
         is_field(place, Holds::array, field_number::array_type);
}

/// Up to 16-bit floats and 4-bit integers, by ONNX's numbers. 0 for the types that requant lacks.
constexpr std::array<size_t, 23> bits_of_data_type = {0,  32, 8, 8, 16, 16, 32, 64, 0, 8, 16, 64,
                                                      32, 64, 0, 0, 0,  0,  0,  0,  0, 4, 4};

/// Gives a tensor as much raw data as its shape and type ask for.
void refit_raw_data(Field& tensor) {
  size_t bits = 1;
  for (const Field& field : tensor.children) {
    const auto value = std::min<size_t>(static_cast<size_t>(field.integer), 1 << 20);
    if (field.number == field_number::tensor_dims) bits *= value;
    if (field.number == field_number::tensor_type)
      bits *= value < bits_of_data_type.size() ? bits_of_data_type[value] : 0;
  }
  if (bits / 8 > most_data_bytes) return;
  for (Field& field : tensor.children) {
    if (field.number == field_number::tensor_raw_data && field.is_string())
      field.bytes = repeated_to(field.bytes, (bits + 7) / 8);
  }
}

class OnnxMutator {
 public:
  OnnxMutator(const std::string& file, const std::string& donor, Dice& dice)
      : tree_(file), donor_(donor), dice_(dice) {}

  std::string mutated() && {
    do {
      edit();
    } while (dice_.one_in(3));
    if (!dice_.one_in(16)) {
      for (const FieldPlace& place :
           tree_.places_where([](const FieldPlace& at) { return at.field->holds == Holds::tensor; }))
        refit_raw_data(*place.field);
    }
    return tree_.bytes();
  }

 private:
  void edit() {
    switch (dice_.below(12)) {
      case 0:
      case 1: change_integer(); break;
      case 2:
      case 3: change_data(); break;
      case 4: replace_everywhere(is_extent, dice_.extent()); break;
      case 5:
        replace_everywhere(is_data_type, static_cast<int64_t>(dice_.below(bits_of_data_type.size())));
        break;
      case 6: change_operator(); break;
      case 7: rewire(); break;
      case 8: open_dimension(); break;
      case 9: drop_or_repeat(); break;
      default: borrow(); break;
    }
  }

  void change_integer() {
    const bool in_attribute = dice_.one_in(2);
    tree_.edit_one(
        dice_,
        [&](const FieldPlace& at) {
          return at.field->is_varint() && in_attribute == (at.parent->holds == Holds::attribute);
        },
        [&](const FieldPlace& at) { at.field->integer = dice_.integer_near(at.field->integer); });
  }

  void change_data() {
    tree_.edit_one(
        dice_,
        [](const FieldPlace& at) {
          return at.field->wire == pbf_wire_type::fixed32 || at.parent->holds == Holds::entry ||
                 is_field(at, Holds::tensor, field_number::tensor_raw_data);
        },
        [&](const FieldPlace& at) {
          const size_t size = at.field->bytes.size();
          const size_t widest = size % 8 == 0 ? 8 : (size % 4 == 0 ? 4 : 1);
          mutate_number(at.field->bytes, std::min(widest, dice_.one_of<size_t>({1, 4, 4, 8, 8, 8})), dice_);
        });
  }

  /// An extent or a type changes throughout, so that the tensors still agree with each other.
  void replace_everywhere(bool (*is_of_kind)(const FieldPlace&), int64_t replacement) {
    const std::vector<FieldPlace> places =
        tree_.places_where([&](const FieldPlace& at) { return is_of_kind(at); });
    if (places.empty()) return;
    const int64_t old = dice_.pick(places).field->integer;
    for (const FieldPlace& place : places) {
      if (place.field->integer == old) place.field->integer = replacement;
    }
  }

  void change_operator() {
    const std::span<const onnx::Translator> all = onnx::translators();
    const onnx::Translator& other = dice_.pick(all);
    tree_.edit_one(
        dice_, [](const FieldPlace& at) { return is_field(at, Holds::node, field_number::node_op_type); },
        [&](const FieldPlace& at) {
          at.field->bytes = other.op_type;
          at.parent->children.push_back(
              {.number = field_number::node_domain, .bytes = std::string(other.domain)});
        });
  }

  /// A node reads another of the model's tensors, or omits an input.
  void rewire() {
    const std::vector<FieldPlace> inputs = tree_.places_where(
        [](const FieldPlace& at) { return is_field(at, Holds::node, field_number::node_input); });
    if (inputs.empty()) return;
    const std::string name = dice_.one_in(5) ? "" : dice_.pick(inputs).field->bytes;
    dice_.pick(inputs).field->bytes = name;
  }

  void open_dimension() {
    tree_.edit_one(
        dice_, [](const FieldPlace& at) { return at.field->holds == Holds::dim; },
        [](const FieldPlace& at) { at.field->children.clear(); });
  }

  void drop_or_repeat() {
    const bool in_shape = dice_.one_in(2);
    tree_.edit_one(
        dice_,
        [&](const FieldPlace& at) { return !in_shape || at.field->holds == Holds::dim || is_extent(at); },
        [&](const FieldPlace& at) {
          std::vector<Field>& siblings = at.parent->children;
          const auto position = siblings.begin() + (at.field - siblings.data());
          if (dice_.one_in(2)) {
            siblings.erase(position);
          } else {
            siblings.insert(position, Field(*position));
          }
        });
  }

  /// A field of the donor, often a whole attribute, joins a message of the same kind or replaces its like
  /// there.
  void borrow() {
    FieldTree donor(donor_);
    const bool whole_attribute = dice_.one_in(2);
    donor.edit_one(
        dice_, [&](const FieldPlace& at) { return !whole_attribute || at.field->holds == Holds::attribute; },
        [&](const FieldPlace& given) {
          const bool replaces = dice_.one_in(2);
          tree_.edit_one(
              dice_,
              [&](const FieldPlace& at) {
                return replaces ? is_field(at, given.parent->holds, given.field->number)
                                : at.field->holds == given.parent->holds;
              },
              [&](const FieldPlace& at) {
                (replaces ? *at.field : at.field->children.emplace_back()) = *given.field;
              });
        });
  }

  FieldTree tree_;
  const std::string& donor_;
  Dice& dice_;
};

}  // namespace

std::string mutated_onnx(const std::string& file, const std::string& donor, Dice& dice) {
  if (dice.one_in(8)) return mutated_bytes(file, donor, dice);
  try {
    return OnnxMutator(file, donor, dice).mutated();
  } catch (const protozero::exception&) {
    return mutated_bytes(file, donor, dice);
  }
}

}  // namespace rq::fuzz
