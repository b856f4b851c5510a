// The LSTM operators. The integer form is one node; the float and hybrid forms are unrolled in
// time.
#include <cmath>

#include "formats/tflite/arithmetic.h"
#include "formats/tflite/hybrid.h"
#include "formats/tflite/scales.h"
#include "formats/tflite/unrolling.h"
#include "ops/math/reduce.h"
#include "ops/nn/fixed_point_lstm.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/slice.h"

namespace rq::tflite {
namespace {

using Lstm = ops::FixedPointLstm;
using ops::BinaryFunction;
using ops::UnaryFunction;

/// Where the inputs are. One that each gate has is the first of four, in the order input, forget, cell,
/// output.
namespace lstm_input {
constexpr int x = 0;
constexpr int input_weights = 1;
constexpr int recurrent_weights = 5;
constexpr int peepholes = 9;  ///< Three, since the cell gate has none.
constexpr int biases = 12;
constexpr int projection = 16;
constexpr int projection_bias = 17;
constexpr int hidden = 18;
constexpr int cell = 19;
constexpr int norm_weights = 20;
}  // namespace lstm_input

void require_plain_lstm(const Translation& node, const schema::SequenceLstmOptions& options) {
  using namespace lstm_input;
  if (!node.has_input(input_weights)) unsupported("integers with coupled input and forget gates");
  if (node.has_input(peepholes + 1)) unsupported("integers with peepholes");
  if (node.has_input(projection)) unsupported("integers with a projection");
  if (node.has_input(norm_weights + 1)) unsupported("integers with layer normalization");
  if (options.activation() != schema::Activation::tanh)
    unsupported("integers with an activation other than tanh");
}

/// From the products of input `factor` with each gate's weights to steps of 2^-12.
ops::Rescale gate_rescale(const Translation& node, int factor, int first_weights) {
  const Type& type = node.input_type(factor);
  ops::Rescale rescale{.rounding = type.dtype == DType::i16 ? Rounding::wide : Rounding::two_step};
  for (int gate = 0; gate < Lstm::gates; ++gate) {
    const double sum_scale = Affine(type).scale * Affine(node.input_type(first_weights + gate)).scale;
    rescale.multipliers.push_back(Multiplier::fixed_point(sum_scale * 0x1p12));
  }
  return rescale;
}

void integer_lstm(Translation& node, const schema::SequenceLstmOptions& options) {
  using namespace lstm_input;
  require_plain_lstm(node, options);
  const Affine c(node.input_type(cell));
  const double cell_exponent = std::round(std::log2(c.scale));
  if (c.zero_point != 0 || std::abs(std::log2(c.scale) - cell_exponent) > 1e-3)
    unsupported("a cell state with a zero point, or whose scale is no power of two");
  Lstm op{.time_major = options.time_major(),
          .input = gate_rescale(node, x, input_weights),
          .recurrent = gate_rescale(node, hidden, recurrent_weights),
          .forget = rescale_by(0x1p-15),
          .admit = rescale_by(0x1p-30 / c.scale),
          .emit = rescale_by(0x1p-30 / Affine(node.input_type(hidden)).scale),
          .cell_exponent = static_cast<int32_t>(cell_exponent)};
  if (options.cell_clip() > 0) {
    const double bound = std::floor(std::min(options.cell_clip() / c.scale, double{INT16_MAX}));
    op.cell_clamp = {-bound, bound};
  }

  std::vector<ValueId> operands = {node.input(x), node.input(hidden), node.input(cell)};
  for (const int first : {input_weights, recurrent_weights}) {
    for (int gate = 0; gate < Lstm::gates; ++gate) operands.push_back(node.input(first + gate));
  }
  for (int gate = 0; gate < Lstm::gates; ++gate) {
    operands.push_back(bias_in_steps(node, node.input(biases + gate), node.input_type(x),
                                     node.input_type(input_weights + gate), 0x1p-12));
  }
  const std::vector<ValueId> results = node.add_multi(std::move(op), std::move(operands), {{}, {}, {}});
  node.define(results[Lstm::sequence]);
  node.update(hidden, results[Lstm::last_hidden]);
  node.update(cell, results[Lstm::last_cell]);
}

/// One direction of a float or hybrid operator.
struct LstmLayer {
  template <class Options>
  explicit LstmLayer(const Options& options)
      : activation(options.activation()),
        cell_clip(options.cell_clip()),
        projection_clip(options.projection_clip()),
        asymmetric(options.asymmetric_inputs()) {}

  schema::Activation activation;
  float cell_clip;
  float projection_clip;
  bool asymmetric;
  TimeOrder order{};
  int x = lstm_input::x;
  /// How far its weights and biases lie behind the places in `lstm_input`.
  int shift = 0;
  /// The cell state is the next input.
  int hidden = lstm_input::hidden;
  bool may_normalize = true;
  /// The input that adds to x, and the first of its weights. 0 for none.
  int auxiliary = 0;
  int auxiliary_weights = 0;
};

/// The gates' weights are stacked, so that a step has one product, and the whole sequence one more.
class FloatLstm {
 public:
  FloatLstm(Translation& node, const LstmLayer& layer)
      : node_(node),
        layer_(layer),
        first_gate_(node.has_input(at(lstm_input::input_weights)) ? Lstm::input_gate : Lstm::forget_gate),
        is_normalized_(layer.may_normalize && node.has_input(lstm_input::norm_weights + Lstm::forget_gate)),
        units_(node.input_extents(at(lstm_input::input_weights + Lstm::forget_gate), 2, "input weights")[0]) {
  }

  /// `rank` is that of the input: 3 for a sequence, and 2 for one step.
  ValueId outputs(int rank) {
    using namespace lstm_input;
    node_.dtype_among({DType::f32}, layer_.x);
    const int64_t batch = node_.input_extents(layer_.x, rank, "an input")[layer_.order.time_major ? 1 : 0];
    // The biases come after a normalization.
    ValueId terms = product(node_.input(layer_.x), stacked(at(input_weights), 2),
                            is_normalized_ ? ValueId::none : stacked(at(biases), 1));
    if (layer_.auxiliary != 0)
      terms = add(
          terms, product(node_.input(layer_.auxiliary), stacked(layer_.auxiliary_weights, 2), ValueId::none));
    const ValueId recurrence = stacked(at(recurrent_weights), 2);
    ValueId h = node_.reshape(node_.input(layer_.hidden), {batch, node_.type(recurrence).extents().back()});
    ValueId c = node_.reshape(node_.input(layer_.hidden + 1), {batch, units_});
    const ValueId all = unrolled(node_, terms, layer_.order, [&](ValueId now) {
      return h = advance(add(now, product(h, recurrence, ValueId::none)), c);
    });
    node_.update(layer_.hidden, h);
    node_.update(layer_.hidden + 1, c);
    return all;
  }

 private:
  int at(int input) const { return input + layer_.shift; }

  /// From all gates' sums: updates the cell state, and gives the hidden one.
  ValueId advance(ValueId sums, ValueId& c) {
    const auto opening = [&](Lstm::Gate gate) {
      return compute(node_, UnaryFunction::sigmoid, argument(sums, gate, c));
    };
    const ValueId forget = opening(Lstm::forget_gate);
    const ValueId admit = first_gate_ == Lstm::input_gate
                              ? opening(Lstm::input_gate)
                              : compute(node_, BinaryFunction::sub, scalar(1), forget);
    const ValueId kept = multiply(forget, c);
    const ValueId admitted = multiply(admit, squashed(argument(sums, Lstm::cell_gate, c)));
    c = clipped(add(kept, admitted), layer_.cell_clip);
    const ValueId emit = opening(Lstm::output_gate);
    const ValueId h = multiply(emit, squashed(c));
    if (!node_.has_input(at(lstm_input::projection))) return h;
    node_.input_extents(at(lstm_input::projection), 2, "a projection");
    return clipped(product(h, node_.input(at(lstm_input::projection)),
                           node_.optional_input(at(lstm_input::projection_bias))),
                   layer_.projection_clip);
  }

  /// What a gate's activation is applied to.
  ValueId argument(ValueId sums, Lstm::Gate gate, ValueId c) {
    ValueId sum = part(sums, 1, (gate - first_gate_) * units_, units_);
    const int peephole = at(lstm_input::peepholes) + std::min<int>(gate, 2);
    if (gate != Lstm::cell_gate && node_.has_input(peephole)) sum = add(sum, multiply(c, list(peephole)));
    if (!is_normalized_) return sum;
    const ValueId scaled = multiply(standardized(sum), list(lstm_input::norm_weights + gate));
    return add(scaled, list(lstm_input::biases + gate));
  }

  ValueId standardized(ValueId rows) {
    const ops::Reduce mean{.function = ops::Reduction::mean, .axes = {1}, .keep_axes = true};
    const ValueId centered = compute(node_, BinaryFunction::sub, rows, node_.add(mean, {rows}));
    const ValueId variance = node_.add(mean, {multiply(centered, centered)});
    return multiply(centered, compute(node_, UnaryFunction::rsqrt, add(variance, scalar(1e-8F))));
  }

  /// One input of each gate, joined along the units. Quantized ones keep their parameters, as a pair for each
  /// row.
  ValueId stacked(int first, int rank) {
    std::vector<ValueId> parts;
    std::vector<float> scales;
    std::vector<int32_t> zero_points;
    for (int input = first + first_gate_; input < first + Lstm::gates; ++input) {
      const Extents shape = node_.input_extents(input, rank, rank == 1 ? "a bias" : "weights");
      require(shape[0] == units_, "expected {} units in input {}, found shape {}", units_, input, shape);
      const Type& type = node_.input_type(input);
      node_.charge(type.byte_count() + 8 * units_);
      if (type.quantization) {
        scales.insert(scales.end(), units_, static_cast<float>(Affine(type).scale));
        zero_points.insert(zero_points.end(), units_, Affine(type).zero_point);
      }
      parts.push_back(node_.reinterpret(node_.input(input), {}));
    }
    const ValueId all = node_.add(ops::Concat{}, parts);
    return scales.empty()
               ? all
               : node_.reinterpret(all, Quantization::per_axis(std::move(scales), std::move(zero_points), 0));
  }

  /// An input with a value for each unit.
  ValueId list(int input) {
    const Extents shape = node_.input_extents(input, 1, "a list");
    require(shape[0] == units_, "expected {} units in input {}, found shape {}", units_, input, shape);
    return as_floats(node_, node_.input(input));
  }

  ValueId squashed(ValueId value) { return tflite::squashed(node_, value, layer_.activation); }
  ValueId clipped(ValueId value, float bound) {
    return bound > 0 ? node_.add(ops::Clip{{-bound, bound}}, {value}) : value;
  }
  ValueId product(ValueId rows, ValueId weights, ValueId bias) {
    return add_float_product(node_, rows, weights, bias, layer_.asymmetric);
  }
  ValueId part(ValueId value, int axis, int64_t start, int64_t count) {
    return node_.add(ops::Slice{.starts = {start}, .ends = {start + count}, .axes = {axis}}, {value});
  }
  ValueId add(ValueId a, ValueId b) { return compute(node_, BinaryFunction::add, a, b); }
  ValueId multiply(ValueId a, ValueId b) { return compute(node_, BinaryFunction::mul, a, b); }
  ValueId scalar(float value) { return node_.add_constant(Tensor::scalar(value)); }

  Translation& node_;
  LstmLayer layer_;
  /// Without an input gate, the cell admits what it forgets.
  int first_gate_;
  bool is_normalized_;
  int64_t units_;
};

void sequence_lstm(Translation& node) {
  const auto& options = node.options<schema::SequenceLstmOptions>();
  if (options.diagonal_recurrence()) unsupported("diagonal recurrent weights");
  if (node.dtype_among({DType::f32, DType::i8, DType::i16}) == DType::f32) {
    LstmLayer layer(options);
    layer.order.time_major = options.time_major();
    node.define(FloatLstm(node, layer).outputs(3));
  } else {
    integer_lstm(node, options);
  }
}

void lstm_step(Translation& node) {
  const auto& options = node.options<schema::LstmOptions>();
  if (options.kernel() != 0) unsupported("the basic kernel");
  node.define(FloatLstm(node, LstmLayer(options)).outputs(2));
}

/// The inputs are x, 17 weights and biases for each direction, two states for each, an auxiliary input, and
/// four weights of that for each direction. Without those weights it is the backward direction's input.
void bidirectional_lstm(Translation& node) {
  constexpr int auxiliary = 39;
  const auto& options = node.options<schema::BidirectionalLstmOptions>();
  const bool is_weighted = node.has_input(auxiliary + 1 + Lstm::forget_gate);
  const auto direction = [&](int index) {
    LstmLayer layer(options);
    layer.order = {options.time_major(), index == 1};
    layer.shift = 17 * index;
    layer.hidden = 35 + 2 * index;
    layer.may_normalize = false;
    if (is_weighted) {
      layer.auxiliary = auxiliary;
      layer.auxiliary_weights = auxiliary + 1 + Lstm::gates * index;
    } else if (index == 1 && node.has_input(auxiliary)) {
      layer.x = auxiliary;
    }
    return FloatLstm(node, layer).outputs(3);
  };
  const ValueId forward = direction(0);
  define_directions(node, forward, direction(1), options.merges());
}

}  // namespace

void register_lstm(BuiltinTable& table) {
  using enum schema::Builtin;
  table.insert({{BIDIRECTIONAL_SEQUENCE_LSTM, bidirectional_lstm},
                {LSTM, lstm_step},
                {UNIDIRECTIONAL_SEQUENCE_LSTM, sequence_lstm}});
}

}  // namespace rq::tflite
