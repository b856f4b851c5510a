#include "kernels/loops/epilogue.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

/// Takes the largest of each window, one `V` at a time, and passes it through `finish`.
template <class V, class Finish>
REQUANT_INLINE void pool_largest(const ImageBand band, int64_t pixel_bytes, V lowest, const Finish& finish) {
  const int64_t pixel_stride = band.x.stride * pixel_bytes;
  const auto tile = [&](const uint8_t* in, uint8_t* out, int64_t pixels, int64_t bytes) REQUANT_LAMBDA {
    V largest[band_tile];
    unroll<band_tile>([&](int p) REQUANT_LAMBDA { largest[p] = lowest; });
    for (int64_t ky = 0; ky < band.y.kernel; ++ky) {
      for (int64_t kx = 0; kx < band.x.kernel; ++kx) {
        const uint8_t* tap =
            in + ky * band.y.dilation * band.in_row_bytes + kx * band.x.dilation * pixel_bytes;
        unroll<band_tile>(
            [&](int p) REQUANT_LAMBDA { largest[p] = max(largest[p], load<V>(tap + p * pixel_stride)); });
      }
    }
    unroll<band_tile>([&](int p) REQUANT_LAMBDA {
      if (p < pixels) store_up_to(out + p * pixel_bytes, finish(largest[p]), bytes);
    });
  };
  for (int64_t y = 0; y < band.out_rows; ++y) {
    for (int64_t x = 0; x < band.out_width; x += band_tile) {
      const uint8_t* in = band.in + y * band.y.stride * band.in_row_bytes + x * pixel_stride;
      uint8_t* out = band.out + (y * band.out_width + x) * pixel_bytes;
      for (int64_t at = 0; at < pixel_bytes; at += sizeof(V))
        tile(in + at, out + at, band.out_width - x, pixel_bytes - at);
    }
  }
}

template <class V>
void pool_largest_bytes(const ImageBand& band, ByteRange range) {
  pool_largest(band, band.channels, splat<V>(range.min),
               [&](V x) REQUANT_LAMBDA { return min(x, splat<V>(range.max)); });
}

REQUANT_INLINE void sum_window(const Cells& cells, const uint8_t* in, int32_t* sums) {
  const auto for_each_pixel = [&](const auto& body) REQUANT_LAMBDA {
    for (int64_t y = 0; y < cells.rows; ++y) {
      for (int64_t x = 0; x < cells.columns; ++x) body(in + y * cells.row_stride + x * cells.column_stride);
    }
  };
  int64_t c = 0;
  const auto take = [&](auto vectors) REQUANT_LAMBDA {
    for (; cells.channels - c >= vectors * lanes; c += vectors * lanes) {
      I32 totals[vectors.value] = {};
      for_each_pixel([&](const uint8_t* pixel) REQUANT_LAMBDA {
        unroll<vectors.value>([&](int v)
                                  REQUANT_LAMBDA { totals[v] += load_bytes_as_i32(pixel + c + v * lanes); });
      });
      unroll<vectors.value>([&](int v) REQUANT_LAMBDA { store(sums + c + v * lanes, totals[v]); });
    }
  };
  take(Fixed<8>());
  take(Fixed<2>());
  take(Fixed<1>());
  for (; c < cells.channels; ++c) {
    int32_t total = 0;
    for_each_pixel([&](const uint8_t* pixel) REQUANT_LAMBDA { total += pixel[c]; });
    sums[c] = total;
  }
}

}  // namespace

void max_pool(const ImageBand& band, ByteRange range) {
  if (band.channels % vector_bytes == 0) return pool_largest_bytes<U8>(band, range);
  pool_largest_bytes<Bytes16>(band, range);
}

void float_max_pool(const ImageBand& band) {
  pool_largest(band, 4 * band.channels, splat<F32>(-__builtin_inff()),
               [](F32 x) REQUANT_LAMBDA { return x; });
}

void sum_bytes(const Cells& given, int32_t* sums) {
  const Cells cells = with_windows_joined(given);
  const auto* in = static_cast<const uint8_t*>(cells.in);
  if (is_one_run(cells) && cells.window_stride == cells.columns)
    return sum_rows(in, cells.windows, cells.columns, sums);
  for (int64_t w = 0; w < cells.windows; ++w)
    sum_window(cells, in + w * cells.window_stride, sums + w * cells.channels);
}

void sum_rows(const uint8_t* in, int64_t rows, int64_t columns, int32_t* sums) {
  for (int64_t row = 0; row < rows; ++row, in += columns) {
    I32 totals{};
    int64_t c = 0;
    for (; c + 2 * lanes <= columns; c += 2 * lanes)
      totals += dot2(load_bytes_as_i16(in + c), splat<I16>(int16_t{1}));
    int32_t total = 0;
    for (int lane = 0; lane < lanes; ++lane) total += totals[lane];
    for (; c < columns; ++c) total += in[c];
    sums[row] = total;
  }
}

void finish_means(const int32_t* sums, int32_t offset, float multiplier, float divisor, ByteRange range,
                  uint8_t* out, int64_t count) {
  const Narrower narrower(range);
  for (int64_t i = 0; i < count; i += vector_bytes) {
    const U8 bytes = narrower.of_quarters([&](int q) REQUANT_LAMBDA {
      const auto at = min<int64_t>(i + q * lanes, count);
      return round_to_int(to_float(load_up_to<I32>(sums + at, 4 * (count - at)) + offset) * multiplier /
                          divisor);
    });
    store_up_to(out + i, bytes, count - i);
  }
}

}  // namespace rq::kernels::REQUANT_ISA
