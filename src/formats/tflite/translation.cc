#include "formats/tflite/translation.h"

#include "formats/tflite/scales.h"
#include "ir/interpreter.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/transpose.h"

namespace rq::tflite {
namespace {

Extents without_unit_axes(const Extents& extents) {
  Extents rest;
  for (const int64_t extent : extents) {
    if (extent != 1) rest.push_back(extent);
  }
  return rest;
}

/// Whether a node only does arithmetic on a shape that is already known.
bool is_shape_arithmetic(const Graph& graph, const Node& node) {
  const auto is_short_list = [&](ValueId value) {
    const Type& type = graph.type(value);
    return (type.dtype == DType::i32 || type.dtype == DType::i64) && !type.quantization && type.is_static() &&
           type.element_count() <= int64_t{2} * limits::rank;
  };
  const auto is_known = [&](ValueId value) {
    return value != ValueId::none && is_short_list(value) && graph.constant(value) != nullptr;
  };
  return node.attribute_inputs.empty() && std::all_of(node.operands.begin(), node.operands.end(), is_known) &&
         std::all_of(node.results.begin(), node.results.end(), is_short_list);
}

}  // namespace

Translation::Translation(TensorValues& values, const schema::Operator& op, const Origin& origin)
    : values_(values),
      op_(op),
      origin_(origin),
      builder_(values.graph(), {origin}),
      bytes_per_node_(1024 + std::ssize(origin.name)),
      inputs_read_(static_cast<size_t>(input_count())) {}

const void* Translation::empty_table() {
  // A list of no fields, then a table that points back at it.
  alignas(4) static constexpr std::array<uint8_t, 8> bytes = {4, 0, 4, 0, 4, 0, 0, 0};
  return &bytes[4];
}

std::span<const uint8_t> Translation::custom_options() {
  if (op_.custom_options_offset() > 1) {
    const Bytes behind = file().bytes().slice(op_.custom_options_offset(), op_.custom_options_size());
    charge(std::ssize(behind));
    return {reinterpret_cast<const uint8_t*>(behind.data()), behind.size()};
  }
  charge(length_of(op_.custom_options()));
  return span_of(op_.custom_options());
}

int32_t Translation::input_tensor(int index) const {
  require(has_input(index), "input {} is missing", index);
  inputs_read_[static_cast<size_t>(index)] = true;
  return op_.inputs()->Get(index);
}

ValueId Translation::input(int index) const {
  const int32_t tensor = input_tensor(index);
  const ValueId value =
      part_ && file().is_complex(tensor) ? values_.read(tensor, *part_) : values_.read(tensor);
  if (!type(value).shape.ranked()) unsupported("an input whose rank is decided at run time");
  return value;
}

const Shape& Translation::input_shape(int index, int rank, std::string_view role) const {
  const Shape& shape = input_type(index).shape;
  require(shape.rank() == rank, "expected {} of rank {}, found shape {}", role, rank, shape);
  return shape;
}

Extents Translation::input_extents(int index, int rank, std::string_view role) const {
  const Shape& shape = input_shape(index, rank, role);
  if (!shape.is_static()) unsupported("{} whose shape is decided at run time", role);
  return shape.extents();
}

int32_t Translation::output_tensor(int index) const {
  require(index < output_count(), "output {} is missing", index);
  return op_.outputs()->Get(index);
}

Type Translation::output_type(int index) const {
  if (part_ && file().is_complex(output_tensor(index)))
    return validated({DType::f32, extents_of(file().tensor(output_tensor(index)).shape())});
  if (index != 0) return values_.file().type_of(output_tensor(index));
  if (!first_output_type_) first_output_type_ = values_.file().type_of(output_tensor(0));
  return *first_output_type_;
}

bool Translation::declares_extent(int axis) const {
  const schema::Tensor& stored = file().tensor(output_tensor(0));
  const Extents open = extents_of(stored.open_shape());
  return !is_resized() && axis < length_of(stored.shape()) && (axis >= open.size() || open[axis] >= 0);
}

// A converter can know a shape that follows from other shapes, but not one that a caller's values decide.
bool Translation::has_given_sizes(int index) const {
  return file().follows_given_shapes() && file().depth() == 0 && has_input(index) &&
         values_.reading().given.decide(builder_.graph(), input(index));
}

std::vector<int64_t> Translation::integers(int index, std::string_view what) const {
  const Type& stored = input_type(index);
  require(is_integer(stored.dtype), "expected integers for the {}, found {}", what, stored);
  const Tensor* tensor = constant(input(index));
  if (tensor == nullptr) unsupported("{} computed at run time", what);
  values_.file().charge(8 * stored.element_count());
  return tensor->view().integers();
}

int64_t Translation::integer(int index, std::string_view what) const {
  const std::vector<int64_t> all = integers(index, what);
  require(all.size() == 1, "expected one value for the {}, found {}", what, all.size());
  return all[0];
}

DType Translation::dtype_among(std::initializer_list<DType> supported, int index) const {
  const DType dtype = input_type(index).dtype;
  if (std::find(supported.begin(), supported.end(), dtype) == supported.end()) {
    unsupported("{} for input {}", dtype, index);
  }
  return dtype;
}

ValueId Translation::add(Op op, std::vector<ValueId> operands, const Type& declared) {
  return add_multi(std::move(op), std::move(operands), {declared.encoding()}).front();
}

std::vector<ValueId> Translation::add_multi(Op op, std::vector<ValueId> operands,
                                            const std::vector<Type>& declared,
                                            std::vector<AttributeInput> attributes) {
  // A node may have a multiplier for each position on the first axis of an operand.
  int64_t bytes = bytes_per_node_ * std::ssize(declared);
  for (const ValueId operand : operands)
    bytes += operand == ValueId::none ? 0 : 64 + 8 * type(operand).quantization.size();
  values_.file().charge(bytes);

  std::vector<ValueId> results =
      builder_.add_multi(std::move(op), std::move(operands), declared, std::move(attributes));
  // Folded at once, because a later operator may need the values to type its result.
  const Graph& graph = builder_.graph();
  const Node& node = *graph.producer(results.front());
  if (!is_shape_arithmetic(graph, node)) return results;
  std::vector<Tensor> folded;
  try {
    folded = evaluate_node(graph, node);
  } catch (const Error&) {
    // A branch may never be taken, so its fault is left to the run.
    if (file().depth() == 0) throw;
  }
  for (size_t i = 0; i < folded.size(); ++i) results[i] = add_constant(folded[i]);
  return results;
}

ValueId Translation::add_computed(Op op, std::vector<ValueId> operands,
                                  std::vector<AttributeInput> attributes, const Shape& shape) {
  return add_multi(std::move(op), std::move(operands), {{.shape = shape}}, std::move(attributes)).front();
}

ValueId Translation::add_constant(Tensor tensor) {
  values_.file().charge(std::ssize(tensor.bytes()));
  return builder_.constant(std::move(tensor));
}

void Translation::differs_on_board(std::string reason) {
  values_.file().add_board_difference({origin_, std::move(reason)});
}

ValueId Translation::reshape(ValueId value, const Extents& shape) {
  const bool has_it = type(value).is_static() && type(value).extents() == shape;
  return has_it ? value : add(ops::Reshape{.shape = shape}, {value});
}

ValueId Translation::transpose(ValueId value, const Axes& order) {
  return order == Axes::iota(type(value).shape.rank()) ? value : add(ops::Transpose{.order = order}, {value});
}

ValueId Translation::reinterpret(ValueId value, const Quantization& quantization) {
  if (type(value).quantization == quantization) return value;
  return add(ops::Reinterpret{}, {value}, {.quantization = quantization});
}

ValueId Translation::fit_shape(ValueId value, const Extents& declared, const schema::Tensor& stored) {
  if (is_resized() || !type(value).is_static()) return value;
  const Extents found = type(value).extents();
  if (without_unit_axes(found) == without_unit_axes(declared) && !declared.empty())
    return reshape(value, declared);
  // A converter that does not know a shape leaves it out, or marks the axes that it guessed.
  require(declared.empty() || extents_of(stored.open_shape()).contains(-1),
          "the result has shape {}, but the file declares {}", found, declared);
  return value;
}

void Translation::define(ValueId value, int index) {
  const int32_t tensor = output_tensor(index);
  const Type declared = output_type(index);
  require(type(value).dtype == declared.dtype, "the result is {}, but the file declares {}",
          type(value).dtype, declared.dtype);
  value = fit_shape(value, declared.extents(), values_.file().tensor(tensor));
  if (part_ && file().is_complex(tensor)) return values_.define(tensor, *part_, value);
  values_.define(tensor, requantized(*this, value, declared.quantization));
}

void Translation::update(int index, ValueId value) {
  const int32_t tensor = input_tensor(index);
  require(values_.file().tensor(tensor).is_state(), "expected a variable tensor for input {}, found {}",
          index, quote(values_.file().name_of(tensor)));
  variables().of_tensor(tensor).value = value;
}

Variable& Translation::resource(int index) const {
  Variable* variable = values_.resource(input_tensor(index));
  if (variable == nullptr) unsupported("a resource that no VAR_HANDLE gives");
  return *variable;
}

void Translation::finish() const {
  for (int i = 0; i < input_count(); ++i) {
    if (has_input(i) && !inputs_read_[static_cast<size_t>(i)]) unsupported("input {}", i);
  }
}

}  // namespace rq::tflite
