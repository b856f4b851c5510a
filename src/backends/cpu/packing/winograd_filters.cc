#include <cstring>

#include "backends/cpu/packing/filter_reader.h"

namespace rq::cpu {
namespace {

/// Applies one axis of the scaled weight transform to three taps, for all channels. Strides are between taps.
void spread_taps(int tile, const int16_t* taps, int64_t tap_stride, int16_t* out, int64_t out_stride,
                 int64_t channels) {
  using Eight [[gnu::vector_size(16)]] = int16_t;
  for (int64_t c = 0; c < channels; c += 8) {
    std::array<Eight, 3> g{};
    for (int i = 0; i < 3; ++i) std::memcpy(&g[i], taps + i * tap_stride + c, sizeof(Eight));
    const auto put = [&](int i, Eight spread) {
      std::memcpy(out + i * out_stride + c, &spread, sizeof spread);
    };
    const Eight ends = g[0] + g[2];
    if (tile == 2) {
      put(0, 2 * g[0]);
      put(1, ends + g[1]);
      put(2, ends - g[1]);
      put(3, 2 * g[2]);
    } else {
      put(0, 6 * g[0]);
      put(1, -4 * (ends + g[1]));
      put(2, -4 * (ends - g[1]));
      put(3, g[0] + 2 * g[1] + 4 * g[2]);
      put(4, g[0] - 2 * g[1] + 4 * g[2]);
      put(5, 6 * g[2]);
    }
  }
}

/// Whether every accumulator with such weights fits in the bits that the scaling leaves.
bool is_decided(WeightTotals totals, int tile) {
  return 255 * std::max(totals.positive, totals.positive - totals.all) <= INT32_MAX >>
         kernels::winograd_lost_bits(tile);
}

std::shared_ptr<const WinogradFilters> transform_filters(const GemmLayer& layer, int tile) {
  const FilterReader reader(layer);
  const kernels::Kernels& kernels = layer.context.kernels();
  const int64_t width = kernels.panel_columns;
  const int64_t depth = layer.context.extents(layer.weights).back();
  const int64_t padded = round_up(depth, 8);
  const int64_t k_groups = ceil_div(depth, 2);
  const int64_t block = winograd_block_columns(kernels, layer.channels());
  const int64_t side = tile + 2;
  // The larger transform multiplies a weight by up to 144.
  if (tile == 4 && !reader.stays_within(INT16_MAX / 144)) return nullptr;
  Buffer packed(side * side * round_up(layer.channels(), block) * k_groups * 4);
  std::vector<Accumulator> accs(layer.channels());
  std::vector<int16_t> filter(9 * depth);
  std::vector<int16_t> taps(9 * padded);
  std::vector<int16_t> halfway(3 * side * padded);
  std::vector<int16_t> panel(side * side * width * padded);  // [position][column][channel]
  for (int64_t first = 0; first < layer.channels(); first += width) {
    for (int64_t column = first; column < std::min(first + width, layer.channels()); ++column) {
      const WeightTotals totals = reader.read(column, filter, accs[column]);
      if (!is_decided(totals, tile)) return nullptr;
      for (int64_t tap = 0; tap < 9; ++tap) std::copy_n(&filter[tap * depth], depth, &taps[tap * padded]);
      spread_taps(tile, taps.data(), 3 * padded, halfway.data(), 3 * padded, 3 * padded);
      for (int64_t y = 0; y < side; ++y) {
        spread_taps(tile, &halfway[3 * y * padded], padded,
                    &panel[(side * y * width + column - first) * padded], width * padded, padded);
      }
    }
    for (int64_t position = 0; position < side * side; ++position) {
      kernels.transpose(&panel[position * width * padded], padded / 2,
                        packed.as<int32_t>() +
                            ((first / block * side * side + position) * block + first % block) * k_groups,
                        width, k_groups, width, 4);
    }
  }
  std::optional<PackedEpilogue> epilogue = reader.pack_epilogue(accs);
  if (!epilogue) return nullptr;
  return std::make_shared<const WinogradFilters>(WinogradFilters{std::move(packed), std::move(*epilogue)});
}

}  // namespace

int64_t winograd_block_columns(const kernels::Kernels& kernels, int64_t columns) {
  return round_up(std::min<int64_t>(columns, 32), kernels.panel_columns);
}

std::shared_ptr<const WinogradFilters> pack_winograd_filters(const GemmLayer& layer, int tile) {
  return layer.context.packed<WinogradFilters>({"winograd", {tile}},
                                               [&] { return transform_filters(layer, tile); });
}

}  // namespace rq::cpu
