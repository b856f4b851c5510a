// A `Recurrence` as one group of nodes for each step. Each sum and product has the operands and the order
// that it has in the reference kernel, so the bytes are the same.
#include <algorithm>

#include "ops/composer.h"
#include "ops/nn/matmul.h"
#include "ops/nn/recurrence.h"
#include "ops/quant/dynamic_quantize.h"
#include "ops/tensor/gather.h"

namespace rq::ops {
namespace {

class UnrolledRecurrence : Composer {
 public:
  using enum Recurrence::Operand;

  UnrolledRecurrence(const Recurrence& op, const Node& node, Builder& builder)
      : Composer(builder),
        op_(op),
        node_(node),
        steps_(builder.type(node.result()).extents()[0]),
        batch_(builder.type(node.result()).extents()[1]),
        units_(builder.type(node.result()).extents()[2]) {}

  /// A reversed sample starts at its own last step. Here it waits until the others reach that step, which is
  /// the same unless the samples are quantized together.
  bool is_exact() const {
    constexpr int64_t most_products_in_32_bits = INT32_MAX / (255 * 255);
    return !is_quantized() || (units_ <= most_products_in_32_bits && !(op_.reverse && has_short_samples()));
  }

  std::vector<ValueId> build() {
    prepare_weights();
    const ValueId zeros = constant(Tensor::make({DType::f32, {batch_, units_}}, [](const View&) {}));
    const ValueId inputs = reshape(node_.operand(projected), {steps_ * batch_, units_ * op_.gates()});
    const ValueId ends = has_short_samples() ? checked_lengths() : ValueId::none;
    State state{has(first_hidden) ? node_.operand(first_hidden) : zeros,
                has(first_cell) ? node_.operand(first_cell) : zeros};
    ValueId factor = state.hidden;
    std::vector<ValueId> rows(static_cast<size_t>(steps_));
    for (int64_t turn = 0; turn < steps_; ++turn) {
      const int64_t step = op_.reverse ? steps_ - 1 - turn : turn;
      State next = advance(part(inputs, 0, step * batch_, batch_), factor, state);
      rows[step] = next.hidden;
      if (ends != ValueId::none) {
        const ValueId is_running = binary(BinaryFunction::greater, ends, integer(step));
        rows[step] = where(is_running, next.hidden, zeros);
        next = {where(is_running, next.hidden, state.hidden), where(is_running, next.cell, state.cell)};
      }
      state = next;
      // A sample that has ended must not widen the range that the others are quantized in.
      factor = is_quantized() ? rows[step] : state.hidden;
    }
    const ValueId all = concat(rows);
    std::vector<ValueId> results = {reshape(all, {steps_, batch_, units_}), state.hidden, state.cell};
    results.resize(op_.result_count());
    return results;
  }

 private:
  struct State {
    ValueId hidden;
    ValueId cell;
  };

  /// Some of the gates' rows of the weights and of the bias.
  struct Rows {
    ValueId weights = ValueId::none;
    ValueId bias = ValueId::none;
  };

  bool has(Recurrence::Operand operand) const { return node_.operand(operand) != ValueId::none; }
  const Quantization& quantization() const { return type(node_.operand(weights)).quantization; }
  bool is_quantized() const { return static_cast<bool>(quantization()); }

  bool has_short_samples() const {
    const Tensor* known = graph().constant(node_.operand(lengths));
    if (known == nullptr) return has(lengths);
    return std::ranges::any_of(known->view().as<int32_t>(), [&](int32_t length) { return length != steps_; });
  }

  ValueId sigmoid(ValueId x) { return add(Unary{UnaryFunction::sigmoid}, {x}); }
  ValueId tanh(ValueId x) { return add(Unary{UnaryFunction::tanh}, {x}); }
  ValueId integer(int64_t value) { return constant(Tensor::scalar(static_cast<int32_t>(value))); }
  ValueId part(ValueId x, int64_t axis, int64_t first, int64_t count) {
    if (x == ValueId::none || type(x).extents()[axis] == count) return x;
    return slice(x, axis, first, first + count);
  }
  ValueId gate(ValueId x, int64_t index, int64_t count = 1) {
    return part(x, type(x).shape.rank() - 1, index * units_, count * units_);
  }

  /// As [batch, 1]. Looking each up among the valid ones makes any other fail the run.
  ValueId checked_lengths() {
    const ValueId given = reshape(node_.operand(lengths), {batch_, 1});
    const ValueId valid = constant(Tensor::make({DType::i32, {steps_ + 1}}, [](const View& out) {
      for (int64_t i = 0; i < out.size(); ++i) out.set_integer(i, i);
    }));
    const ValueId is_negative = binary(BinaryFunction::less, given, integer(0));
    return add(Gather{}, {valid, where(is_negative, integer(steps_ + 1), given)});
  }

  Rows rows_of(int64_t first_gate, int64_t gates) {
    return {part(node_.operand(weights), 0, first_gate * units_, gates * units_),
            part(node_.operand(bias), 0, first_gate * units_, gates * units_)};
  }

  void prepare_weights() {
    rows_ = rows_of(0, op_.cell == Cell::gru ? 2 : op_.gates());
    if (op_.cell == Cell::gru) reset_rows_ = rows_of(2, 1);
    for (int64_t i = 0; has(peepholes) && i < 3; ++i) peepholes_.push_back(gate(node_.operand(peepholes), i));
    if (!is_quantized()) return;
    const DType dtype = type(rows_.weights).dtype;
    const int64_t count = quantization().size();
    scales_ = constant(Tensor::make({DType::f32, {count}}, [&](const View& out) {
      for (int64_t i = 0; i < count; ++i) out.set_number(i, quantization().scale(i));
    }));
    zero_points_ = constant(Tensor::make({dtype, {count}}, [&](const View& out) {
      for (int64_t i = 0; i < count; ++i) out.set_integer(i, quantization().zero_point(i));
    }));
    const Value& stored = graph()[rows_.weights];
    rows_.weights = constant(stored.constant.retyped({dtype, stored.type.shape}));
  }

  ValueId multiply(ValueId factor, const Rows& rows) {
    const MatMul product{.transposed_b = true};
    if (!is_quantized()) return add(product, {factor, rows.weights, rows.bias});
    const std::vector<ValueId> bytes = add_multi(DynamicQuantize{}, {factor}, std::vector<Type>(3));
    const ValueId sums =
        add(product, {bytes[0], rows.weights, ValueId::none, bytes[2], zero_points_}, {DType::i32});
    const ValueId real = times(add(Cast{DType::f32}, {sums}), times(bytes[1], scales_));
    return has(bias) ? plus(real, rows.bias) : real;
  }

  State advance(ValueId x, ValueId factor, const State& state) {
    const ValueId sums = multiply(factor, rows_);
    if (op_.is_gru()) return {advance_gru(x, sums, state.hidden), state.cell};
    const ValueId gates = plus(sums, x);
    if (op_.cell == Cell::lstm) return advance_lstm(gates, state.cell);
    return {op_.cell == Cell::tanh ? tanh(gates) : add(Clip{{.min = 0}}, {gates}), state.cell};
  }

  ValueId advance_gru(ValueId x, ValueId sums, ValueId h) {
    const ValueId opened = sigmoid(plus(gate(sums, 0, 2), gate(x, 0, 2)));
    const ValueId z = gate(opened, 0);
    const ValueId r = gate(opened, 1);
    const ValueId reset =
        op_.cell == Cell::gru ? multiply(times(h, r), reset_rows_) : times(gate(sums, 2), r);
    const ValueId share = binary(BinaryFunction::sub, constant(Tensor::scalar(1.0F)), z);
    const ValueId fresh = times(share, tanh(plus(reset, gate(x, 2))));
    return plus(fresh, times(z, h));
  }

  State advance_lstm(ValueId gates, ValueId c) {
    const auto opened = [&](int64_t index, ValueId cell) {
      const ValueId sums = gate(gates, index);
      return sigmoid(has(peepholes) ? plus(sums, times(peepholes_[index], cell)) : sums);
    };
    const ValueId kept = times(opened(2, c), c);
    const ValueId candidate = tanh(gate(gates, 3));
    const ValueId cell = plus(kept, times(opened(0, c), candidate));
    const ValueId output = opened(1, cell);
    return {times(tanh(cell), output), cell};
  }

  const Recurrence& op_;
  const Node& node_;
  int64_t steps_;
  int64_t batch_;
  int64_t units_;
  Rows rows_;
  /// Those of a GRU's last gate, if it multiplies the state after the reset.
  Rows reset_rows_;
  std::vector<ValueId> peepholes_;
  /// Those of quantized weights.
  ValueId scales_ = ValueId::none;
  ValueId zero_points_ = ValueId::none;
};

}  // namespace

std::vector<ValueId> Recurrence::expand(const Node& node, Builder& builder) const {
  const Graph& graph = builder.graph();
  const auto is_static = [&](ValueId value) { return graph.type(value).is_static(); };
  if (!std::ranges::all_of(node.reads(), is_static) || touches_empty_tensor(graph, node)) return {};
  if (graph.type(node.result()).extents()[0] > most_unrolled_steps || !gate_functions.is_usual()) return {};
  const Value& matrix = graph[node.operand(weights)];
  if (matrix.type.quantization && !matrix.constant) return {};
  UnrolledRecurrence unrolled(*this, node, builder);
  return unrolled.is_exact() ? unrolled.build() : std::vector<ValueId>();
}

}  // namespace rq::ops
