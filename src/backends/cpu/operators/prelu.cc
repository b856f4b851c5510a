// Rectifiers with slopes, on bytes.
#include "backends/cpu/operators/elementwise.h"
#include "backends/cpu/operators/kernel_table.h"
#include "backends/cpu/packing/epilogue.h"
#include "backends/cpu/packing/prelu_lines.h"

namespace rq::cpu {
namespace {

struct PackedPrelu {
  PackedEpilogue positive;
  PackedEpilogue negative;
  int32_t x_zero_point;
  int32_t slope_zero_point;

  kernels::BytePrelu view() const {
    return {x_zero_point, slope_zero_point, positive.view(), negative.view()};
  }
};

std::shared_ptr<const PackedPrelu> pack_prelu(const KernelContext& context, const ops::QuantizedPrelu& op) {
  const auto branch = [&](const ops::Rescale& rescale, int64_t bound) {
    return PackedEpilogue::for_term(bounded_accumulator(bound, rescale.at(0)), rescale.rounding,
                                    context.kernels().lanes, byte_range(context.result(), {}));
  };
  std::optional<PackedEpilogue> positive = branch(op.positive, 255);
  std::optional<PackedEpilogue> negative = branch(op.negative, int64_t{255} * 255);
  if (!positive || !negative || positive->view().kind != negative->view().kind) return nullptr;
  return std::make_shared<const PackedPrelu>(PackedPrelu{std::move(*positive), std::move(*negative),
                                                         context.type(0).quantization.zero_point(),
                                                         context.type(1).quantization.zero_point()});
}

/// Null unless the slopes are constants along the last axis.
std::shared_ptr<const PackedPreluLines> pack_lines(const KernelContext& context,
                                                   const ops::QuantizedPrelu& op, const PackedPrelu& exact) {
  constexpr int64_t most_channels = 4096;
  const Extents slopes = context.extents(1);
  const int64_t channels = slopes.product();
  if (!context.is_constant(1) || context.type(0).shape != context.result().shape ||
      channels > most_channels || (channels > 1 && channels != slopes.back()))
    return nullptr;
  return context.packed<PackedPreluLines>({"prelu lines"}, [&] {
    const Tensor stored = context.constant(1);
    return PackedPreluLines::find(context.kernels(), op, exact.view(), stored.view().as<uint8_t>());
  });
}

std::optional<OpKernel> prelu_kernel(const KernelContext& context, const ops::QuantizedPrelu& op) {
  if (!combines_bytes(context)) return std::nullopt;
  const auto exact = context.packed<PackedPrelu>({"prelu"}, [&] { return pack_prelu(context, op); });
  if (!exact) return std::nullopt;
  const kernels::Kernels* kernels = &context.kernels();
  if (const auto lines = pack_lines(context, op, *exact)) {
    return range_kernel("prelu lines", context.split_elements(0.5),
                        [=](const KernelCall& call, int64_t begin, int64_t end, uint8_t*) {
                          lines->run(*kernels, call.in(), call.out(), begin, end);
                        });
  }
  return broadcast_kernel("prelu", context, 0.9,
                          [=](const kernels::BinaryRows& pairs) { kernels->prelu(pairs, exact->view()); });
}

}  // namespace

void register_prelu(KernelTable& table) { table.add(prelu_kernel, Priority::special); }

}  // namespace rq::cpu
