// Convolutions, and fully connected layers, which are convolutions over a line of pixels.
#include "ops/nn/conv.h"

#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/product.h"
#include "backends/cpu/steps/steps.h"
#include "ops/nn/matmul.h"
#include "ops/nn/products.h"

namespace rq::cpu {
namespace {

std::optional<WindowedImage> conv_image(const Site& site) {
  const auto& conv = site.op<ops::Conv>();
  const Extents weights = site.extents(ops::products::weights);
  return WindowedImage::of(site.type(0), conv.layout, conv.window, weights.slice(1, weights.size() - 1));
}

/// `count` pixels that need no window, as an image whose rows are a comfortable size to copy.
WindowedImage line_of_pixels(int64_t count, int64_t channels, Element element) {
  return {.channels = channels, .element_bytes = bytes_of(element), .y = {.input = count, .output = count}};
}

/// The kernel reads its windows where they lie: in the input itself, or in a padded copy of some of its rows.
class WindowProduct {
 public:
  static std::optional<Step> step(const Site& site, const WindowedImage& image, int64_t groups,
                                  const ops::Rescale& rescale, const ops::Clamp& clamp) {
    const bool is_float = image.element_bytes != 1;
    const bool copies = image.has_padding() || !(is_float || site.has_slack(0));
    const int64_t row_bytes = copies ? image.padded_row_bytes() : image.row_bytes();
    const bool rows_are_runs = groups == 1 && image.x.dilation == 1;
    std::vector<int64_t> starts;
    for (int64_t y = 0; y < image.y.kernel; ++y) {
      for (int64_t x = 0; x < (rows_are_runs ? 1 : image.x.kernel); ++x) {
        starts.push_back(y * image.y.dilation * row_bytes + x * image.x.dilation * image.pixel_bytes());
      }
    }
    const int64_t length = rows_are_runs ? image.x.kernel * image.channels : image.channels / groups;
    std::optional<Product> product = Product::make(site, groups, starts, length, rescale, clamp);
    if (!product) return std::nullopt;

    const WindowProduct run(site, image, std::move(*product), copies);
    return Step{.kernel = run.product_.kernel(),
                .run = run,
                .scratch_bytes = copies ? image.band_bytes(std::min(
                                              image.y.output, ceil_div(run.band_pixels_, image.x.output) + 1))
                                        : 0,
                .shared_bytes = run.product_.shared_bytes(),
                .packed_from = site.has(ops::products::x_zero_point) ? SIZE_MAX : 1};
  }

  void operator()(const StepCall& call) const {
    product_.prepare(call);
    call.divide(work_.division, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      if (work_.by_panels)
        return run_part(call, 0, image_.batch * image_.output_pixels(), begin, end, scratch);
      run_part(call, begin, end, 0, product_.panel_count(), scratch);
    });
  }

 private:
  WindowProduct(const Site& site, const WindowedImage& image, Product product, bool copies)
      : image_(image),
        product_(std::move(product)),
        work_(product_.divide(site, image.batch * image.output_pixels())),
        copies_(copies),
        fill_(site.type(0).quantization.zero_point()) {
    // A band has whole tiles, and enough of them to repay streaming the weights past it.
    constexpr int64_t fewest = 64;
    band_pixels_ =
        copies ? round_up(std::max(image.band_rows() * image.x.output, fewest), 8) : image.output_pixels();
  }

  void run_part(const StepCall& call, int64_t begin, int64_t end, int64_t first_panel, int64_t last_panel,
                uint8_t* scratch) const {
    const int64_t width = image_.x.output;
    const int64_t row_bytes = copies_ ? image_.padded_row_bytes() : image_.row_bytes();
    const bool late_zero_point = product_.shared_bytes() != 0;
    const uint32_t fill = late_zero_point ? *call.in(ops::products::x_zero_point) : fill_;
    for_each_line(begin, end, image_.output_pixels(), [&](int64_t item, int64_t first, int64_t last) {
      const uint8_t* in = call.in() + item * image_.image_bytes();
      for (; first < last; first += band_pixels_) {
        const int64_t count = std::min(band_pixels_, last - first);
        const int64_t row = first / width;
        kernels::Rows rows{scratch,
                           first % width,
                           count,
                           width,
                           image_.x.stride * image_.pixel_bytes(),
                           image_.y.stride * row_bytes};
        if (copies_) {
          image_.pad_band(in, row, ceil_div(first + count, width), fill, scratch);
        } else {
          rows.first_line = in + row * rows.line_step;
        }
        product_.run(call, rows, first_panel, last_panel,
                     call.out() + (item * image_.output_pixels() + first) * product_.out_row_bytes());
      }
    });
  }

  WindowedImage image_;
  Product product_;
  Product::Work work_;
  bool copies_;
  uint32_t fill_;
  int64_t band_pixels_;
};

}  // namespace

std::optional<Step> conv_step(const Site& site) {
  const auto& conv = site.op<ops::Conv>();
  std::optional<WindowedImage> image = conv_image(site);
  if (!image) return std::nullopt;
  const auto is_pointwise = [](const ops::WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
  };
  if (is_pointwise(image->y) && is_pointwise(image->x) && !image->has_padding()) {
    image = line_of_pixels(image->batch * image->output_pixels(), image->channels, site.element(0));
  }
  return WindowProduct::step(site, *image, conv.groups, conv.rescale, conv.clamp);
}

std::optional<Step> dense_step(const Site& site) {
  const auto& matmul = site.op<ops::MatMul>();
  if (!matmul.transposed_b || site.extents(ops::products::weights).size() != 2) return std::nullopt;
  const int64_t depth = site.extents(0).back();
  return WindowProduct::step(site,
                             line_of_pixels(site.type(0).element_count() / depth, depth, site.element(0)), 1,
                             matmul.rescale, matmul.clamp);
}

std::optional<Step> depthwise_step(const Site& site) {
  const auto& conv = site.op<ops::Conv>();
  const std::optional<WindowedImage> image = conv_image(site);
  if (!image || conv.groups == 1 || conv.groups != image->channels ||
      site.result().extents().back() != conv.groups)
    return std::nullopt;
  const kernels::Kernels* kernels = &site.kernels();
  if (has_float_filters(site)) {
    return banded_step("float depthwise", site, *image, 0, 0.15,
                       [kernels, weights = pack_float_depthwise_filters(site),
                        clamp = conv.clamp](const kernels::Band& band) {
                         kernels->float_depthwise({band, weights->as<float>(), static_cast<float>(clamp.min),
                                                   static_cast<float>(clamp.max)});
                       });
  }
  if (!has_byte_filters(site, conv.clamp) || site.has(ops::products::x_zero_point)) return std::nullopt;
  const auto height = static_cast<int>(image->y.kernel);
  const auto width = static_cast<int>(image->x.kernel);
  std::shared_ptr<const DepthwiseFilters> filters =
      pack_depthwise_filters(site, height, width, conv.rescale, conv.clamp);
  if (!filters) return std::nullopt;

  std::vector<int32_t> offsets;
  for (int i = 0; i < kernels::pair_count(height, width); ++i) {
    const auto [first, second] = kernels::tap_pair(height, width, i);
    for (const kernels::Tap tap : {first, second}) {
      offsets.push_back(static_cast<int32_t>(tap.y * image->y.dilation * image->padded_row_bytes() +
                                             tap.x * image->x.dilation * image->channels));
    }
  }
  return banded_step(
      "depthwise", site, *image, site.type(0).quantization.zero_point(), 0.07,
      [kernels, filters = std::move(filters), offsets = std::move(offsets)](const kernels::Band& band) {
        kernels->depthwise({band, filters->weights.as<int16_t>(), offsets.data(), filters->stage.stage()});
      });
}

}  // namespace rq::cpu
