#include "backends/tflite/operators/gemm_operands.h"

#include <cmath>

#include "backends/tflite/operators/windows.h"
#include "ops/nn/accumulator.h"
#include "ops/nn/gemm.h"
#include "ops/nn/matmul.h"
#include "ops/tensor/strided.h"

namespace rq::tflite {
namespace {

using ops::gemm::Operand;

/// The same zero points, with a scale of 1.
Expr in_steps(const Expr& x) {
  const Quantization& old = x.quantization();
  return old ? with_quantization(x, Quantization::per_axis({1}, old.zero_points(), old.axis())) : x;
}

}  // namespace

std::optional<Tensor> centred(const Tensor& weights, DType dtype) {
  const Type& old = weights.type();
  const Type type{dtype, old.shape,
                  Quantization::per_axis(old.quantization.scales(), {0}, old.quantization.axis())};
  if (type == old) return weights;
  bool fits = true;
  const ConstView stored = weights.view();
  const ops::AxisSplit split(stored.extents(), old.quantization.axis());
  Tensor result = Tensor::make(type, [&](const View& view) {
    for (int64_t i = 0; i < view.size(); ++i) {
      const int64_t value = stored.integer(i) - old.quantization.zero_point(i / split.inner % split.length);
      fits = fits && range_of(dtype).contains(value);
      view.set_integer(i, value);
    }
  });
  return fits ? std::optional(std::move(result)) : std::nullopt;
}

bool needs_uint8(const Graph& graph, const Node& node) {
  if (node.op.kind() != Kind::gemm || node.op.layout() == nullptr) return false;
  const auto is_byte = [&](ValueId value) {
    return is_8_bit(graph.type(value).dtype) && is_regular(graph.type(value));
  };
  const ValueId weights = node.operands[Operand::weights];
  return is_byte(node.operands[Operand::x]) && is_byte(node.result()) && is_byte(weights) &&
         graph[weights].constant && !centred(*graph.constant(weights), DType::i8);
}

GemmOperands::GemmOperands(const NodeLegalizer& node, const GemmForm& form)
    : node_(node),
      rescale_(*node.source().op.rescale()),
      form_(form),
      x_(node.operand(Operand::x)),
      weights_(node.operand(Operand::weights)) {
  if (node.is_hybrid()) {
    weights_ = node.hybrid_weights();
    is_hybrid_ = true;
    node.depart(departure::runtime, "TFLite Micro has no hybrid operators, so only LiteRT runs the model.");
  }
  if (is_float()) return;
  if (weights_.quantization().is_blocked()) unsupported("scales in blocks");
  match_scales();
  std::vector<float> steps = weights_.quantization() ? weights_.quantization().scales() : std::vector{1.0F};
  for (float& step : steps) step *= x_.scale();
  steps_ = Quantization::per_axis(std::move(steps), {0}, 0);

  const std::string_view obstacle = fit_to_kernels();
  if (obstacle.empty()) {
    node.note_rounding(rescale_);
    if (!bias_limits_.empty()) {
      node.depart(departure::rounding,
                  "A bias near the end of the int32 range is cut, by less than an eighth of a step, so "
                  "that the sum cannot wrap.");
    }
  } else {
    node.note_float_island(obstacle);
    go_to_float();
  }
}

// TFLite derives its multipliers from the scales, so these must say what the node's multipliers do.
void GemmOperands::match_scales() {
  if (!rescale_) {
    // A sum without a scale counts stored steps.
    if (is_integer(node_.result().dtype)) {
      x_ = in_steps(x_);
      weights_ = in_steps(weights_);
    }
    return;
  }
  const double per_multiplier = double{node_.result().quantization.scale()} / x_.scale();
  if (rescale_.multipliers.size() == 1 || !weights_.is_constant() || form_.channel_axis < 0) {
    weights_ = with_scale(weights_, rescale_.at(0).value() * per_multiplier);
    return;
  }
  const Quantization& old = weights_.quantization();
  std::vector<float> scales;
  bool differs = false;
  for (const Multiplier& multiplier : rescale_.multipliers) {
    const float scale = old.scale(std::ssize(scales));
    const auto wanted = static_cast<float>(multiplier.value() * per_multiplier);
    scales.push_back(needs_new_scale(scale, wanted) ? wanted : scale);
    differs = differs || scales.back() != scale;
  }
  if (!differs) return;
  const Quantization matched =
      Quantization::per_axis(scales, old ? old.zero_points() : std::vector{0}, form_.channel_axis);
  weights_ = with_quantization(weights_, matched);
}

std::string_view GemmOperands::fit_to_kernels() {
  if (!rescale_) return "TFLite has no integer product whose result is the sum itself";
  if (node_.has(Operand::x_zero_point) || node_.has(Operand::weights_zero_point)) {
    return "TFLite has no zero points that are computed at run time";
  }
  if (!node_.is_all_regular(1)) {
    return "TFLite's integer products need an input and a result of one width, with a zero point of 0 at 16 "
           "bits";
  }
  if (!declarable(weights_.type()).quantization)
    return "TFLite's integer products need weights with positive scales";
  if (form_.channel_axis < 0 && (node_.has(Operand::bias) || weights_.quantization().size() > 1))
    return "BATCH_MATMUL has neither a bias nor a scale for each column";
  if (node_.has(Operand::bias) && !node_.source_operand(Operand::bias).constant)
    return "the bias is computed at run time";
  if (!fit_accumulators()) return "the sum could overflow in TFLite's integer kernels";
  return fit_weights();
}

std::string_view GemmOperands::fit_weights() {
  const bool is_wide = x_.dtype() == DType::i16;
  if (form_.channel_axis < 0 && is_wide)
    return weights_.dtype() == DType::i16 && is_regular(weights_.type())
               ? ""
               : "BATCH_MATMUL needs factors of one type";
  if (!is_8_bit(weights_.dtype())) return "TFLite's integer products need weights of at most 8 bits";
  if (x_.dtype() == DType::u8 && weights_.dtype() == DType::u8 && form_.channel_axis >= 0) return "";

  const bool may_keep_zero_point = form_.reads_zero_point && !is_wide && is_regular(weights_.type());
  std::optional<Tensor> symmetric;
  if (weights_.is_constant()) {
    const bool is_int4 = bits_of(node_.source_operand(Operand::weights).type.dtype) == 4;
    if (is_int4 && !is_wide && weights_.quantization().size() <= form_.most_int4_scales)
      symmetric = centred(weights_.tensor(), DType::i4);
    if (!symmetric) symmetric = centred(weights_.tensor(), DType::i8);
  }
  const bool is_symmetric =
      is_regular(weights_.type()) && signed_form(weights_.type()).quantization.zero_point() == 0;
  if (!symmetric && !may_keep_zero_point && !is_symmetric) return "TFLite's int8 weights have no zero points";
  weights_ = symmetric ? weights_.with_values(*symmetric) : signed_form(weights_);
  x_ = signed_form(x_);
  return "";
}

bool GemmOperands::fit_accumulators() {
  // A node that came from TFLite takes that risk already.
  if (rescale_.rounding == Rounding::two_step || rescale_.rounding == Rounding::wide) return true;
  // The range of each channel's accumulator, without its bias.
  const int axis = form_.channel_axis;
  const IntegerRange inputs = ops::centered_range(x_.type());
  std::vector<IntegerRange> ranges;
  if (weights_.is_constant() && axis >= 0) {
    for (const ops::WeightTotals& totals : ops::weight_totals(weights_.tensor().view(), axis))
      ranges.push_back(ops::accumulator_range(totals, inputs));
  } else {
    const int64_t channels = axis < 0 ? 1 : weights_.extents()[axis];
    const int64_t depth = axis < 0 ? x_.extents().back() : weights_.size() / channels;
    ranges.assign(channels, ops::accumulator_range(depth, ops::centered_range(weights_.type()), inputs));
  }
  const Expr bias = node_.operand(Operand::bias);
  std::vector<double> limits;
  bool cuts = false;
  for (const IntegerRange range : ranges) {
    const Multiplier multiplier = rescale_.at(std::ssize(limits));
    const double given = bias ? std::abs(bias.value().constant.view().number(std::ssize(limits))) : 0;
    // 8 bits shift the sum left within 32 bits. 16 bits sum in 48, and cut the rescaled value to 32.
    const bool is_wide = x_.dtype() == DType::i16;
    const double room = is_wide ? std::min(0x1p47, 0x1p30 / multiplier.value())
                                : std::ldexp(0x1p31, -std::max(multiplier.exponent, 0));
    limits.push_back(std::floor(room - 1 - static_cast<double>(ops::largest_magnitude(range))));
    // Quantizers give a dead channel a tiny scale and a bias at the end of the range.
    if (limits.back() < 0 || (given - limits.back()) * multiplier.value() > (is_wide ? 0 : 0.125) ||
        (is_wide && multiplier.exponent >= 8))
      return false;
    cuts = cuts || given > limits.back();
  }
  if (cuts) bias_limits_ = std::move(limits);
  return true;
}

void GemmOperands::go_to_float() {
  const auto real = [&](const Expr& operand, Operand zero_point, int axis) {
    Expr values = dequantized(operand);
    if (!node_.has(zero_point)) return values;
    return values - along_axis(cast(node_.stored_values(zero_point), DType::f32), axis, operand.rank());
  };
  x_ = real(x_, Operand::x_zero_point, -2);
  if (weights_.is_constant() && !node_.has(Operand::weights_zero_point)) return;
  const auto* matmul = node_.source().op.as<ops::MatMul>();
  const int columns = matmul != nullptr && matmul->transposed_b ? -2 : -1;
  weights_ = real(weights_, Operand::weights_zero_point, matmul == nullptr ? 0 : columns);
}

Expr GemmOperands::operand_for(const Expr& moved) const {
  return is_float() ? dequantized(moved) : declared(moved);
}

Expr GemmOperands::bias(int64_t channels) const {
  Expr given = node_.operand(Operand::bias);
  const Type type = bias_type(x_, weights_, channels);
  if (!given) return declared(x_.constant(filled(type, 0)));
  if (rq::is_float(given.dtype())) return given;
  if (!given.is_constant()) return dequantized(with_quantization(given, steps_));
  const ConstView stored = given.value().constant.view();
  const Tensor values = Tensor::make(type, [&](const View& view) {
    for (int64_t i = 0; i < channels; ++i) {
      const double limit = bias_limits_.empty() ? INFINITY : bias_limits_[static_cast<size_t>(i)];
      view.set_number(
          i, is_float() ? stored.number(i) * steps_.scale(i) : std::clamp(stored.number(i), -limit, limit));
    }
  });
  return declared(given.with_values(values));
}

Expr GemmOperands::apply(const Op& gemm, const Expr& x, const Expr& weights) const {
  const Expr biases = bias(weights.extents()[0]);
  Expr y = emit(gemm.with_rescale(rescale()).with_clamp(clamps().fused), {x, operand_for(weights), biases},
                encoding());
  if (!is_hybrid_) return y;
  const Graph& graph = y.builder().graph();
  return emit(hybrid_call(graph, *graph.producer(y.id())), {x, declared(weights), biases}, y.type());
}

Type GemmOperands::encoding() const {
  if (is_float()) return {DType::f32};
  return x_.dtype() == DType::u8 ? node_.result().encoding() : signed_form(node_.result().encoding());
}

}  // namespace rq::tflite
