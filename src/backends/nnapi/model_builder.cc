#include "backends/nnapi/model_builder.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "backends/nnapi/edges.h"
#include "backends/nnapi/folding.h"
#include "base/checked.h"
#include "ir/sign.h"

namespace rq::nnapi {
namespace {

constexpr Level signed_level = 30;

template <class T>
OperandSpec scalar_operand(OperandCode code, T value) {
  return {.code = code, .data = [value] { return Bytes::copy_of(&value, sizeof value); }};
}

/// The bounds that a clamp sets, narrowed to the range of the type.
ops::Clamp effective_bounds(const ops::Clamp& clamp, const Type& type) {
  if (is_float(type.dtype)) return clamp;
  const IntegerRange range = clamp.range(type.dtype);
  return {static_cast<double>(range.min), static_cast<double>(range.max)};
}

/// NNAPI's code for the activation that bounds values of this type as `clamp` does, if there is one.
std::optional<int> fuse_code(const ops::Clamp& clamp, const Type& type) {
  const ops::Clamp activations[] = {{}, {.min = 0}, {-1, 1}, {0, 6}};
  const auto stored = [&](double real) -> double {
    if (is_float(type.dtype)) return real;
    return double{std::round(static_cast<float>(real) / type.quantization.scale())} +
           type.quantization.zero_point();
  };
  for (int code = 0; const ops::Clamp& real : activations) {
    if (effective_bounds({stored(real.min), stored(real.max)}, type) == effective_bounds(clamp, type))
      return code;
    ++code;
  }
  return std::nullopt;
}

void write_view(ModelBuilder& builder) {
  if (!is_same_but_for_sign(builder.input(), builder.result())) {
    refuse("requantize", "NNAPI has no operation that gives the same integers another scale or zero point",
           "give these tensors the same parameters");
  }
  builder.define(builder.read());
}

}  // namespace

#include "backends/nnapi/OperationTable.inc"

ModelBuilder::ModelBuilder(const Graph& graph, Level level, bool prefers_signed)
    : graph_(graph), level_(level), is_signed_(prefers_signed && level >= signed_level) {}

void ModelBuilder::add_input(ValueId value) {
  const Type& type = graph_.type(value);
  const OperandId operand = operands_[value] = add_operand(describe(type, held_shape(type.extents())));
  spec_.inputs.push_back(operand);
  ports_.insert(operand);
}

void ModelBuilder::write(const Node& node) {
  static const OperationTable table(register_all);
  node_ = &node;
  const bool is_view = node.op.kind() == Kind::view;
  if (!is_view && table[node.op].empty()) refuse_operator(node.op.name());
  check_activation(input());
  is_view ? write_view(*this) : table[node.op].front()(*this);
  // The sign is checked last. A repair can fix it, so any other reason for refusal tells the user more.
  check_signs();
}

void ModelBuilder::check_signs() const {
  if (level_ >= signed_level || !has_signed_activation(graph_, *node_) || only_changes_sign(graph_, *node_))
    return;
  refuse("signed-activations", rq::format("int8 needs NNAPI level 30, and this is level {}", level_),
         "target Android 11 or later, or quantize the activations to uint8");
}

void ModelBuilder::add_output(ValueId value) {
  OperandId operand = operands_.at(value);
  // NNAPI requires each output to be the result of an operation, and distinct from the other outputs.
  if (ports_.contains(operand) || (*this)[operand].data)
    operand = reshaped(operand, {graph_.type(value).element_count()});
  spec_.outputs.push_back(operand);
  ports_.insert(operand);
}

const Constant& ModelBuilder::constant_input(size_t index, std::string_view role) const {
  const Constant& constant = graph_[node_->operands[index]].constant;
  if (!constant) {
    refuse("constant-operand", rq::format("expected a constant for {}, found a computed tensor", role),
           "export the model with this operand as a constant");
  }
  return constant;
}

OperandId ModelBuilder::read(size_t index, const Extents& extents) {
  if (const Constant& constant = graph_[node_->operands[index]].constant)
    return add_shared(index, {}, constant_operand(constant, extents));
  const OperandId operand = read(index);
  return (*this)[operand].extents == extents ? operand : reshaped(operand, extents);
}

OperandId ModelBuilder::read(size_t index) {
  const ValueId value = node_->operands[index];
  if (graph_[value].constant) return read(index, held_shape(input(index).extents()));
  if (!operands_.contains(value)) add_input(value);
  const OperandId operand = operands_[value];
  require((*this)[operand].is_encoded_like(describe(input(index), {})),
          "expected operand {} to be {}, but NNAPI holds it with the scale {} and the zero point {}", index,
          input(index), (*this)[operand].scale, (*this)[operand].zero_point);
  return operand;
}

int32_t ModelBuilder::shift_of(DType dtype) const {
  const auto byte = [](bool with_sign) { return with_sign ? DType::i8 : DType::u8; };
  return is_float(dtype) ? 0 : sign_offset(byte(is_signed(dtype)), byte(is_signed_));
}

OperandSpec ModelBuilder::describe(const Type& type, const Extents& extents) const {
  check_activation(type);
  if (type.dtype == DType::f32) return {OperandCode::f32, extents};
  return {is_signed_ ? OperandCode::i8 : OperandCode::u8, extents, type.quantization.scale(),
          type.quantization.zero_point() + shift_of(type.dtype)};
}

OperandId ModelBuilder::add_operand(OperandSpec operand) {
  spec_.operands.push_back(std::move(operand));
  return static_cast<OperandId>(spec_.operands.size() - 1);
}

OperandId ModelBuilder::add_shared(size_t index, const Axes& order, OperandSpec operand) {
  std::vector<std::pair<Axes, OperandId>>& forms = shared_[node_->operands[index]];
  for (const auto& [its_order, id] : forms) {
    const OperandSpec& other = (*this)[id];
    if (its_order == order && other.extents == operand.extents && other.is_encoded_like(operand) &&
        other.channel_scales == operand.channel_scales && other.channel_axis == operand.channel_axis)
      return id;
  }
  return forms.emplace_back(order, add_operand(std::move(operand))).second;
}

OperandSpec ModelBuilder::constant_operand(const Constant& constant, const Extents& extents) const {
  OperandSpec operand = describe(constant.type(), extents);
  operand.data = [constant, shift = shift_of(constant.type().dtype)] {
    return shifted_bytes(constant.tensor(), {&shift, 1});
  };
  return operand;
}

OperandId ModelBuilder::integer(int64_t value) {
  return add_operand(scalar_operand(OperandCode::integer, narrow<int32_t>(value)));
}

OperandId ModelBuilder::real(float value) { return add_operand(scalar_operand(OperandCode::real, value)); }

OperandId ModelBuilder::flag(bool value) {
  return add_operand(scalar_operand<uint8_t>(OperandCode::flag, value ? 1 : 0));
}

OperandId ModelBuilder::list(std::span<const int64_t> values, const Extents& extents) {
  std::vector<int32_t> narrowed(values.size());
  std::transform(values.begin(), values.end(), narrowed.begin(), narrow<int32_t, int64_t>);
  return add_operand({.code = OperandCode::i32, .extents = extents, .data = [narrowed] {
                        return Bytes::copy_of(narrowed.data(), narrowed.size() * sizeof(int32_t));
                      }});
}

void ModelBuilder::add(const OperationKind& kind, std::vector<OperandId> inputs,
                       std::vector<OperandId> outputs) {
  const OperandSpec& x = (*this)[inputs.front()];
  const bool in_float = x.code == OperandCode::f32;
  const bool level_depends_on_type = kind.float_level != kind.quantized_level;
  need_level(in_float ? kind.float_level : kind.quantized_level,
             rq::format("{}{}", level_depends_on_type && !in_float ? "a quantized " : "", kind.name));
  // Android accepts other parameters on such a result, and may then silently replace them.
  for (const OperandId output : outputs) {
    require(!kind.keeps_encoding || (*this)[output].is_encoded_like(x),
            "expected the result of {} to have the scale {} and the zero point {}", kind.name, x.scale,
            x.zero_point);
  }
  spec_.operations.push_back({&kind, std::move(inputs), std::move(outputs)});
}

OperandId ModelBuilder::apply(const OperationKind& kind, std::vector<OperandId> inputs,
                              const Extents& extents) {
  const OperandId output = add_operand(describe(result(), extents));
  add(kind, std::move(inputs), {output});
  return output;
}

void ModelBuilder::emit(const OperationKind& kind, std::vector<OperandId> inputs, const Extents& extents,
                        const ops::Clamp& clamp) {
  check_activation(result());
  const auto slot = std::ranges::find(inputs, fuse);
  const std::optional<int> code = slot == inputs.end() ? std::nullopt : fuse_code(clamp, result());
  if (slot != inputs.end()) *slot = integer(code.value_or(0));
  define(apply(kind, std::move(inputs), extents), code ? ops::Clamp() : clamp);
}

void ModelBuilder::define(OperandId operand, const ops::Clamp& clamp, size_t result_index) {
  check_activation(graph_.type(node_->results[result_index]));
  operands_[node_->results[result_index]] = clamped(operand, clamp);
}

OperandId ModelBuilder::reshaped(OperandId operand, const Extents& extents) {
  const OperandSpec& from = (*this)[operand];
  const OperandId output = add_operand({from.code, extents, from.scale, from.zero_point});
  add(operations::reshape, {operand, list(extents)}, {output});
  return output;
}

OperandId ModelBuilder::clamped(OperandId operand, const ops::Clamp& clamp) {
  const Extents extents = (*this)[operand].extents;
  if (const std::optional<int> code = fuse_code(clamp, result())) {
    const OperationKind* const rectifiers[] = {&operations::relu, &operations::relu1, &operations::relu6};
    return *code == 0 ? operand : apply(*rectifiers[*code - 1], {operand}, extents);
  }
  need_level(operations::maximum.quantized_level, "a clamp other than to [0, inf), [0, 6] or [-1, 1]");
  const ops::Clamp bounds = effective_bounds(clamp, result());
  const ops::Clamp open = effective_bounds({}, result());
  const auto bound_by = [&](const OperationKind& kind, double stored) {
    const Tensor bound =
        Tensor::make(result().with_shape({1}), [&](const View& view) { view.set_number(0, stored); });
    operand = apply(kind, {operand, add_operand(constant_operand(bound, {1}))}, extents);
  };
  if (bounds.min != open.min) bound_by(operations::maximum, bounds.min);
  if (bounds.max != open.max) bound_by(operations::minimum, bounds.max);
  return operand;
}

bool has_signed_activation(const Graph& graph, const Node& node) {
  const auto is_signed_activation = [&](ValueId value) {
    return value != ValueId::none && !graph[value].constant && graph.type(value).dtype == DType::i8;
  };
  return std::ranges::any_of(node.operands, is_signed_activation) || is_signed_activation(node.result());
}

Bytes shifted_bytes(const Tensor& tensor, std::span<const int32_t> shifts) {
  if (std::ranges::all_of(shifts, [](int32_t shift) { return shift == 0; })) return tensor.bytes();
  Buffer shifted(tensor.bytes().size());
  const auto* from = reinterpret_cast<const uint8_t*>(tensor.bytes().data());
  auto* to = shifted.as<uint8_t>();
  const size_t run = shifted.size() / shifts.size();
  for (const int32_t shift : shifts) {
    for (size_t i = 0; i < run; ++i) *to++ = static_cast<uint8_t>(*from++ + shift);
  }
  return std::move(shifted).freeze();
}

}  // namespace rq::nnapi
