#include "ops/nn/fixed_point_lstm.h"

#include "base/checked.h"
#include "numerics/fixed_point_activations.h"
#include "numerics/rounding.h"
#include "ops/integer_checks.h"

namespace rq::ops {
namespace {

/// Of one row of the weights and as many values from `first` on, both less their zero points.
int64_t row_product(const ConstView& weights, int64_t row, const ConstView& values, int64_t first) {
  const int64_t depth = weights.extents().back();
  int64_t sum = 0;
  for (int64_t i = 0; i < depth; ++i) {
    sum += (weights.integer(row * depth + i) - weights.quantization().zero_point()) *
           (values.integer(first + i) - values.quantization().zero_point());
  }
  return sum;
}

void require_dims(const Shape& shape, const std::vector<Dim>& dims, std::string_view role) {
  require(shape.may_equal(dims), "expected {} of shape {}, found {}", role, Shape(dims), shape);
}

}  // namespace

FixedPointLstm::Geometry FixedPointLstm::geometry(const Extents& x_extents,
                                                  const Extents& state_extents) const {
  const int64_t batch = state_extents[0];
  const int64_t steps = x_extents[time_major ? 0 : 1];
  return {batch, steps, x_extents[2], state_extents[1], time_major ? 1 : steps, time_major ? batch : 1};
}

int64_t FixedPointLstm::advance(const GateSums& from_input, const GateSums& from_hidden,
                                IntegerRange cell_range, int16_t& cell_value) const {
  const auto narrow = [](int64_t value) { return std::clamp<int64_t>(value, INT16_MIN, INT16_MAX); };
  // Logistic and tanh take thirds of 2^-12.
  const auto argument = [&](Gate gate) {
    return 3 * narrow(narrow(input(from_input[gate], gate)) + narrow(recurrent(from_hidden[gate], gate)));
  };
  const auto opening = [&](Gate gate) -> int64_t { return fixed_point::logistic_16(argument(gate)); };

  const int64_t kept = narrow(forget(opening(forget_gate) * cell_value));
  const int64_t admitted = narrow(admit(opening(input_gate) * fixed_point::tanh_16(argument(cell_gate))));
  cell_value = static_cast<int16_t>(cell_range.clamp(kept + admitted));

  const int shift = 12 + cell_exponent;
  const int64_t tripled = int64_t{3} * cell_value;
  const int64_t thirds = shift >= 0 ? tripled * (int64_t{1} << shift) : shift_ties_up(tripled, -shift);
  return emit(fixed_point::tanh_16(thirds) * opening(output_gate));
}

void FixedPointLstm::infer_encoding(Relation& relation) const {
  const DType dtype = relation.operand(x).dtype;
  require(dtype == DType::i8 || dtype == DType::i16, "expected i8 or i16 for the input, found {}", dtype);
  const auto require_encoding = [&](size_t operand, DType expected, std::string_view role) {
    const Type& type = relation.operand(operand);
    require(type.dtype == expected, "expected {} for {}, found {}", expected, role, type.dtype);
    require_one_scale(type, role);
  };
  require_encoding(x, dtype, "the input");
  require_encoding(hidden, dtype, "the hidden state");
  require_encoding(cell, DType::i16, "the cell state");
  for (size_t gate = 0; gate < gates; ++gate) {
    require_encoding(input_weights + gate, DType::i8, "the input weights");
    require_encoding(recurrent_weights + gate, DType::i8, "the recurrent weights");
    require_encoding(biases + gate, dtype == DType::i8 ? DType::i32 : DType::i64, "the bias");
  }
  for (const Rescale* each : {&input, &recurrent}) require_multipliers(*each, gates);
  for (const Rescale* each : {&forget, &admit, &emit}) require_multipliers(*each);
  require(cell_exponent >= -40 && cell_exponent <= 0, "expected a cell scale between 2^-40 and 1, found 2^{}",
          cell_exponent);

  relation.copy_encoding(relation.operand(hidden), sequence);
  relation.copy_encoding(relation.operand(hidden), last_hidden);
  relation.copy_encoding(relation.operand(cell), last_cell);
}

void FixedPointLstm::infer_shape(Relation& relation) const {
  const Shape& in = relation.shape(x);
  const Shape& state = relation.shape(hidden);
  require(in.rank() == 3 && state.rank() == 2,
          "expected an input of rank 3 and a hidden state of rank 2, found shapes {} and {}", in, state);
  const Dim& batch = in[time_major ? 1 : 0];
  const Dim& units = state[1];
  require(!units.is(0) && !in[2].is(0), "expected at least one unit and one input channel");
  require_dims(state, {batch, units}, "a hidden state");
  require_dims(relation.shape(cell), {batch, units}, "a cell state");
  for (size_t gate = 0; gate < gates; ++gate) {
    require_dims(relation.shape(input_weights + gate), {units, in[2]}, "input weights");
    require_dims(relation.shape(recurrent_weights + gate), {units, units}, "recurrent weights");
    require_dims(relation.shape(biases + gate), {units}, "a bias");
  }
  relation.assign_shape(std::vector{in[0], in[1], units}, sequence);
  relation.assign_shape(state, last_hidden);
  relation.assign_shape(state, last_cell);
}

void FixedPointLstm::evaluate(const Call& call) const {
  const Geometry g = geometry(call.operand(x).extents(), call.operand(hidden).extents());
  const View& y = call.result(sequence);
  const View& h = call.result(last_hidden);
  const View& c = call.result(last_cell);
  const IntegerRange cell_range = cell_clamp.range(DType::i16);
  h.copy(0, call.operand(hidden), 0, h.size());
  c.copy(0, call.operand(cell), 0, c.size());

  for (int64_t item = 0; item < g.batch; ++item) {
    const int64_t state = item * g.units;
    for (int64_t step = 0; step < g.steps; ++step) {
      const int64_t row = g.row(item, step);
      for (int64_t unit = 0; unit < g.units; ++unit) {
        GateSums from_input{};
        GateSums from_hidden{};
        for (size_t gate = 0; gate < gates; ++gate) {
          from_input[gate] = saturate<int64_t>(
              Int128{call.operand(biases + gate).integer(unit)} +
              row_product(call.operand(input_weights + gate), unit, call.operand(x), row * g.depth));
          from_hidden[gate] = row_product(call.operand(recurrent_weights + gate), unit, h, state);
        }
        const int64_t steps = advance(from_input, from_hidden, cell_range, c.as<int16_t>()[state + unit]);
        y.set_integer(row * g.units + unit, range_of(y.dtype()).clamp(y.quantization().zero_point() + steps));
      }
      h.copy(state, y, row * g.units, g.units);
    }
  }
}

int64_t FixedPointLstm::macs(const Relation& relation) const {
  const Geometry g = geometry(relation.operand(x).extents(), relation.operand(hidden).extents());
  return checked_mul(relation.result(sequence).element_count(), gates * (g.depth + g.units));
}

}  // namespace rq::ops
