// A tile is four pixels of one or two rows, by one vector of channels. Like the reference kernel, it adds
// each window's taps in order and the bias last.
#include "kernels/loops/isa.h"

namespace rq::kernels::REQUANT_ISA {
namespace {

/// Reads a row of a tile that lies within the image, and has a whole vector of channels.
struct InnerRow {
  REQUANT_INLINE InnerRow(const FloatDepthwise& /*job*/, int64_t /*y*/, int64_t /*x*/, int64_t /*bytes*/) {}
  REQUANT_INLINE F32 operator()(const uint8_t* pixel, int64_t /*column*/) const { return load<F32>(pixel); }
};

/// Reads any row of a tile, which starts at pixel (y, x).
struct EdgeRow {
  REQUANT_INLINE EdgeRow(const FloatDepthwise& job, int64_t y, int64_t x, int64_t channel_bytes)
      : left(x), width(y >= 0 && y < job.height ? job.width : 0), bytes(channel_bytes) {}
  REQUANT_INLINE F32 operator()(const uint8_t* pixel, int64_t column) const {
    return static_cast<uint64_t>(left + column) < width ? load_up_to<F32>(pixel, bytes) : F32{};
  }

  int64_t left;
  uint64_t width;
  int64_t bytes;
};

/// Adds one row of taps to one row of a tile.
struct AnyTaps {
  template <class Row>
  REQUANT_INLINE static void add(const ImageBand& band, F32 (&accs)[band_tile], const uint8_t* in,
                                 const float* weights, const Row& read) {
    const int64_t pixel_bytes = 4 * band.channels;
    for (int64_t tap = 0; tap < band.x.kernel;
         ++tap, in += band.x.dilation * pixel_bytes, weights += band.channels) {
      unroll<band_tile>([&](int p) REQUANT_LAMBDA {
        const F32 pixel =
            read(in + p * band.x.stride * pixel_bytes, p * band.x.stride + tap * band.x.dilation);
        accs[p] = multiply_add(pixel, load<F32>(weights), accs[p]);
      });
    }
  }
};

/// The same without a dilation, where each input pixel is loaded once for all the windows that cover it.
template <int Size, int Stride>
struct AdjacentTaps {
  template <class Row>
  REQUANT_INLINE static void add(const ImageBand& band, F32 (&accs)[band_tile], const uint8_t* in,
                                 const float* weights, const Row& read) {
    F32 taps[Size];
    unroll<Size>([&](int tap) REQUANT_LAMBDA { taps[tap] = load<F32>(weights + tap * band.channels); });
    unroll<(band_tile - 1) * Stride + Size>([&](int column) REQUANT_LAMBDA {
      F32 pixel = read(in, column);
      pin(pixel);
      in = opaque(in + 4 * band.channels);
      unroll<band_tile>([&](int p) REQUANT_LAMBDA {
        const int tap = column - p * Stride;
        if (tap >= 0 && tap < Size) accs[p] = multiply_add(pixel, taps[tap], accs[p]);
      });
    });
  }
};

/// Writes `bytes` bytes of the first `pixels` pixels of each row. `in` is where pixel (top, left) would be.
template <class Taps, class Row, int Rows>
REQUANT_INLINE void float_depthwise_tile(const FloatDepthwise& job, int64_t top, int64_t left,
                                         const uint8_t* in, const float* weights, uint8_t* out,
                                         int64_t pixels, int64_t bytes) {
  const ImageBand& band = job.band;
  F32 accs[Rows][band_tile] = {};
  const F32 bias = load<F32>(weights);
  weights += band.channels;
  for (int64_t y = 0; y < band.y.kernel; ++y, top += band.y.dilation,
               in += band.y.dilation * band.in_row_bytes, weights += band.x.kernel * band.channels) {
    unroll<Rows>([&](int r) REQUANT_LAMBDA {
      Taps::add(band, accs[r], in + r * band.y.stride * band.in_row_bytes, weights,
                Row(job, top + r * band.y.stride, left, bytes));
    });
  }
  const auto store_pixels = [&](int64_t count, int64_t size) REQUANT_LAMBDA {
    unroll<Rows>([&](int r) REQUANT_LAMBDA {
      uint8_t* to = out + 4 * r * band.out_width * band.channels;
      unroll<band_tile>([&](int p) REQUANT_LAMBDA {
        if (p < count) store_up_to(to, clamp_floats(accs[r][p] + bias, job.min, job.max), size);
        to = opaque(to + 4 * band.channels);
      });
    });
  };
  pixels >= band_tile&& bytes >= vector_bytes ? store_pixels(band_tile, vector_bytes)
                                              : store_pixels(pixels, bytes);
}

/// Computes the band's rows from `y` on, as far as they make whole tiles. Returns the first row not computed.
template <class Taps, int Rows>
[[gnu::noinline]] int64_t float_depthwise_rows(const FloatDepthwise& shared_job, int64_t y) {
  const FloatDepthwise job = shared_job;  // a local copy, which the stores cannot alias
  const ImageBand& band = job.band;
  const int64_t pixel_bytes = 4 * band.channels;
  const auto reach = [](const WindowGeometry& axis, int windows) REQUANT_LAMBDA {
    return (windows - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
  };
  for (; y + Rows <= band.out_rows; y += Rows) {
    const int64_t top = band.top + y * band.y.stride;
    const bool has_inner_rows = top >= 0 && top + reach(band.y, Rows) <= job.height;
    for (int64_t x = 0; x < band.out_width; x += band_tile) {
      const int64_t left = job.left + x * band.x.stride;
      const uint8_t* in = band.in + top * band.in_row_bytes + left * pixel_bytes;
      uint8_t* out = band.out + (y * band.out_width + x) * pixel_bytes;
      const int64_t pixels = band.out_width - x;
      const bool is_inner =
          has_inner_rows && left >= 0 && left + reach(band.x, band_tile) <= job.width && pixels >= band_tile;
      int64_t c = 0;
      for (; is_inner && c + lanes <= band.channels; c += lanes)
        float_depthwise_tile<Taps, InnerRow, Rows>(job, top, left, in + 4 * c, job.weights + c, out + 4 * c,
                                                   band_tile, vector_bytes);
      for (; c + lanes <= band.channels; c += lanes)
        float_depthwise_tile<Taps, EdgeRow, Rows>(job, top, left, in + 4 * c, job.weights + c, out + 4 * c,
                                                  pixels, vector_bytes);
      if (c < band.channels)
        float_depthwise_tile<Taps, EdgeRow, Rows>(job, top, left, in + 4 * c, job.weights + c, out + 4 * c,
                                                  pixels, pixel_bytes - 4 * c);
    }
  }
  return y;
}

template <class Taps>
void float_depthwise_band(const FloatDepthwise& job) {
  float_depthwise_rows<Taps, 1>(job, float_depthwise_rows<Taps, 2>(job, 0));
}

}  // namespace

void float_depthwise(const FloatDepthwise& job) {
  if constexpr (unrolls_shapes) {
    const auto has = [&x = job.band.x](int size, int stride) {
      return x.kernel == size && x.stride == stride && x.dilation == 1;
    };
    if (has(3, 1)) return float_depthwise_band<AdjacentTaps<3, 1>>(job);
    if (has(3, 2)) return float_depthwise_band<AdjacentTaps<3, 2>>(job);
    if (has(5, 1)) return float_depthwise_band<AdjacentTaps<5, 1>>(job);
    if (has(5, 2)) return float_depthwise_band<AdjacentTaps<5, 2>>(job);
  }
  float_depthwise_band<AnyTaps>(job);
}

}  // namespace rq::kernels::REQUANT_ISA
