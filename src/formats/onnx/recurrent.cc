// Recurrent layers. Each direction is a matrix product over the whole sequence, and then a `Recurrence`.
#include <utility>

#include "formats/onnx/layers.h"
#include "formats/onnx/translators.h"
#include "ops/nn/matmul.h"
#include "ops/nn/recurrence.h"
#include "ops/quant/dynamic_quantize.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/slice.h"

namespace rq::onnx {
namespace {

using ops::Cell;

using ops::GateFunction;

/// ONNX Runtime ignores the case of the name.
GateFunction gate_function_named(std::string_view name) {
  constexpr auto names = names_of(GateFunction{});
  const auto* const found = std::ranges::find(names, in_lower_case(name), in_lower_case);
  if (found == names.end()) unsupported("the activation {}", quote(name));
  return static_cast<GateFunction>(found - names.begin());
}

/// Hands out an attribute's values to the functions that take one, and then their defaults.
class GateParameters {
 public:
  GateParameters(NodeReader& node, std::string_view name) : values_(node.reals(name)) {}
  float next(bool is_taken, float otherwise) {
    return is_taken && used_ < values_.size() ? values_[used_++] : otherwise;
  }

 private:
  std::vector<float> values_;
  size_t used_ = 0;
};

/// The alpha and the beta of the operators that have these names.
std::pair<float, float> default_parameters(GateFunction function) {
  if (function == GateFunction::hard_sigmoid) return {0.2F, 0.5F};
  return {function == GateFunction::leaky_relu ? 0.01F : 1, function == GateFunction::scaled_tanh ? 1 : 0};
}

/// One for each direction. Exporters often spell out the usual functions, and for an RNN sometimes twice.
std::vector<ops::Recurrence> recurrences_of(NodeReader& node, Cell cell, size_t directions) {
  std::vector<GateFunction> usual(ops::Recurrence{cell}.function_count(), GateFunction::tanh);
  if (usual.size() > 1) usual[0] = GateFunction::sigmoid;
  const std::vector<std::string_view> names = node.texts("activations");
  require(names.size() % usual.size() == 0, "expected {} activations for each direction, found {}",
          usual.size(), names.size());
  GateParameters alphas(node, "activation_alpha");
  GateParameters betas(node, "activation_beta");
  std::vector<ops::Recurrence> recurrences;
  for (size_t direction = 0; direction < directions; ++direction) {
    ops::GateFunctions gates{.clip = node.real("clip", ops::GateFunctions().clip),
                             .coupled = cell == Cell::lstm && node.flag("input_forget")};
    for (size_t i = 0; i < usual.size(); ++i) {
      const GateFunction function =
          names.empty() ? usual[i]
                        : gate_function_named(names[(direction * usual.size() + i) % names.size()]);
      gates.functions.push_back(function);
      gates.alphas.push_back(alphas.next(takes_alpha(function), default_parameters(function).first));
      gates.betas.push_back(betas.next(takes_beta(function), default_parameters(function).second));
    }
    const bool is_plain = !node.has("clip") && !gates.coupled;
    const bool is_relu = is_plain && gates.functions == std::vector{GateFunction::relu};
    if (is_relu || (is_plain && gates.functions == usual)) gates = {};
    recurrences.push_back({.cell = is_relu ? Cell::relu : cell, .gate_functions = gates});
  }
  return recurrences;
}

/// The inputs and outputs of a node have an axis for its one or two directions.
class RecurrentLayer {
 public:
  enum Input : uint8_t {
    x,
    weights,
    recurrent_weights,
    biases,
    lengths,
    first_hidden,
    first_cell,
    peepholes
  };

  /// What one direction multiplies: x times its weights plus the bias, and the recurrent weights.
  struct Products {
    ValueId projected;
    ValueId recurrent_weights;
  };

  RecurrentLayer(NodeReader& node, Cell cell) : node_(node), cell_(cell), batch_first_(node.flag("layout")) {
    const size_t direction = node.choice("direction", enum_names("forward", "reverse", "bidirectional"));
    reverse_ = direction == 1;
    directions_ = direction == 2 ? 2 : 1;
    NodeReader::unsupported_if(node.dtype(node.input(x)) == DType::f64, "double");
    recurrences_ = recurrences_of(node, cell, directions_);
    check_hidden_size();
  }

  /// One direction's part of an input.
  ValueId part(size_t input, size_t direction, int64_t axis = 0) const {
    const Outputs parts = node_.add_multi(ops::Split{axis, std::vector<int64_t>(directions_, 1)},
                                          {node_.input(input)}, std::vector<Type>(directions_));
    return node_.widened(node_.add(ops::Squeeze{{axis}}, {parts[direction]}));
  }

  Outputs read(FunctionRef<Products(ValueId sequence, size_t direction, ValueId bias)> products_of) const {
    const ValueId widened = node_.widened(node_.input(x));
    const ValueId sequence = batch_first_ ? node_.transpose(widened, {1, 0, 2}) : widened;
    std::vector<Outputs> results(ops::Recurrence{cell_}.result_count());
    for (size_t direction = 0; direction < directions_; ++direction) {
      const ValueId both = optional_part(biases, direction);
      const Outputs bias = both == ValueId::none
                               ? Outputs{both, both}
                               : node_.add_multi(ops::Split{}, {both}, std::vector<Type>(2));
      const Products products = products_of(sequence, direction, bias[0]);
      Outputs operands = {products.projected, products.recurrent_weights, bias[1],
                          node_.optional_input(lengths),
                          optional_part(first_hidden, direction, state_axis())};
      if (cell_ == Cell::lstm) {
        operands.push_back(optional_part(first_cell, direction, state_axis()));
        operands.push_back(optional_part(peepholes, direction));
      }
      ops::Recurrence op = recurrences_[direction];
      op.reverse = reverse_ || direction == 1;
      const Outputs own = node_.add_multi(op, operands, std::vector<Type>(results.size()));
      for (size_t i = 0; i < own.size(); ++i) results[i].push_back(own[i]);
    }
    const ValueId y = stacked(results[0], 1);
    Outputs outputs = {batch_first_ ? node_.transpose(y, {2, 0, 1, 3}) : y};
    for (size_t i = 1; i < results.size(); ++i) outputs.push_back(stacked(results[i], state_axis()));
    return outputs;
  }

 private:
  int64_t state_axis() const { return batch_first_ ? 1 : 0; }
  ValueId optional_part(size_t input, size_t direction, int64_t axis = 0) const {
    return node_.optional_input(input) == ValueId::none ? ValueId::none : part(input, direction, axis);
  }

  /// The weights give the size too: it is the smaller extent of a direction's recurrent matrix.
  void check_hidden_size() const {
    const int64_t size = node_.integer("hidden_size", 0);
    const Shape& shape = node_.shape(node_.input(recurrent_weights));
    if (size == 0 || shape.rank() != 3 || !shape.is_static()) return;
    require(std::min(shape[1].extent(), shape[2].extent()) == size,
            "expected recurrent weights for the hidden_size {}, found shape {}", size, shape);
  }

  ValueId stacked(Outputs parts, int64_t axis) const {
    for (ValueId& each : parts) each = node_.add(ops::Unsqueeze{{axis}}, {each});
    const ValueId all = parts.size() == 1 ? parts[0] : node_.add(ops::Concat{axis}, parts);
    return node_.cast(all, node_.dtype(node_.input(x)));
  }

  NodeReader& node_;
  Cell cell_;
  bool batch_first_;
  bool reverse_ = false;
  size_t directions_ = 1;
  std::vector<ops::Recurrence> recurrences_;
};

Outputs read_float_recurrent(NodeReader& node, Cell cell) {
  const RecurrentLayer layer(node, cell);
  return layer.read([&](ValueId x, size_t direction, ValueId bias) -> RecurrentLayer::Products {
    const ValueId weights = layer.part(RecurrentLayer::weights, direction);
    return {node.add(ops::MatMul{.transposed_b = true}, {x, weights, bias}),
            layer.part(RecurrentLayer::recurrent_weights, direction)};
  });
}

Outputs read_rnn(NodeReader& node) { return read_float_recurrent(node, Cell::tanh); }
Outputs read_lstm(NodeReader& node) { return read_float_recurrent(node, Cell::lstm); }
Outputs read_gru(NodeReader& node) {
  return read_float_recurrent(node, node.flag("linear_before_reset") ? Cell::gru_late_reset : Cell::gru);
}

/// From the scales at input `first` and the zero points after them: for each direction, one or one per row.
Quantization row_quantization(NodeReader& node, size_t first, size_t direction) {
  const Tensor* scales = node.graph().constant(node.input(first));
  const Tensor* zero_points = node.graph().constant(node.input(first + 1));
  node.needs(scales != nullptr && zero_points != nullptr, "recurrent scales that are not constant");
  const Extents extents = scales->type().extents();
  require(scales->type().dtype == DType::f32 && !extents.empty() && extents.product() > 0 &&
              std::cmp_less(direction, extents[0]) && zero_points->type().shape == scales->type().shape &&
              zero_points->type().dtype == node.dtype(node.input(RecurrentLayer::recurrent_weights)) &&
              bits_of(zero_points->type().dtype) == 8,
          "expected recurrent scales and zero points for each direction, found {} and {}", scales->type(),
          zero_points->type());
  const int64_t count = extents.product() / extents[0];
  std::vector<float> own_scales;
  std::vector<int32_t> own_zero_points;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = static_cast<int64_t>(direction) * count + i;
    own_scales.push_back(static_cast<float>(scales->view().number(index)));
    own_zero_points.push_back(static_cast<int32_t>(zero_points->view().integer(index)));
  }
  return Quantization::per_axis(std::move(own_scales), std::move(own_zero_points), 0);
}

/// Its weights are transposed, and their scales and zero points are inputs 8 to 11.
Outputs read_dynamic_quantize_lstm(NodeReader& node) {
  const RecurrentLayer layer(node, Cell::lstm);
  return layer.read([&](ValueId x, size_t direction, ValueId bias) -> RecurrentLayer::Products {
    const Outputs bytes = node.add_multi(ops::DynamicQuantize{}, {x}, std::vector<Type>(3));
    const QuantizedFactor weights{layer.part(RecurrentLayer::weights, direction), layer.part(8, direction),
                                  layer.part(9, direction)};
    const ValueId rows = node.transpose(layer.part(RecurrentLayer::recurrent_weights, direction), {1, 0});
    const Type quantized{.dtype = node.dtype(rows), .quantization = row_quantization(node, 10, direction)};
    return {scaled_integer_matmul(node, {bytes[0], bytes[1], bytes[2]}, weights, bias),
            node.add(ops::Reinterpret{}, {rows}, quantized)};
  });
}

}  // namespace

void register_recurrent(ReaderTable& table) {
  table.insert(table.end(), {{"GRU", read_gru, "double"},
                             {"LSTM", read_lstm, "double"},
                             {"RNN", read_rnn, "double"},
                             {"DynamicQuantizeLSTM", read_dynamic_quantize_lstm, "", microsoft}});
}

}  // namespace rq::onnx
