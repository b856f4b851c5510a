// TFLite Micro's integer LSTM. The float and hybrid forms are composed from other operators instead.
#pragma once

#include <array>

#include "ir/op.h"

namespace rq::ops {

/// Runs over a whole sequence: x is [batch, time, depth], or [time, batch, depth] if `time_major`. The hidden
/// and the cell state are [batch, units]. Each gate has input weights [units, depth], recurrent weights
/// [units, units] and a bias [units]. The results are the hidden state at every step, laid out like x, then
/// the last hidden and cell state. Every intermediate value is saturated to 16 bits, and each gate has
/// its own P, in steps of 2^-12. A step is:
///
///   P = input(W (x - zero point) + bias) + recurrent(U (h - zero point))
///   c = clamp(forget(logistic(P_f) * c) + admit(logistic(P_i) * tanh(P_g)))
///   h = zero point + emit(tanh(c * 2^cell_exponent) * logistic(P_o))
struct FixedPointLstm {
  static constexpr Signature signature{
      .name = "fixed_point_lstm",
      .summary = "An LSTM layer over a sequence, in integers",
      .required_operands = 15,
      .results = 3,
      .roles = {Role::data, Role::data, Role::data, Role::weights, Role::weights, Role::weights,
                Role::weights, Role::weights, Role::weights, Role::weights, Role::weights, Role::bias,
                Role::bias, Role::bias, Role::bias}};
  static constexpr int gates = 4;
  enum Gate : uint8_t { input_gate, forget_gate, cell_gate, output_gate };
  /// The last three are each the first of four, in the order of the gates.
  enum Operand : uint8_t {
    x = 0,
    hidden = 1,
    cell = 2,
    input_weights = 3,
    recurrent_weights = 7,
    biases = 11
  };
  enum Result : uint8_t { sequence, last_hidden, last_cell };

  bool time_major = false;
  /// These two have a multiplier for each gate.
  Rescale input{};
  Rescale recurrent{};
  Rescale forget{};
  Rescale admit{};
  Rescale emit{};
  /// The cell's scale, as a power of two.
  int32_t cell_exponent = -12;
  Clamp cell_clamp{};

  /// The sizes of one use, and where a step of a batch item lies.
  struct Geometry {
    int64_t batch, steps, depth, units;
    int64_t rows_per_item, rows_per_step;

    /// In x and in the first result alike.
    int64_t row(int64_t item, int64_t step) const { return item * rows_per_item + step * rows_per_step; }
  };
  Geometry geometry(const Extents& x_extents, const Extents& state_extents) const;

  using GateSums = std::array<int64_t, gates>;
  /// One step of one unit, from the two products of each gate. Updates the cell, which stays within
  /// `cell_range`, and gives h less its zero point.
  int64_t advance(const GateSums& from_input, const GateSums& from_hidden, IntegerRange cell_range,
                  int16_t& cell_value) const;

  void fields(Fields& visit) {
    visit("time_major", time_major);
    visit("input", input);
    visit("recurrent", recurrent);
    visit("forget", forget);
    visit("admit", admit);
    visit("emit", emit);
    visit("cell_exponent", cell_exponent);
    visit("cell", cell_clamp);
  }
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  int64_t macs(const Relation& relation) const;
};

}  // namespace rq::ops
