#include "backends/nnapi/filters.h"

#include <cmath>

#include "ops/nn/accumulator.h"
#include "ops/nn/gemm.h"
#include "ops/tensor/strided.h"

namespace rq::nnapi {
namespace {

namespace gemm = ops::gemm;

/// With this bound, a ratio of scales below 2^-32 passes for a multiplier of 0, as in TFLite.
constexpr double largest_likely_accumulator = 0x1p28;

bool is_uniform(const Quantization& quantization) {
  for (int64_t c = 1; c < quantization.size(); ++c) {
    if (quantization.scale(c) != quantization.scale() ||
        quantization.zero_point(c) != quantization.zero_point())
      return false;
  }
  return true;
}

/// NNAPI's per-channel weights are int8 without zero points.
void need_centered_bytes(const Constant& weights) {
  const Type& type = weights.type();
  const IntegerRange bytes = range_of(DType::i8);
  const int64_t run = type.element_count() / type.quantization.size();
  for (int64_t c = 0; c < type.quantization.size(); ++c) {
    const int64_t zero_point = type.quantization.zero_point(c);
    const auto fits = [&](int64_t stored) { return bytes.contains(stored - zero_point); };
    if (fits(range_of(type.dtype).min) && fits(range_of(type.dtype).max)) continue;
    const ConstView view = weights.view();
    for (int64_t i = c * run; i < (c + 1) * run; ++i) {
      if (fits(view.integer(i))) continue;
      refuse("symmetric-weights", "per-channel weights, less their zero points, must fit in int8",
             "quantize the weights symmetrically, or per tensor");
    }
  }
}

/// Sets the type of `filter`. Returns the offsets to add to the stored weights: one, or one for each channel.
std::vector<int32_t> encode_weights(const ModelBuilder& builder, const Constant& weights,
                                    const FilterForm& form, OperandSpec& filter) {
  const Type& type = weights.type();
  const Quantization& quantization = type.quantization;
  if (bits_of(type.dtype) > 8) {
    refuse("element-type", rq::format("expected weights of at most 8 bits, found {}", type.dtype),
           "quantize the weights to 8 bits");
  }
  for (int64_t c = 0; c < quantization.size(); ++c) {
    const float scale = quantization.scale(c);
    if (scale > 0 && std::isnormal(scale * builder.scale())) continue;
    refuse("positive-scale", rq::format("expected positive scales for the weights, found {}", scale),
           "quantize the model again with positive scales");
  }
  if (is_uniform(quantization)) {
    filter.code = builder.describe(builder.input(), {}).code;
    filter.scale = quantization.scale();
    filter.zero_point = quantization.zero_point() + builder.shift_of(type.dtype);
    return {builder.shift_of(type.dtype)};
  }
  builder.need_level(29, "a scale for each channel of the weights", "quantize the weights per tensor");
  if (!form.takes_channel_scales) {
    refuse("one-scale", "FULLY_CONNECTED takes weights with one scale, and these have one for each channel",
           "quantize the weights per tensor");
  }
  need_centered_bytes(weights);
  filter.code = OperandCode::per_channel;
  filter.channel_scales = quantization.scales();
  filter.channel_axis = static_cast<uint32_t>(form.channel_axis);
  std::vector<int32_t> shifts = quantization.zero_points();
  for (int32_t& shift : shifts) shift = -shift;
  return shifts;
}

void check_multipliers(const ModelBuilder& builder, const ops::Rescale& rescale, int64_t channels) {
  const float x_scale = builder.scale();
  const float y_scale = builder.result_scale();
  for (int64_t c = 0; c < channels; ++c) {
    const float weight_scale = builder.input(gemm::weights).quantization.scale(c);
    need_ratio(rescale.at(c).value(), double{x_scale} * weight_scale / y_scale, largest_likely_accumulator);
    if (y_scale <= x_scale * weight_scale) builder.need_level(29, "a result with finer steps than its sum");
  }
}

/// NNAPI requires a bias, so a GEMM without one gets zeros.
OperandSpec bias_operand(const ModelBuilder& builder, const FilterForm& form, const OperandSpec& filter) {
  const int64_t channels = filter.extents[form.channel_axis];
  const Type type{builder.is_quantized() ? DType::i32 : DType::f32, {channels}};
  const Type& weights = builder.input(gemm::weights);
  const IntegerRange inputs = builder.is_quantized() ? ops::centered_range(builder.input()) : IntegerRange{};
  const IntegerRange loose =
      ops::accumulator_range(weights.element_count() / channels, ops::centered_bytes, inputs);
  // The weights are read only if the bound from their count alone allows an overflow.
  std::vector<ops::WeightTotals> totals;
  const auto may_overflow = [&](int64_t channel, double bias) {
    if (static_cast<double>(ops::largest_magnitude(loose)) + std::abs(bias) <= INT32_MAX) return false;
    if (totals.empty()) {
      const Type seen = weights.with_shape(form.extents);
      totals = ops::weight_totals({seen, builder.constant_input(gemm::weights, "the weights").view().data()},
                                  static_cast<int>(form.order[form.channel_axis]));
    }
    return std::abs(bias) > INT32_MAX ||
           !ops::fits_32_bits(ops::accumulator_range(totals[channel], inputs, static_cast<int64_t>(bias)));
  };
  const Tensor values = Tensor::make(type, [&](const View& bias) {
    const bool is_given = builder.node().operand(gemm::bias) != ValueId::none;
    const ConstView given = is_given ? builder.constant_input(gemm::bias, "the bias").view() : ConstView();
    for (int64_t c = 0; c < channels; ++c) {
      const double value = is_given ? given.number(c) : 0;
      if (builder.is_quantized() && may_overflow(c, value)) {
        refuse("sum-range", rq::format("the sum of channel {} could pass the 32 bits that NNAPI keeps", c),
               "quantize that channel's weights with a larger scale");
      }
      bias.set_number(c, value);
    }
  });
  return {.code = builder.is_quantized() ? OperandCode::i32 : OperandCode::f32,
          .extents = {channels},
          .scale = builder.scale() * filter.scale,
          .data = [values] { return values.bytes(); }};
}

}  // namespace

void need_static_parameters(const ModelBuilder& builder, const ops::Rescale& rescale) {
  if (!builder.is_quantized()) return;
  const Node& node = builder.node();
  if (!rescale || node.operand(gemm::x_zero_point) != ValueId::none ||
      node.operand(gemm::weights_zero_point) != ValueId::none) {
    refuse("quantized-result", "an integer product needs constant parameters and an 8-bit result",
           "quantize the model statically, this result included");
  }
  check_activation(builder.result());
}

std::vector<OperandId> gemm_operands(ModelBuilder& builder, OperandId x, const FilterForm& form,
                                     const ops::Rescale& rescale) {
  need_static_parameters(builder, rescale);
  const Constant& weights = builder.constant_input(gemm::weights, "the weights");
  check_activation({builder.input().dtype, weights.type().shape});
  OperandSpec filter{OperandCode::f32, form.extents.permuted(form.order)};
  std::vector<int32_t> shifts;
  if (builder.is_quantized()) {
    shifts = encode_weights(builder, weights, form, filter);
    check_multipliers(builder, rescale, filter.extents[form.channel_axis]);
  }
  filter.data = [weights, shifts, form] {
    return transposed_bytes(shifted_bytes(weights.tensor(), shifts), weights.type().dtype, form.extents,
                            form.order);
  };
  OperandSpec bias = bias_operand(builder, form, filter);
  return {x, builder.add_shared(gemm::weights, form.order, std::move(filter)),
          builder.add_operand(std::move(bias))};
}

Bytes transposed_bytes(const Bytes& bytes, DType dtype, const Extents& extents, const Axes& order) {
  if (order == Axes::iota(order.size())) return bytes;
  const Type type{dtype, extents};
  const auto fill = [&](const View& out) {
    ops::copy_strided(out, out.extents(), {type, bytes.data()}, 0, strides_of(extents).permuted(order));
  };
  return Tensor::make({dtype, extents.permuted(order)}, fill).bytes();
}

}  // namespace rq::nnapi
