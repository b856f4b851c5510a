// A tile is four pixels of one row by two vectors of channels. Pixels are widened to 16 bits and interleaved
// in pairs, so that one instruction applies two taps. Depthwise weights are too large for the 8-bit multiply.
#include "kernels/loops/stage.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

constexpr int depthwise_channels = 2 * lanes;
constexpr int pair_weights = 2 * depthwise_channels;

struct DepthwiseTile {
  I32 sums[band_tile][2];

  REQUANT_INLINE void add(int pixel, I16 low, I16 high, const int16_t* weights) {
    sums[pixel][0] = add_dot2(sums[pixel][0], low, load<I16>(weights));
    sums[pixel][1] = add_dot2(sums[pixel][1], high, load<I16>(weights + depthwise_channels));
    pin(sums[pixel][0]);
    pin(sums[pixel][1]);
  }
};

/// Any window. The tile's pixels are neighbours.
struct AnyWindow {
  explicit AnyWindow(const Depthwise& job)
      : pairs(pair_count(static_cast<int>(job.band.y.kernel), static_cast<int>(job.band.x.kernel))),
        offsets(job.offsets),
        pixel_step(job.band.x.stride * job.band.channels) {}

  REQUANT_INLINE void accumulate(DepthwiseTile& tile, const uint8_t* in, const int16_t* weights) const {
    for (int64_t i = 0; i < pairs; ++i, weights += pair_weights) {
      unroll<band_tile>([&](int pixel) REQUANT_LAMBDA {
        const I16 first = load_bytes_as_i16(in + pixel * pixel_step + offsets[2 * i]);
        const I16 second = load_bytes_as_i16(in + pixel * pixel_step + offsets[2 * i + 1]);
        tile.add(pixel, interleave_low(first, second), interleave_high(first, second), weights);
      });
    }
  }

  int64_t pairs;
  const int32_t* offsets;
  int64_t pixel_step;
  static constexpr int64_t spacing = 1;
};

/// A square window of odd size, whose tile loads and interleaves each input pixel once. Under a dilation the
/// tile's pixels are that far apart, so that their windows still overlap.
template <int Size, int Stride>
struct SquareWindow {
  explicit SquareWindow(const Depthwise& job)
      : spacing(job.band.x.dilation),
        row_step(job.band.y.dilation * job.band.in_row_bytes),
        column_step(spacing * job.band.channels) {}

  static constexpr int pairs = pair_count(Size, Size);
  static constexpr int columns = (band_tile - 1) * Stride + Size;

  REQUANT_INLINE void accumulate(DepthwiseTile& tile, const uint8_t* in, const int16_t* weights) const {
    // Adds an interleaved pair to each window that has a pair starting at this column.
    const auto spread = [&](I16 first, I16 second, int column, int tap_step) REQUANT_LAMBDA {
      const I16 low = interleave_low(first, second);
      const I16 high = interleave_high(first, second);
      unroll<band_tile>([&](int pixel) REQUANT_LAMBDA {
        const int tap = column - pixel * Stride;
        if (tap >= 0 && tap < Size && tap % tap_step == 0)
          tile.add(pixel, low, high, weights + tap / tap_step * pair_weights);
      });
    };
    for (int row = 0; row < Size - 1; row += 2, in += 2 * row_step, weights += Size * pair_weights) {
      unroll<columns>([&](int column) REQUANT_LAMBDA {
        const uint8_t* pixel = in + column * column_step;
        spread(load_bytes_as_i16(pixel), load_bytes_as_i16(pixel + row_step), column, 1);
      });
    }
    I16 current = load_bytes_as_i16(in);
    unroll<columns>([&](int column) REQUANT_LAMBDA {
      // The partner of a window's last tap has weight 0, so any pixel serves.
      const I16 next = column + 1 < columns ? load_bytes_as_i16(in + (column + 1) * column_step) : current;
      spread(current, next, column, 2);
      current = next;
    });
  }

  int64_t spacing;
  int64_t row_step;
  int64_t column_step;
};

/// All channels of the first `pixels` pixels of one tile.
template <Stage Kind, class Window>
REQUANT_INLINE void depthwise_tile(const Depthwise& job, const Window& window, const Narrower& narrower,
                                   const uint8_t* in, uint8_t* out, int64_t pixels) {
  constexpr int block_words = rows_of(Kind) * lanes;
  const int64_t channels = job.band.channels;
  const int64_t out_step = window.spacing * channels;
  const int16_t* weights = job.weights;
  const int32_t* blocks = job.stage.blocks;
  for (int64_t c = 0; c < channels;
       c += depthwise_channels, weights += window.pairs * pair_weights, blocks += 2 * block_words) {
    DepthwiseTile tile;
    unroll<band_tile>([&](int pixel) REQUANT_LAMBDA {
      unroll<2>([&](int v) REQUANT_LAMBDA {
        tile.sums[pixel][v] = stage_values(blocks + v * block_words, stage_row::bias);
      });
    });
    window.accumulate(tile, in + c, weights);
    unroll<2>([&](int v) REQUANT_LAMBDA {
      unroll<band_tile>([&](int pixel) REQUANT_LAMBDA {
        tile.sums[pixel][v] = apply_stage<Kind>(tile.sums[pixel][v], blocks + v * block_words);
      });
    });
    U8 bytes[band_tile / 2];
    unroll<band_tile / 2>([&](int i) REQUANT_LAMBDA {
      const auto& sums = tile.sums;
      bytes[i] =
          in_order_of_pairs(narrower(sums[2 * i][0], sums[2 * i][1], sums[2 * i + 1][0], sums[2 * i + 1][1]));
    });
    const auto store_pixels = [&](int64_t pixel_count, int64_t channel_count) REQUANT_LAMBDA {
      unroll<band_tile>([&](auto pixel) REQUANT_LAMBDA {
        if (pixel < pixel_count)
          store_part<depthwise_channels, pixel.value % 2>(out + c + pixel * out_step, bytes[pixel / 2],
                                                          channel_count);
      });
    };
    if (pixels >= band_tile && channels - c >= depthwise_channels) [[likely]] {
      store_pixels(band_tile, depthwise_channels);
    } else {
      store_pixels(pixels, channels - c);
    }
  }
}

template <Stage Kind, class Window>
[[gnu::noinline]] void depthwise_band(const Depthwise& shared_job) {
  const Depthwise job = shared_job;  // a local copy, which stores of bytes cannot alias
  const Band& band = job.band;
  const Window window(job);
  const Narrower narrower(job.stage.range);
  for (int64_t y = 0; y < band.out_rows; ++y) {
    const uint8_t* in = band.in + y * band.y.stride * band.in_row_bytes;
    uint8_t* out = band.out + y * band.out_width * band.channels;
    for (int64_t phase = 0; phase < min(window.spacing, band.out_width); ++phase) {
      int64_t left = window.spacing == 1 ? band.out_width
                                         : (band.out_width - phase + window.spacing - 1) / window.spacing;
      for (int64_t x = phase; left > 0; x += band_tile * window.spacing, left -= band_tile) {
        depthwise_tile<Kind>(job, window, narrower, in + x * band.x.stride * band.channels,
                             out + x * band.channels, left);
      }
    }
  }
}

}  // namespace

void depthwise(const Depthwise& job) {
  const Band& band = job.band;
  const auto is_square = [&](int size, int stride) {
    return band.y.kernel == size && band.x.kernel == size && band.x.stride == stride;
  };
  with_byte_stage(job.stage.kind, [&](auto stage) {
    if constexpr (unrolls_shapes) {
      if (is_square(3, 1)) return depthwise_band<stage.kind, SquareWindow<3, 1>>(job);
      if (is_square(3, 2)) return depthwise_band<stage.kind, SquareWindow<3, 2>>(job);
      if (is_square(5, 1)) return depthwise_band<stage.kind, SquareWindow<5, 1>>(job);
      if (is_square(5, 2)) return depthwise_band<stage.kind, SquareWindow<5, 2>>(job);
    }
    depthwise_band<stage.kind, AnyWindow>(job);
  });
}

}  // namespace rq::kernels::REQUANT_ISA
