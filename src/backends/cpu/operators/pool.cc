#include "ops/nn/pool.h"

#include <bit>

#include "backends/cpu/operators/folds.h"
#include "backends/cpu/operators/image.h"
#include "backends/cpu/operators/kernel_table.h"

namespace rq::cpu {
namespace {

/// Calls `fold(cells, divisor, scratch, out)` for each run of windows, with the cells that lie inside the
/// image.
template <class Fold>
OpKernel window_kernel(std::string_view name, const KernelContext& context, const WindowedImage& image,
                       bool counts_padding, Fold fold) {
  const double taps = static_cast<double>(image.y.kernel) * static_cast<double>(image.x.kernel);
  const WorkSplit pixels =
      context.split(image.batch * image.output_pixels(),
                    static_cast<double>(context.result().element_count()) * (2 + taps / 8));
  const int64_t longest_run = std::max<int64_t>(most_at_once / image.channels, 1);
  // The windows from here on reach past the right edge.
  const int64_t room = image.x.before + image.x.input - image.x.reach();
  const int64_t inside_end = room < 0 ? 0 : room / image.x.stride + 1;
  auto run = [=, out_bytes = image.channels * bytes_of(context.result().dtype)](
                 const KernelCall& call, int64_t begin, int64_t end, uint8_t* scratch) {
    const auto padded_count = [](const ops::WindowAxis& axis, int64_t o) {
      return axis.taps_between(o, -axis.before, axis.input + axis.after).count();
    };
    for_each_line(begin, end, image.x.output, [&](int64_t line, int64_t first, int64_t last) {
      const int64_t y = line % image.y.output;
      const ops::WindowAxis::Taps rows = image.y.taps_inside(y);
      for (int64_t x = first, windows = 1; x < last; x += windows) {
        const ops::WindowAxis::Taps columns = image.x.taps_inside(x);
        windows = columns.count() == image.x.kernel ? std::min({last - x, inside_end - x, longest_run}) : 1;
        const int64_t count = rows.count() * columns.count();
        const int64_t start = count == 0 ? 0
                                         : image.y.position(y, rows.first) * image.row_bytes() +
                                               image.x.position(x, columns.first) * image.pixel_bytes();
        const kernels::Cells cells{call.in() + line / image.y.output * image.image_bytes() + start,
                                   rows.count(),
                                   image.y.dilation * image.x.input * image.channels,
                                   columns.count(),
                                   image.x.dilation * image.channels,
                                   image.channels,
                                   windows,
                                   count == 0 ? 0 : image.x.stride * image.channels};
        const int64_t divisor = counts_padding ? padded_count(image.y, y) * padded_count(image.x, x) : count;
        fold(cells, std::max<int64_t>(divisor, 1), scratch,
             call.out() + (line * image.x.output + x) * out_bytes);
      }
    });
  };
  return parallel_kernel(name, pixels, std::move(run),
                         SumFinisher::scratch_bytes(longest_run * image.channels));
}

std::optional<OpKernel> max_pool_kernel(const KernelContext& context, const ops::MaxPool& pool) {
  const std::optional<WindowedImage> image =
      WindowedImage::of(context.type(0), pool.layout, pool.window, pool.kernel);
  if (!image) return std::nullopt;
  const kernels::Kernels* kernels = &context.kernels();
  if (context.dtype(0) == DType::f32 && pool.clamp.is_open()) {
    return banded_kernel(
        "float max pool", context, *image, std::bit_cast<uint32_t>(-std::numeric_limits<float>::infinity()),
        0.1, [kernels](const KernelCall&, const kernels::ImageBand& band) { kernels->float_max_pool(band); });
  }
  if (context.dtype(0) == DType::u8) {
    return banded_kernel(
        "max pool", context, *image, 0, 0.03,
        [kernels, range = byte_range(context.result(), pool.clamp)](
            const KernelCall&, const kernels::ImageBand& band) { kernels->max_pool(band, range); });
  }
  const std::optional<kernels::IntegerExtreme> largest = integer_extreme(context.dtype(0), false, pool.clamp);
  if (!largest) return std::nullopt;
  return window_kernel(
      "wide max pool", context, *image, false,
      [kernels, extreme = *largest](const kernels::Cells& cells, int64_t, uint8_t*, uint8_t* out) {
        kernels->integer_extremes(cells, extreme, out);
      });
}

std::optional<OpKernel> average_pool_kernel(const KernelContext& context, const ops::AveragePool& pool) {
  const std::optional<WindowedImage> image =
      WindowedImage::of(context.type(0), pool.layout, pool.window, pool.kernel);
  if (!image) return std::nullopt;
  if (context.dtype(0) == DType::f32 && pool.clamp.is_open()) {
    return window_kernel(
        "float average pool", context, *image, pool.counts_padding,
        [kernels = &context.kernels()](const kernels::Cells& cells, int64_t divisor, uint8_t*, uint8_t* out) {
          kernels->float_means(cells, static_cast<float>(divisor), reinterpret_cast<float*>(out));
        });
  }
  if (!SumFinisher::takes(context, pool.kernel.product())) return std::nullopt;
  return window_kernel("average pool", context, *image, pool.counts_padding,
                       SumFinisher(context, pool.rescale, pool.clamp, pool.origin));
}

}  // namespace

void register_pool(KernelTable& table) {
  table.add(max_pool_kernel);
  table.add(average_pool_kernel);
}

}  // namespace rq::cpu
