// A byte divided by a per-channel constant is a LUT per channel, filled by the reference kernel.
#include <array>

#include "backends/cpu/operators/kernel_table.h"
#include "ir/sign.h"
#include "ops/quant/quotient.h"

namespace rq::cpu {
namespace {

constexpr int64_t byte_values = 256;

/// `entries` has the tables of these channels in turn.
void look_up_channels(const uint8_t* in, const uint8_t* entries, uint8_t* out, int64_t channels) {
  constexpr int64_t together = 8;
  int64_t c = 0;
  for (; c + together <= channels; c += together, entries += together * byte_values) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < together; ++i) out[c + i] = entries[i * byte_values + in[c + i]];
  }
  for (; c < channels; ++c, entries += byte_values) out[c] = entries[in[c]];
}

std::shared_ptr<const Tensor> fill_channel_tables(const KernelContext& context, int64_t channels) {
  const Tensor domain = every_value_of(context.type(0));
  const Tensor constants = context.constant(1).retyped(context.type(1).with_shape({channels, 1}));
  return std::make_shared<const Tensor>(
      Tensor::make(context.result().with_shape({channels, byte_values}), [&](const View& entries) {
        context.node().op.evaluate({std::array{domain.view(), constants.view()}, {&entries, 1}});
      }));
}

std::optional<OpKernel> channel_tables_kernel(const KernelContext& context) {
  constexpr int64_t most_channels = 1024;
  const Type& result = context.result();
  const int64_t channels = context.type(1).element_count();
  // Filling one entry costs as much as a dozen results of the other kernels, so small tensors use those.
  if (!context.maps(DType::u8, DType::u8) || !context.is_constant(1) ||
      context.type(0).shape != result.shape || channels > most_channels ||
      result.element_count() < channels * byte_values ||
      (channels > 1 && (context.extents(1).back() != channels || result.extents().back() != channels)))
    return std::nullopt;
  auto run = [tables = context.packed<Tensor>({"channel tables"},
                                              [&] { return fill_channel_tables(context, channels); }),
              channels](const KernelCall& call, int64_t begin, int64_t end, uint8_t*) {
    const auto* entries = reinterpret_cast<const uint8_t*>(tables->bytes().data());
    for_each_line(begin, end, channels, [&](int64_t pixel, int64_t first, int64_t last) {
      const int64_t at = pixel * channels + first;
      look_up_channels(call.in() + at, entries + first * byte_values, call.out() + at, last - first);
    });
  };
  return range_kernel("channel tables", context.split_elements(1), std::move(run), 0, /*packed_from=*/1);
}

}  // namespace

void register_channel_tables(KernelTable& table) {
  table.add<ops::QuantizedDiv>(channel_tables_kernel, Priority::special);
}

}  // namespace rq::cpu
