// Sums and products of 16-bit tensors that stay in registers: TFLite's sums in 32-bit integers, and ONNX's
// sums and products in floats. Any other form goes through int64.
#include <cmath>

#include "backends/cpu/integer_types.h"
#include "backends/cpu/operators/elementwise.h"
#include "backends/cpu/operators/kernel_table.h"
#include "backends/cpu/packing/add_term.h"
#include "ops/quant/binary.h"

namespace rq::cpu {
namespace {

bool combines_int16(const KernelContext& context) {
  return bits_of(context.dtype(0)) == 16 && bits_of(context.dtype(1)) == 16 &&
         bits_of(context.result().dtype) == 16;
}

struct PackedInt16Add {
  PackedTerm a;
  PackedTerm b;
  PackedEpilogue epilogue;
};

std::shared_ptr<const PackedInt16Add> pack_int16_add(const KernelContext& context,
                                                     const ops::QuantizedAdd& op) {
  const int lanes = context.kernels().lanes;
  std::optional<PackedTerm> a = PackedTerm::of(context.type(0), INT16_MIN, op.lhs, op.headroom, false, lanes);
  std::optional<PackedTerm> b =
      PackedTerm::of(context.type(1), INT16_MIN, op.rhs, op.headroom, op.subtract, lanes);
  if (!a || !b) return nullptr;
  auto epilogue = PackedEpilogue::for_int16(std::vector(lanes, sum_of(*a, *b, op.rescale.at(0))),
                                            op.rescale.rounding, lanes);
  if (!epilogue) return nullptr;
  return std::make_shared<const PackedInt16Add>(
      PackedInt16Add{std::move(*a), std::move(*b), std::move(*epilogue)});
}

std::optional<OpKernel> narrow_int16_add_kernel(const KernelContext& context, const ops::QuantizedAdd& op) {
  if (!combines_int16(context)) return std::nullopt;
  const auto packed =
      context.packed<PackedInt16Add>({"int16 add"}, [&] { return pack_int16_add(context, op); });
  if (!packed) return std::nullopt;
  const auto flip = [&](size_t operand) -> int16_t {
    return is_signed(context.dtype(operand)) ? 0 : INT16_MIN;
  };
  const kernels::Int16Add add{
      packed->a.term, packed->b.term,          flip(0),
      flip(1),        packed->epilogue.view(), integer_form(context.result(), op.clamp)};
  return block_kernel(
      "int16 add", context, 1,
      [kernels = &context.kernels(), add, packed](const BlockOperands& in, uint8_t* out, int64_t count) {
        kernels->int16_add(reinterpret_cast<const int16_t*>(in[0]), reinterpret_cast<const int16_t*>(in[1]),
                           add, reinterpret_cast<int16_t*>(out), count);
      });
}

/// Without `weights` it multiplies.
std::optional<OpKernel> float32_pair_kernel(const KernelContext& context, const ops::Rescale& rescale,
                                            const ops::Clamp& clamp,
                                            std::optional<std::array<int32_t, 2>> weights) {
  const auto multiplier = static_cast<float>(rescale.at(0).value());
  if (!combines_int16(context) || rescale.rounding != Rounding::float32 || std::isinf(multiplier))
    return std::nullopt;
  const auto operand = [&](size_t i) {
    const auto raised = static_cast<uint16_t>(-range_of(context.dtype(i)).min);
    return kernels::Int16Pair::Operand{raised, context.type(i).quantization.zero_point() + raised,
                                       weights ? (*weights)[i] : 0};
  };
  const kernels::Int16Pair pair{operand(0), operand(1), !weights, multiplier,
                                integer_form(context.result(), clamp)};
  return block_kernel(
      weights ? "int16 add" : "int16 mul", context, weights ? 1.2 : 0.6,
      [kernels = &context.kernels(), pair](const BlockOperands& in, uint8_t* out, int64_t count) {
        kernels->combine_int16(reinterpret_cast<const uint16_t*>(in[0]),
                               reinterpret_cast<const uint16_t*>(in[1]), pair,
                               reinterpret_cast<uint16_t*>(out), count);
      });
}

std::optional<OpKernel> float32_add_kernel(const KernelContext& context, const ops::QuantizedAdd& op) {
  const std::optional<int32_t> a = whole_gain(op.lhs, op.headroom);
  const std::optional<int32_t> b = whole_gain(op.rhs, op.headroom);
  if (!a || !b) return std::nullopt;
  return float32_pair_kernel(context, op.rescale, op.clamp, {{*a, op.subtract ? -*b : *b}});
}

std::optional<OpKernel> float32_mul_kernel(const KernelContext& context, const ops::QuantizedMul& op) {
  return float32_pair_kernel(context, op.rescale, op.clamp, std::nullopt);
}

}  // namespace

void register_int16_pairs(KernelTable& table) {
  table.add(narrow_int16_add_kernel, Priority::special);
  table.add(float32_add_kernel, Priority::special);
  table.add(float32_mul_kernel, Priority::special);
}

}  // namespace rq::cpu
