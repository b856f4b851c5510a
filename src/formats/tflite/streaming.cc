// Operators that keep a history between runs: resource variables, SVDF and the circular buffer.
#include "formats/tflite/arithmetic.h"
#include "formats/tflite/custom_options.h"
#include "formats/tflite/hybrid.h"
#include "formats/tflite/scales.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/slice.h"

namespace rq::tflite {
namespace {

/// A variable keeps the quantization of its first use, which may be `now`.
Quantization held_quantization(const Translation& node, const Variable& variable, const Type& now) {
  if (variable.value != ValueId::none) return node.type(variable.value).quantization;
  return variable.initial ? variable.initial.type().quantization : now.quantization;
}

void read_variable(Translation& node) {
  Variable& variable = node.resource(0);
  Type type = node.output_type();
  type.quantization = held_quantization(node, variable, type);
  node.define(node.variables().read(variable, validated(type)));
}

void assign_variable(Translation& node) {
  Variable& variable = node.resource(0);
  variable.value = requantized(node, node.input(1), held_quantization(node, variable, node.input_type(1)));
}

/// `history` without its first position on `axis`, and with `newest` after its last.
ValueId shifted_in(Translation& node, ValueId history, ValueId newest, int axis) {
  const int64_t length = node.type(history).extents()[axis];
  newest = requantized(node, newest, node.type(history).quantization);
  if (length == 1) return newest;
  const ValueId kept = node.add(ops::Slice{.starts = {1}, .ends = {length}, .axes = {axis}}, {history});
  return node.add(ops::Concat{.axis = axis}, {kept, newest});
}

/// Filters a window of features in time. Each unit adds up `rank` filters of `memory` taps.
class Svdf {
 public:
  explicit Svdf(Translation& node) : node_(node), options_(node.options<schema::SvdfOptions>()) {
    const Extents taps = node.input_extents(time_weights, 2, "time weights");
    batch_ = node.input_extents(x, 2, "an input")[0];
    filters_ = taps[0];
    memory_ = taps[1];
    require(options_.rank() > 0 && filters_ > 0 && filters_ % options_.rank() == 0,
            "expected a rank that divides the {} filters, found {}", filters_, options_.rank());
    require(memory_ > 0, "expected time weights with at least one tap, found shape {}", taps);
    const Extents features = node.input_extents(feature_weights, 2, "feature weights");
    require(features[0] == filters_, "expected feature weights for {} filters, found shape {}", filters_,
            features);
    const Extents expected{batch_, filters_ * memory_};
    require(node.input_type(state).extents() == expected, "expected a state of shape {}, found {}", expected,
            node.input_type(state).shape);
  }

  void translate() {
    const bool is_integer = node_.dtype_among({DType::f32, DType::i8}) == DType::i8;
    const ValueId newest = is_integer ? integer_features() : float_features();
    const ValueId history = shifted_in(node_, node_.reshape(node_.input(state), {batch_, filters_, memory_}),
                                       node_.reshape(newest, {batch_, filters_, 1}), 2);
    node_.update(state, node_.reshape(history, {batch_, filters_ * memory_}));
    node_.define(node_.reshape(is_integer ? integer_sums() : float_sums(), {batch_, units()}));
  }

 private:
  enum Input : uint8_t { x, feature_weights, time_weights, bias, state };

  int64_t units() const { return filters_ / options_.rank(); }
  double scale_of(Input input) const { return Affine(node_.input_type(input)).scale; }
  ValueId integer_features() {
    node_.dtype_among({DType::i8, DType::i16}, state);
    note_zero_points(node_, node_.input(feature_weights));
    if (Affine(node_.input_type(state)).zero_point != 0)
      node_.differs_on_board("It wraps a feature that the state cannot hold, instead of saturating it.");
    const ops::MatMul op{.transposed_b = true,
                         .rescale = rescale_by(scale_of(x) * scale_of(feature_weights) / scale_of(state))};
    return node_.add(op, {node_.input(x), node_.input(feature_weights)}, node_.input_type(state));
  }

  ValueId float_features() {
    node_.dtype_among({DType::f32}, state);
    return add_float_product(node_, node_.input(x), node_.input(feature_weights), ValueId::none,
                             options_.asymmetric_inputs());
  }

  ValueId integer_sums() {
    const double result_scale = Affine(node_.output_type()).scale;
    const ops::Conv conv{.rescale = rescale_by(scale_of(state) * scale_of(time_weights) / result_scale),
                         .clamp = clamp_for(options_.activation(), node_.output_type())};
    if (!conv.clamp.is_open()) node_.differs_on_board("It ignores the fused activation.");
    note_zero_points(node_, node_.input(time_weights));
    return sum_over_time(conv, node_.input(time_weights),
                         bias_in_steps(node_, node_.optional_input(bias), node_.input_type(state),
                                       node_.input_type(time_weights), result_scale));
  }

  ValueId float_sums() {
    return sum_over_time({.clamp = clamp_for(options_.activation(), node_.output_type())},
                         as_floats(node_, node_.input(time_weights)), node_.optional_input(bias));
  }

  /// A unit's taps are adjacent in the state, so this is a pointwise convolution with a group for each unit.
  ValueId sum_over_time(ops::Conv conv, ValueId weights, ValueId biases) {
    conv.groups = units();
    return node_.add(std::move(conv),
                     {node_.reshape(node_.input(state), {batch_, 1, 1, filters_ * memory_}),
                      node_.reshape(weights, {units(), 1, 1, options_.rank() * memory_}), biases},
                     node_.output_type());
  }

  Translation& node_;
  const schema::SvdfOptions& options_;
  int64_t batch_ = 0;
  int64_t filters_ = 0;
  int64_t memory_ = 0;
};

// With a longer cycle, TFLite Micro abandons all but the last run of each cycle here, which is control flow.
void circular_buffer(Translation& node) {
  const std::span<const uint8_t> options = node.custom_options();
  if (options.empty() || CustomOptions(options).integer("cycles_max", 0) != 1)
    unsupported("cycles_max other than 1");
  const Type window = node.output_type();
  const Extents row = node.input_extents(0, 4, "an input");
  require(
      window.shape.rank() == 4 && window.element_count() > 0 && window.extents()[0] == 1 &&
          row == Extents{1, 1, window.extents()[2], window.extents()[3]},
      "expected to add a row of [1, 1, width, depth] to a window of [1, rows, width, depth], found {} and {}",
      row, window.shape);
  Variable& history = node.output_variable();
  history.value = shifted_in(node, node.variables().read(history, window), node.input(), 1);
  node.define(history.value);
}

}  // namespace

void register_streaming(BuiltinTable& table) {
  using enum schema::Builtin;
  table.insert({{ASSIGN_VARIABLE, assign_variable},
                {READ_VARIABLE, read_variable},
                {SVDF, [](Translation& node) { Svdf(node).translate(); }}});
}

void register_streaming(CustomTable& table) { table.emplace("CIRCULAR_BUFFER", circular_buffer); }

}  // namespace rq::tflite
