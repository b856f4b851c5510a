// Float operators other than GEMMs and convolutions, and the composites made of them.
#include "backends/cpu/operators/floats.h"

#include <cmath>

#include "backends/cpu/operators/elementwise.h"
#include "backends/cpu/operators/kernel_table.h"
#include "ops/composite.h"
#include "ops/math/binary.h"
#include "ops/math/elementary.h"
#include "ops/math/unary.h"
#include "ops/quant/dynamic_quantize.h"

namespace rq::cpu {
namespace {

using kernels::FloatFunction;
using kernels::FloatOperation;

std::optional<FloatFunction> float_function(ops::UnaryFunction function) {
  switch (function) {
#define REQUANT_CASE(name) \
  case ops::UnaryFunction::name: return FloatFunction::name;
    REQUANT_FLOAT_FUNCTIONS(REQUANT_CASE)
    REQUANT_CASE(hard_sigmoid)
    REQUANT_CASE(leaky_relu)
    REQUANT_CASE(elu)
#undef REQUANT_CASE
    default: return std::nullopt;
  }
}

std::optional<FloatFunction> float_function(ops::ElementaryFunction function) {
  switch (function) {
#define REQUANT_CASE(name) \
  case ops::ElementaryFunction::name: return FloatFunction::name;
    REQUANT_ELEMENTARY_FUNCTIONS(REQUANT_CASE)
#undef REQUANT_CASE
    default: return std::nullopt;
  }
}

std::optional<FloatOperation> float_operation(ops::BinaryFunction function) {
  switch (function) {
    case ops::BinaryFunction::add: return FloatOperation::add;
    case ops::BinaryFunction::sub: return FloatOperation::sub;
    case ops::BinaryFunction::mul: return FloatOperation::mul;
    case ops::BinaryFunction::div: return FloatOperation::div;
    case ops::BinaryFunction::min: return FloatOperation::min;
    case ops::BinaryFunction::max: return FloatOperation::max;
    case ops::BinaryFunction::prelu: return FloatOperation::prelu;
    default: return std::nullopt;
  }
}

std::optional<OpKernel> power_kernel(const KernelContext& context) {
  if (context.dtype(0) != DType::f32) return std::nullopt;
  const bool is_known = context.is_constant(1) && context.type(1).element_count() == 1;
  const float exponent = is_known ? context.floats(1, 1, 0)[0] : 0;
  if (!is_known || !std::isfinite(exponent)) {
    return block_kernel("float power", context, 20,
                        [kernels = &context.kernels()](const BlockOperands& in, uint8_t* out, int64_t count) {
                          kernels->float_powers(reinterpret_cast<const float*>(in[0]),
                                                reinterpret_cast<const float*>(in[1]),
                                                reinterpret_cast<float*>(out), count);
                        });
  }
  return map_kernel<float, float>(
      "float power", context, exponent == 2 || exponent == 3 ? 0.3 : 20,
      [kernels = &context.kernels(), exponent](const float* in, float* out, int64_t count) {
        kernels->float_power(in, exponent, out, count);
      });
}

template <class Parameters>
OpKernel float_map_kernel(std::string_view name, const KernelContext& context,
                          void (*function)(const float*, Parameters, float*, int64_t),
                          Parameters parameters) {
  OpKernel kernel = map_kernel<float, float>(
      name, context, 0.8,
      [=](const float* in, float* out, int64_t count) { function(in, parameters, out, count); });
  kernel.works_in_place = true;
  return kernel;
}

std::optional<OpKernel> float_unary_kernel(const KernelContext& context) {
  const Op& op = context.node().op;
  const std::optional<kernels::FloatUnary> unary = float_unary_of(op);
  if (context.dtype(0) != DType::f32 || !unary) return std::nullopt;
  const std::string name =
      op.is<ops::Unary>() ? to_text(op.as<ops::Unary>()->function) : std::string(op.name());
  return float_map_kernel("float " + name, context, context.kernels().float_unary, *unary);
}

std::optional<OpKernel> float_binary_kernel(const KernelContext& context) {
  const ops::BinaryFunction function = context.op<ops::Binary>().function;
  if (function == ops::BinaryFunction::pow) return power_kernel(context);
  const std::optional<FloatOperation> operation = float_operation(function);
  if (context.dtype(0) != DType::f32 || !operation) return std::nullopt;
  return broadcast_kernel("float " + to_text(function), context, 0.3,
                          [kernels = &context.kernels(), operation = *operation](
                              const kernels::BinaryRows& pairs) { kernels->float_binary(pairs, operation); });
}

std::optional<OpKernel> half_cast_kernel(const KernelContext& context, const ops::Cast& op) {
  const kernels::Kernels* kernels = &context.kernels();
  const bool widens = op.to == DType::f32;
  const DType half = widens ? context.dtype(0) : op.to;
  if (!is_half(half) || !(widens || context.dtype(0) == DType::f32)) return std::nullopt;
  const auto format = half == DType::f16 ? kernels::HalfFormat::ieee : kernels::HalfFormat::bfloat16;
  if (widens) {
    return map_kernel<uint16_t, float>("widen halves", context, 0.3,
                                       [=](const uint16_t* in, float* out, int64_t count) {
                                         kernels->widen_halves(in, format, out, count);
                                       });
  }
  return map_kernel<float, uint16_t>("round to halves", context, 0.4,
                                     [=](const float* in, uint16_t* out, int64_t count) {
                                       kernels->round_to_halves(in, format, out, count);
                                     });
}

std::optional<OpKernel> tanh_gelu_kernel(const KernelContext& context) {
  using Gelu = ops::GeluTanh;
  const auto factor = [&](Gelu::Operand operand) { return context.floats(operand, 1, 1)[0]; };
  return float_map_kernel("tanh gelu", context, context.kernels().tanh_gelu,
                          {factor(Gelu::slope), factor(Gelu::cube_before), factor(Gelu::cube_after),
                           factor(Gelu::x_factor), factor(Gelu::gate_factor), factor(Gelu::result_factor)});
}

std::optional<OpKernel> layer_norm_kernel(const KernelContext& context) {
  using Norm = ops::LayerNorm;
  const int64_t columns = context.extents(Norm::x).back();
  const int64_t count = context.result().element_count();
  // A dynamic last axis of 1 broadcasts to the length of the scale or the bias.
  if (context.type(Norm::x).element_count() != count) return std::nullopt;
  // The default bias is -0, because adding it changes nothing, not even the sign of a zero.
  auto run = [kernels = &context.kernels(), columns, epsilon = context.floats(Norm::epsilon, 1, 0)[0],
              scales = context.floats(Norm::scale, columns, 1),
              biases = context.floats(Norm::bias, columns, -0.0F)](const KernelCall& call, int64_t begin,
                                                                   int64_t end, uint8_t*) {
    kernels->layer_norm(call.in<float>() + begin * columns, end - begin,
                        {columns, epsilon, scales.data(), biases.data()},
                        call.out<float>() + begin * columns);
  };
  return parallel_kernel("layer norm", context.split(count / columns, static_cast<double>(count)),
                         std::move(run), 0, /*packed_from=*/1);
}

// Each thread keeps the minimum and maximum of its elements in its scratch.
std::optional<OpKernel> dynamic_quantize_kernel(const KernelContext& context) {
  auto run = [kernels = &context.kernels(), elements = context.split_elements(0.4),
              threads = context.threads()](const KernelCall& call) {
    const auto range_of_thread = [&](int thread) {
      return reinterpret_cast<float*>(call.scratch + thread * call.scratch_stride);
    };
    for (int thread = 0; thread < threads; ++thread) std::fill_n(range_of_thread(thread), 2, 0.0F);
    call.parallel_for(elements, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      kernels->float_range(call.in<float>() + begin, end - begin, reinterpret_cast<float*>(scratch));
    });
    float* range = range_of_thread(0);
    for (int thread = 1; thread < threads; ++thread) kernels->float_range(range_of_thread(thread), 2, range);
    const auto pair = ops::DynamicQuantize::parameters_for(range[0], range[1]);
    *call.out<float>(1) = pair.scale;
    *call.out(2) = pair.zero_point;
    call.parallel_for(elements, [&](int64_t begin, int64_t end, uint8_t*) {
      kernels->quantize(call.in<float>() + begin, {.scale = pair.scale, .range = {pair.zero_point}},
                        call.out() + begin, end - begin);
    });
  };
  return OpKernel{.name = "dynamic quantize", .run = std::move(run), .scratch_bytes = 2 * sizeof(float)};
}

}  // namespace

std::optional<kernels::FloatUnary> float_unary_of(const Op& op) {
  if (const auto* clip = op.as<ops::Clip>())
    return {{FloatFunction::clamp, static_cast<float>(clip->clamp.min), static_cast<float>(clip->clamp.max)}};
  if (const auto* elementary = op.as<ops::Elementary>()) {
    const std::optional<FloatFunction> function = float_function(elementary->function);
    return function ? std::optional(kernels::FloatUnary{*function}) : std::nullopt;
  }
  const auto* unary = op.as<ops::Unary>();
  const std::optional<FloatFunction> function =
      unary != nullptr ? float_function(unary->function) : std::nullopt;
  if (!function) return std::nullopt;
  return {{*function, unary->alpha, unary->beta}};
}

std::optional<FloatOperation> float_operation_of(const Op& op) {
  const auto* binary = op.as<ops::Binary>();
  return binary != nullptr ? float_operation(binary->function) : std::nullopt;
}

kernels::QuantizeFloats byte_quantization(const ops::Quantize& op, const Type& bytes) {
  return {bytes.quantization.scale(), rounding_of(op), byte_range(bytes, op.clamp)};
}

void register_floats(KernelTable& table) {
  table.add<ops::Unary, ops::Elementary, ops::Clip>(float_unary_kernel);
  table.add(half_cast_kernel);
  table.add<ops::Binary>(float_binary_kernel);
  table.add<ops::DynamicQuantize>(dynamic_quantize_kernel);
  table.add<ops::GeluTanh>(tanh_gelu_kernel);
  table.add<ops::LayerNorm>(layer_norm_kernel);
}

}  // namespace rq::cpu
