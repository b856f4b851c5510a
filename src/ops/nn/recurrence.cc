#include "ops/nn/recurrence.h"

#include "base/checked.h"
#include "base/memory.h"
#include "ops/nn/gemm.h"
#include "ops/quant/dynamic_quantize.h"

namespace rq::ops {
namespace {

/// One run over the sequences of a batch.
class Sweep {
 public:
  using enum Recurrence::Operand;
  using enum Recurrence::Result;

  Sweep(const Recurrence& op, const Call& call, const Recurrence::Loops& loops, float* scratch)
      : op_(op),
        call_(call),
        loops_(loops),
        steps_(call.operand(projected).extents()[0]),
        batch_(call.operand(projected).extents()[1]),
        width_(call.operand(projected).extents()[2]),
        units_(width_ / op.gates()),
        sums_(scratch),
        reset_sums_(sums_ + batch_ * width_),
        factor_(reset_sums_ + batch_ * width_) {}

  void run() const {
    for (int64_t item = 0; item < batch_; ++item) {
      require(length(item) >= 0 && length(item) <= steps_, "expected lengths from 0 to {}, found {}", steps_,
              length(item));
    }
    start(sequence, {});
    start(last_hidden, call_.operand(first_hidden));
    if (op_.cell == Cell::lstm) start(last_cell, call_.operand(first_cell));
    std::copy_n(state(last_hidden, 0), batch_ * units_, factor_);
    for (int64_t turn = 0; turn < steps_; ++turn) take_turn(turn);
  }

 private:
  int64_t length(int64_t item) const {
    return call_.operand(lengths) ? call_.operand(lengths).integer(item) : steps_;
  }
  /// The row of the projected input, and of the sequence, that a sample has reached.
  int64_t row(int64_t item, int64_t turn) const {
    return (op_.reverse ? length(item) - 1 - turn : turn) * batch_ + item;
  }
  const float* input(int64_t item, int64_t turn) const {
    return call_.operand(projected).as<float>().data() + row(item, turn) * width_;
  }
  float* state(Recurrence::Result result, int64_t index) const {
    return call_.result(result).as<float>().data() + index * units_;
  }

  void start(Recurrence::Result result, const ConstView& first) const {
    if (first) return call_.result(result).copy(0, first, 0, first.size());
    std::fill_n(state(result, 0), call_.result(result).size(), 0.0F);
  }

  static void add(float* to, const float* terms, int64_t count) {
    for (int64_t i = 0; i < count; ++i) to[i] += terms[i];
  }

  /// The layer's function number `index`, which is usually the one given.
  void activate(size_t index, UnaryFunction usual, float* values, int64_t count) const {
    if (op_.gate_functions.is_usual()) return loops_.apply(usual, values, count);
    op_.gate_functions.apply(index, {values, static_cast<size_t>(count)});
  }

  void multiply(float* sums) const {
    loops_.multiply(factor_, sums);
    if (!call_.operand(bias)) return;
    for (int64_t item = 0; item < batch_; ++item)
      add(sums + item * width_, call_.operand(bias).as<float>().data(), width_);
  }

  void take_turn(int64_t turn) const {
    multiply(sums_);
    if (op_.is_gru()) open_gru_gates(turn);
    for (int64_t item = 0; item < batch_; ++item) {
      if (turn >= length(item)) {
        // So that a sample that has ended no longer widens the range that the others are quantized in.
        std::fill_n(factor_ + item * units_, units_, 0.0F);
        continue;
      }
      advance(item, input(item, turn));
      std::copy_n(state(last_hidden, item), units_, state(sequence, row(item, turn)));
      std::copy_n(state(last_hidden, item), units_, factor_ + item * units_);
    }
  }

  void advance(int64_t item, const float* x) const {
    if (op_.is_gru()) return advance_gru(item, x);
    float* gates = sums_ + item * width_;
    add(gates, x, width_);
    if (op_.cell == Cell::lstm) return advance_lstm(item, gates);
    if (op_.cell == Cell::tanh) activate(0, UnaryFunction::tanh, gates, units_);
    const Clamp floor = op_.cell == Cell::relu ? Clamp{.min = 0} : Clamp{};
    std::transform(gates, gates + units_, state(last_hidden, item), floor);
  }

  /// An early reset needs every sample's r, and then a second product.
  void open_gru_gates(int64_t turn) const {
    for (int64_t item = 0; item < batch_; ++item) {
      if (turn >= length(item)) continue;
      float* gates = sums_ + item * width_;
      add(gates, input(item, turn), 2 * units_);
      activate(0, UnaryFunction::sigmoid, gates, 2 * units_);
      float* to_reset = op_.cell == Cell::gru ? factor_ + item * units_ : gates + 2 * units_;
      for (int64_t u = 0; u < units_; ++u) to_reset[u] *= gates[units_ + u];
    }
    if (op_.cell == Cell::gru) multiply(reset_sums_);
  }

  void advance_gru(int64_t item, const float* x) const {
    const float* z = sums_ + item * width_;
    float* n = (op_.cell == Cell::gru ? reset_sums_ : sums_) + item * width_ + 2 * units_;
    add(n, x + 2 * units_, units_);
    activate(1, UnaryFunction::tanh, n, units_);
    float* h = state(last_hidden, item);
    for (int64_t u = 0; u < units_; ++u) h[u] = (1 - z[u]) * n[u] + z[u] * h[u];
  }

  void advance_lstm(int64_t item, float* gates) const {
    float* h = state(last_hidden, item);
    float* c = state(last_cell, item);
    const auto opened = [&](int64_t gate) {
      float* values = gates + gate * units_;
      if (call_.operand(peepholes)) {
        const float* peephole = call_.operand(peepholes).as<float>().data() + gate * units_;
        for (int64_t u = 0; u < units_; ++u) values[u] += peephole[u] * c[u];
      }
      activate(0, UnaryFunction::sigmoid, values, units_);
      return values;
    };
    const float* i = opened(0);
    float* f = opened(2);
    if (op_.gate_functions.coupled)
      std::transform(i, i + units_, f, [](float admitted) { return 1 - admitted; });
    float* g = gates + 3 * units_;
    activate(1, UnaryFunction::tanh, g, units_);
    for (int64_t u = 0; u < units_; ++u) c[u] = f[u] * c[u] + i[u] * g[u];
    const float* o = opened(1);
    std::copy_n(c, units_, h);
    activate(2, UnaryFunction::tanh, h, units_);
    for (int64_t u = 0; u < units_; ++u) h[u] *= o[u];
  }

  const Recurrence& op_;
  const Call& call_;
  const Recurrence::Loops& loops_;
  int64_t steps_;
  int64_t batch_;
  int64_t width_;
  int64_t units_;
  float* sums_;
  float* reset_sums_;
  /// What the weights multiply next: [batch, units].
  float* factor_;
};

void multiply_by_floats(std::span<const float> hidden, const ConstView& weights, float* sums) {
  const int64_t units = weights.extents()[1];
  for (int64_t item = 0; item < std::ssize(hidden); item += units) {
    for (int64_t row = 0; row < weights.size(); row += units)
      *sums++ = gemm::add_products<float>(0, &hidden[item], &weights.as<float>()[row], units);
  }
}

/// `centered` holds the weights less their zero points.
void multiply_by_bytes(const ConstView& hidden, const ConstView& weights, const int32_t* centered,
                       float* sums) {
  const Type bytes{DType::u8, hidden.extents()};
  const Type real{DType::f32, Shape::scalar()};
  const Type byte{DType::u8, Shape::scalar()};
  std::vector<uint8_t> stored(static_cast<size_t>(hidden.size()));
  DynamicQuantize::Pair pair;
  const std::array results = {View(bytes, stored.data()), View(real, &pair.scale),
                              View(byte, &pair.zero_point)};
  DynamicQuantize().evaluate({{&hidden, 1}, results});

  std::vector<int32_t> terms(stored.begin(), stored.end());
  for (int32_t& term : terms) term -= pair.zero_point;
  const int64_t units = weights.extents()[1];
  for (int64_t item = 0; item < hidden.size(); item += units) {
    for (int64_t row = 0; row < weights.extents()[0]; ++row) {
      const int64_t sum = gemm::add_products<int32_t>(0, &terms[item], centered + row * units, units);
      *sums++ = static_cast<float>(sum) * (pair.scale * weights.quantization().scale(row));
    }
  }
}

}  // namespace

int Recurrence::gates() const {
  if (cell == Cell::lstm) return 4;
  return is_gru() ? 3 : 1;
}

void Recurrence::infer_encoding(Relation& relation) const {
  require(relation.result_count() == result_count(), "expected {} results, found {}", result_count(),
          relation.result_count());
  require(cell == Cell::lstm || relation.operand_count() <= first_cell, "only an LSTM has a cell state");
  require(cell != Cell::relu || gate_functions.is_usual(), "the cell relu takes no functions");
  gate_functions.check(function_count());
  for (size_t i = 0; i < relation.operand_count(); ++i) {
    if (!relation.has(i)) continue;
    const Type& type = relation.operand(i);
    const bool is_bytes = type.dtype == DType::i8 || type.dtype == DType::u8;
    if (i == weights && cell == Cell::lstm && is_bytes && type.quantization) continue;
    const DType expected = i == lengths ? DType::i32 : DType::f32;
    require(type.dtype == expected && !type.quantization, "expected plain {} for operand {}, found {}",
            expected, i, type);
  }
  for (size_t i = 0; i < result_count(); ++i) relation.assign_dtype(DType::f32, i);
}

void Recurrence::infer_shape(Relation& relation) const {
  const Shape& x = relation.shape(projected);
  require(x.rank() == 3 && relation.shape(weights).rank() == 2,
          "expected an input of 3 axes and weights of 2, found {} and {}", x, relation.shape(weights));
  const Quantization& quantization = relation.operand(weights).quantization;
  require(quantization.size() <= 1 || (quantization.is_per_axis() && quantization.axis() == 0),
          "expected one scale for the weights or one for each row, found {}", relation.operand(weights));
  const Dim& batch = x[1];
  const Dim& units = relation.shape(weights)[1];
  const Dim width = units * gates();
  const auto expect = [&](Operand operand, std::string_view role, const Shape& shape) {
    if (!relation.has(operand)) return;
    require(shape.may_equal(relation.shape(operand)), "expected the shape {} for {}, found {}", shape, role,
            relation.shape(operand));
  };
  expect(weights, "the recurrent weights", {width, units});
  expect(projected, "the input times its weights", {x[0], batch, width});
  expect(bias, "the bias", {width});
  expect(lengths, "the lengths", {batch});
  expect(first_hidden, "the hidden state", {batch, units});
  expect(first_cell, "the cell state", {batch, units});
  expect(peepholes, "the peepholes", {units * 3});
  relation.assign_shape({x[0], batch, units}, sequence);
  for (size_t i = last_hidden; i < result_count(); ++i) relation.assign_shape({batch, units}, i);
}

// Two products, and the factor, which is no wider than one.
int64_t Recurrence::scratch_floats(const Extents& projected_extents) {
  return 3 * projected_extents[1] * projected_extents[2];
}

void Recurrence::run(const Call& call, const Loops& loops, float* scratch) const {
  Sweep(*this, call, loops, scratch).run();
}

void Recurrence::evaluate(const Call& call) const {
  const View& state = call.result(last_hidden);
  if (state.size() == 0) return;
  const ConstView& matrix = call.operand(weights);
  const int64_t floats = scratch_floats(call.operand(projected).extents());
  const MemoryClaim claim(4 * (floats + matrix.size()), "a recurrent layer");
  std::vector<int32_t> centered;
  for (int64_t i = 0; matrix.quantization() && i < matrix.size(); ++i) {
    const int32_t zero_point = matrix.quantization().zero_point(i / matrix.extents()[1]);
    centered.push_back(static_cast<int32_t>(matrix.integer(i) - zero_point));
  }
  const auto multiply = [&](const float* values, float* sums) {
    const ConstView hidden(state.type(), values);
    if (matrix.quantization()) return multiply_by_bytes(hidden, matrix, centered.data(), sums);
    multiply_by_floats(hidden.as<float>(), matrix, sums);
  };
  const auto apply = [](UnaryFunction function, float* values, int64_t count) {
    std::transform(values, values + count, values, Unary{function});
  };
  std::vector<float> scratch(static_cast<size_t>(floats));
  run(call, {multiply, apply}, scratch.data());
}

int64_t Recurrence::macs(const Relation& relation) const {
  return checked_mul(relation.operand(projected).element_count(), relation.shape(weights)[1].extent());
}

}  // namespace rq::ops
