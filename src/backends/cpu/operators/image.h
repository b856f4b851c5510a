// A channels-last image under a sliding window, and copies of its rows with the padding in place.
#pragma once

#include <optional>

#include "backends/cpu/kernel_context.h"
#include "ops/nn/window.h"

namespace rq::cpu {

/// One position, a kernel of 1 and no padding before it. An axis that the image lacks is such an axis.
inline bool is_single_position(const ops::WindowAxis& axis) {
  return axis.input == 1 && axis.output == 1 && axis.kernel == 1 && axis.before == 0;
}

struct WindowedImage {
  /// Empty unless the image is channels-last with one or two spatial axes, and its padded rows are not huge.
  static std::optional<WindowedImage> of(const Type& image, ops::Layout layout, const ops::Window& window,
                                         const Extents& kernel);
  /// The same for up to three axes.
  static std::optional<WindowedImage> of_planes(const Type& image, ops::Layout layout,
                                                const ops::Window& window, const Extents& kernel);

  int64_t batch = 1;
  int64_t channels = 1;
  int64_t element_bytes = 1;
  ops::WindowAxis y{};
  ops::WindowAxis x{};
  /// Over three axes, the rest of this struct describes one plane.
  ops::WindowAxis z{};

  int64_t pixel_bytes() const { return channels * element_bytes; }
  int64_t row_bytes() const { return x.input * pixel_bytes(); }
  int64_t image_bytes() const { return y.input * row_bytes(); }
  int64_t output_pixels() const { return y.output * x.output; }
  bool has_padding() const;
  /// Whether the windows of output rows [first, last) reach above or below the image.
  bool meets_padding(int64_t first, int64_t last) const {
    return y.position(first, 0) < 0 || y.position(last - 1, y.kernel - 1) >= y.input;
  }
  bool is_one_image() const { return batch == 1 && is_single_position(z); }
  bool is_column() const { return is_single_position(x); }

  int64_t padded_row_bytes() const { return x.span(x.output) * pixel_bytes(); }
  /// How many output rows to take at a time, so that their input stays in cache but is seldom copied twice.
  int64_t band_rows() const;
  /// The scratch size for the input of `rows` output rows, including what a kernel may read past its end.
  int64_t band_bytes(int64_t rows) const;
  /// Copies the input of output rows [first, last) of one image. `fill` is the padding's bit pattern, and a
  /// null image is all padding.
  void pad_band(const uint8_t* image, int64_t first, int64_t last, uint32_t fill, uint8_t* band) const;
};

/// The input of a `Conv`.
std::optional<WindowedImage> conv_image(const KernelContext& context);

/// Calls `compute` to produce each band of output rows. The band reads a copy that is padded with `fill`,
/// or without one the image itself.
OpKernel banded_kernel(std::string_view name, const KernelContext& context, const WindowedImage& image,
                       std::optional<uint32_t> fill, double cycles_per_tap,
                       std::function<void(const KernelCall&, const kernels::ImageBand&)> compute);

}  // namespace rq::cpu
