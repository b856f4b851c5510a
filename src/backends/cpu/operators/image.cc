#include "backends/cpu/operators/image.h"

#include <cstring>

#include "ops/nn/conv.h"
#include "ops/nn/gemm.h"

namespace rq::cpu {
namespace {

void fill_elements(uint8_t* to, int64_t bytes, uint32_t fill, int64_t element_bytes) {
  if (bytes == 0) return;
  if (element_bytes == 1) {
    std::memset(to, static_cast<int>(fill), bytes);
  } else {
    std::fill_n(reinterpret_cast<uint32_t*>(to), bytes / 4, fill);
  }
}

}  // namespace

std::optional<WindowedImage> WindowedImage::of(const Type& image, ops::Layout layout,
                                               const ops::Window& window, const Extents& kernel) {
  return kernel.size() > 2 ? std::nullopt : of_planes(image, layout, window, kernel);
}

std::optional<WindowedImage> WindowedImage::of_planes(const Type& image, ops::Layout layout,
                                                      const ops::Window& window, const Extents& kernel) {
  if (layout != ops::Layout::channels_last) return std::nullopt;
  const Extents extents = image.extents();
  const ops::VolumeWindow axes = ops::volume_window(window, extents, layout, kernel);
  WindowedImage result{extents[0], extents.back(), bytes_of(image.dtype), axes[1], axes[2], axes[0]};
  // Kernels hold offsets in 32 bits. A window far larger than its image is also left to the reference kernel.
  const auto extent = [](const ops::WindowAxis& axis) {
    return static_cast<double>(axis.span(axis.output)) +
           kernels::band_tile * static_cast<double>(std::max(axis.stride, axis.dilation));
  };
  const double rows = std::min(extent(result.y), 8 * static_cast<double>(result.y.stride + result.y.reach()));
  const double band = static_cast<double>(result.z.kernel) * rows * extent(result.x) *
                      static_cast<double>(result.pixel_bytes());
  if (band > std::min(0x1p30, 0x1p22 + 64 * static_cast<double>(result.image_bytes()))) return std::nullopt;
  return result;
}

bool WindowedImage::has_padding() const {
  return y.before != 0 || x.before != 0 || y.span(y.output) > y.input || x.span(x.output) > x.input;
}

int64_t WindowedImage::band_rows() const {
  constexpr int64_t cached_bytes = 24 << 10;
  const int64_t overlap = std::max<int64_t>(y.reach() - y.stride, 0);
  const int64_t fitting = (cached_bytes / padded_row_bytes() - overlap) / y.stride;
  // Some kernels take two rows at a time.
  return std::min(y.output, round_up(std::max({fitting, ceil_div(4 * overlap, y.stride), int64_t{1}}), 2));
}

int64_t WindowedImage::band_bytes(int64_t rows) const {
  return y.span(rows) * padded_row_bytes() +
         kernels::band_tile * (x.stride * x.dilation * pixel_bytes() + kernels::widest_vector);
}

void WindowedImage::pad_band(const uint8_t* image, int64_t first, int64_t last, uint32_t fill,
                             uint8_t* band) const {
  const int64_t padded = padded_row_bytes();
  const int64_t left = std::min(x.before * pixel_bytes(), padded);
  const int64_t copied = std::min(row_bytes(), padded - left);
  const int64_t top = y.position(first, 0);
  const int64_t rows = y.span(last - first);
  uint8_t* unfilled = band;
  const int64_t end = image == nullptr ? 0 : std::min(top + rows, y.input);
  // Rows without padding between them are copied together.
  const bool adjoin = left == 0 && padded == row_bytes();
  for (int64_t row = std::max<int64_t>(top, 0); row < end; row = adjoin ? end : row + 1) {
    const int64_t bytes = adjoin ? (end - row) * copied : copied;
    uint8_t* to = band + (row - top) * padded + left;
    fill_elements(unfilled, to - unfilled, fill, element_bytes);
    std::memcpy(to, image + row * row_bytes(), bytes);
    unfilled = to + bytes;
  }
  fill_elements(unfilled, band + rows * padded - unfilled, fill, element_bytes);
}

std::optional<WindowedImage> conv_image(const KernelContext& context) {
  const auto& conv = context.op<ops::Conv>();
  const Extents weights = context.extents(ops::gemm::weights);
  return WindowedImage::of(context.type(0), conv.layout, conv.window, weights.slice(1, weights.size() - 1));
}

OpKernel banded_kernel(std::string_view name, const KernelContext& context, const WindowedImage& image,
                       std::optional<uint32_t> fill, double cycles_per_tap,
                       std::function<void(const KernelCall&, const kernels::ImageBand&)> compute) {
  const auto taps = static_cast<double>(context.result().element_count()) *
                    static_cast<double>(image.y.kernel * image.x.kernel + 6);
  const WorkSplit rows = context.split(image.batch * image.y.output, taps * cycles_per_tap);
  const int64_t band_rows = image.band_rows();
  const int64_t out_pixel_bytes = image.channels * bytes_of(context.result().dtype);
  auto run = [=, compute = std::move(compute)](const KernelCall& call, int64_t begin, int64_t end,
                                               uint8_t* scratch) {
    const auto& [batch, channels, element_bytes, y, x, z] = image;
    const kernels::ImageBand shape{.in_row_bytes = fill ? image.padded_row_bytes() : image.row_bytes(),
                                   .channels = channels,
                                   .y = {y.kernel, y.stride, y.dilation},
                                   .x = {x.kernel, x.stride, x.dilation},
                                   .out_width = x.output};
    for_each_line(begin, end, image.y.output, [&](int64_t item, int64_t first, int64_t last) {
      kernels::ImageBand band = shape;
      const uint8_t* in = call.in() + item * image.image_bytes();
      band.in = fill ? scratch : in;
      for (; first < last; first += band.out_rows) {
        band.out_rows = std::min(band_rows, last - first);
        band.out = call.out() + (item * image.y.output + first) * band.out_width * out_pixel_bytes;
        if (fill) image.pad_band(in, first, first + band.out_rows, *fill, scratch);
        band.top = image.y.position(first, 0);
        compute(call, band);
        const int64_t start = (item * image.y.output + first) * band.out_width * image.channels;
        call.finished(start, start + band.out_rows * band.out_width * image.channels, scratch);
      }
    });
  };
  OpKernel kernel =
      range_kernel(name, rows, std::move(run), fill ? image.band_bytes(band_rows) : 0, /*packed_from=*/1);
  kernel.takes_rider = true;
  kernel.rows = {.axis = image.y};
  if (!image.is_one_image()) kernel.run_range = nullptr;
  return kernel;
}

}  // namespace rq::cpu
