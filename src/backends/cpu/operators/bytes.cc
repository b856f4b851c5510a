// Elementwise operators on 8-bit tensors.
#include <array>

#include "backends/cpu/operators/elementwise.h"
#include "backends/cpu/operators/floats.h"
#include "backends/cpu/operators/kernel_table.h"
#include "backends/cpu/packing/add_term.h"
#include "ops/quant/binary.h"
#include "ops/quant/lookup.h"
#include "ops/quant/quantize.h"
#include "ops/quant/shifted_add.h"

namespace rq::cpu {
namespace {

using ByteTable = std::array<uint8_t, 256>;

/// Returns the node's LUT, reordered so that the raw stored byte is the index.
ByteTable byte_table(const KernelContext& context) {
  const Tensor entries = context.constant(1);
  ByteTable table{};
  const size_t flip = context.dtype(0) == DType::i8 ? 0x80 : 0;
  for (size_t i = 0; i < table.size(); ++i) table[i ^ flip] = static_cast<uint8_t>(entries.bytes().data()[i]);
  return table;
}

/// What an operator does with rows of bytes, which is the same for all shapes.
struct ByteLoop {
  std::string_view name;
  double cycles_per_element;
  std::function<void(const kernels::BinaryRows&)> combine;
};

std::optional<OpKernel> kernel_for(const KernelContext& context, const PackedForm& form,
                                   FunctionRef<std::optional<ByteLoop>()> make) {
  if (!combines_bytes(context)) return std::nullopt;
  const auto loop = context.packed<ByteLoop>(form, [&] {
    std::optional<ByteLoop> made = make();
    return made ? std::make_shared<const ByteLoop>(std::move(*made)) : nullptr;
  });
  if (!loop) return std::nullopt;
  return broadcast_kernel(loop->name, context, loop->cycles_per_element,
                          [loop](const kernels::BinaryRows& pairs) { loop->combine(pairs); });
}

std::optional<ByteLoop> add_loop(const KernelContext& context, const ops::QuantizedAdd& op, bool may_shift) {
  const int32_t a_zero_point = context.type(0).quantization.zero_point();
  const int32_t b_zero_point = context.type(1).quantization.zero_point();
  const kernels::ByteRange range = byte_range(context.result(), op.clamp);
  const kernels::Kernels* kernels = &context.kernels();
  const IntegerRange results{range.min - range.zero_point, range.max - range.zero_point};
  if (const auto found =
          may_shift ? find_shifted_add(op, a_zero_point, b_zero_point, results) : std::nullopt) {
    const kernels::ShiftedAdd shifted{found->a_weight, found->b_weight, found->offset, found->shift, range};
    return ByteLoop{"shifted add", 0.4, [kernels, shifted](const kernels::BinaryRows& pairs) {
                      kernels->shifted_add(pairs, shifted);
                    }};
  }
  std::optional<PackedTerm> a =
      PackedTerm::of(context.type(0), 0, op.lhs, op.headroom, false, kernels->lanes);
  std::optional<PackedTerm> b =
      PackedTerm::of(context.type(1), 0, op.rhs, op.headroom, op.subtract, kernels->lanes);
  if (!a || !b) return std::nullopt;
  std::optional<PackedEpilogue> epilogue =
      PackedEpilogue::for_bytes(sum_of(*a, *b, op.rescale.at(0)), op.rescale.rounding, range, kernels->lanes);
  if (!epilogue) return std::nullopt;
  const kernels::ByteAdd add{a->term, b->term, epilogue->view()};
  auto owner = std::make_shared<const std::tuple<PackedTerm, PackedTerm, PackedEpilogue>>(
      std::move(*a), std::move(*b), std::move(*epilogue));
  return ByteLoop{"add", 0.7,
                  [kernels, add, owner](const kernels::BinaryRows& pairs) { kernels->add(pairs, add); }};
}

std::optional<OpKernel> add_kernel(const KernelContext& context, const ops::QuantizedAdd& op) {
  // The search for shifts takes as long as adding some 20,000 elements, so small tensors skip it.
  const bool may_shift = context.result().element_count() >= 1024;
  return kernel_for(context, {"add", {may_shift ? 1 : 0}}, [&] { return add_loop(context, op, may_shift); });
}

std::optional<ByteLoop> mul_loop(const KernelContext& context, const ops::QuantizedMul& op) {
  std::optional<PackedEpilogue> epilogue = PackedEpilogue::for_bytes(
      bounded_accumulator(int64_t{255} * 255, op.rescale.at(0)), op.rescale.rounding,
      byte_range(context.result(), op.clamp), context.kernels().lanes);
  if (!epilogue) return std::nullopt;
  const kernels::ByteMul mul{context.type(0).quantization.zero_point(),
                             context.type(1).quantization.zero_point(), epilogue->view()};
  return ByteLoop{"mul", 0.4,
                  [kernels = &context.kernels(), mul,
                   owner = std::make_shared<const PackedEpilogue>(std::move(*epilogue))](
                      const kernels::BinaryRows& pairs) { kernels->mul(pairs, mul); }};
}

std::optional<OpKernel> mul_kernel(const KernelContext& context, const ops::QuantizedMul& op) {
  return kernel_for(context, {"mul"}, [&] { return mul_loop(context, op); });
}

/// A table that only flips the sign bit, clamps, and flips it again needs no lookups.
struct FlipAndClamp {
  uint8_t before;
  kernels::ByteRange range;
  uint8_t after;
};

std::optional<FlipAndClamp> as_clamp(const ByteTable& table) {
  for (const uint8_t before : {0, 0x80}) {
    for (const uint8_t after : {0, 0x80}) {
      const kernels::ByteRange range{0, static_cast<uint8_t>(table[before] ^ after),
                                     static_cast<uint8_t>(table[0xff ^ before] ^ after)};
      bool is_clamp = true;
      for (int x = 0; is_clamp && x < 256; ++x)
        is_clamp = table[x] == (std::min<int>(std::max<int>(x ^ before, range.min), range.max) ^ after);
      if (is_clamp) return FlipAndClamp{before, range, after};
    }
  }
  return std::nullopt;
}

std::optional<OpKernel> lookup_kernel(const KernelContext& context) {
  if (!is_8_bit(context.dtype(0)) || !is_8_bit(context.result().dtype) || !context.is_constant(1))
    return std::nullopt;
  using Packed = std::pair<ByteTable, std::optional<FlipAndClamp>>;
  const auto packed = context.packed<Packed>({"table"}, [&] {
    const ByteTable table = byte_table(context);
    return std::make_shared<const Packed>(table, as_clamp(table));
  });
  const kernels::Kernels* kernels = &context.kernels();
  if (const std::optional<FlipAndClamp> clamp = packed->second) {
    return map_kernel<uint8_t, uint8_t>(
        "flip and clamp", context, 0.06,
        [kernels, clamp = *clamp](const uint8_t* in, uint8_t* out, int64_t count) {
          kernels->flip_and_clamp(in, clamp.before, clamp.range, clamp.after, out, count);
        });
  }
  return map_kernel<uint8_t, uint8_t>("lookup", context, 0.4,
                                      [=](const uint8_t* in, uint8_t* out, int64_t count) {
                                        kernels->lookup(in, packed->first.data(), out, count);
                                      });
}

std::optional<OpKernel> quantize_kernel(const KernelContext& context, const ops::Quantize& op) {
  const Quantization& quantization = context.result().quantization;
  if (!context.maps(DType::f32, DType::u8) || context.node().operands.size() > 1 ||
      !quantization.is_per_tensor())
    return std::nullopt;
  const kernels::QuantizeFloats job = byte_quantization(op, context.result());
  return map_kernel<float, uint8_t>(
      "quantize", context, 0.6,
      [kernels = &context.kernels(), job](const float* in, uint8_t* out, int64_t count) {
        kernels->quantize(in, job, out, count);
      });
}

std::optional<OpKernel> dequantize_kernel(const KernelContext& context) {
  const Quantization& quantization = context.type(0).quantization;
  if (!context.maps(DType::u8, DType::f32) || context.node().operands.size() > 1 || quantization.size() > 1)
    return std::nullopt;
  return map_kernel<uint8_t, float>(
      "dequantize", context, 0.3,
      [kernels = &context.kernels(), scale = quantization.scale(), zero_point = quantization.zero_point()](
          const uint8_t* in, float* out, int64_t count) {
        kernels->dequantize(in, scale, zero_point, out, count);
      });
}

}  // namespace

void register_bytes(KernelTable& table) {
  table.add(add_kernel);
  table.add(mul_kernel);
  table.add<ops::Lookup>(lookup_kernel);
  table.add(quantize_kernel);
  table.add<ops::Dequantize>(dequantize_kernel);
}

}  // namespace rq::cpu
