// Convolutions, and fully connected layers, which are convolutions over a line of pixels.
#include "ops/nn/conv.h"

#include "backends/cpu/operators/image.h"
#include "backends/cpu/operators/kernel_table.h"
#include "backends/cpu/operators/packed_gemm.h"
#include "base/limits.h"
#include "ops/composite.h"
#include "ops/fused.h"
#include "ops/nn/matmul.h"

namespace rq::cpu {
namespace {

// Rough cycles for one tap of one output element, used only to decide how to split the work.
constexpr double depthwise_cycles_per_tap = 0.1;
constexpr double float_depthwise_cycles_per_tap = 0.15;

/// Views operand 0 as an image that is one pixel wide, with its last axis as the channels.
WindowedImage rows_as_pixels(const KernelContext& context) {
  const int64_t channels = context.extents(0).back();
  const int64_t count = context.type(0).element_count() / channels;
  return {.channels = channels,
          .element_bytes = bytes_of(context.dtype(0)),
          .y = {.input = count, .output = count}};
}

/// A convolution as a GEMM that reads its windows in place, from the input or from a padded band of rows.
class ConvKernel {
 public:
  static std::optional<OpKernel> make_op_kernel(const GemmLayer& layer, const WindowedImage& image,
                                                int64_t groups = 1,
                                                std::optional<PackedGemm::Dequantization> dequantize = {}) {
    const KernelContext& context = layer.context;
    const bool copies = image.has_padding() || !is_single_position(image.z) || !may_read_in_place(context);
    const int64_t row_bytes = copies ? image.padded_row_bytes() : image.row_bytes();
    const bool rows_are_runs = groups == 1 && image.x.dilation == 1;
    const bool window_is_run = rows_are_runs && image.is_column() && image.y.dilation == 1;
    std::vector<int64_t> starts;
    for (int64_t y = 0; y < (window_is_run ? 1 : image.y.kernel); ++y) {
      for (int64_t x = 0; x < (rows_are_runs ? 1 : image.x.kernel); ++x) {
        starts.push_back(y * image.y.dilation * row_bytes + x * image.x.dilation * image.pixel_bytes());
      }
    }
    const int64_t length = image.y.kernel * image.x.kernel / std::ssize(starts) * image.channels / groups;
    const int64_t plane_bytes = copies ? band_bytes(image) : 0;
    for (size_t i = 0, in_plane = starts.size(); std::cmp_less(i, in_plane * (image.z.kernel - 1)); ++i)
      starts.push_back(starts[i] + plane_bytes);
    std::optional<PackedGemm> gemm = PackedGemm::make(layer, groups, starts, length);
    if (!gemm) return std::nullopt;
    if (dequantize) gemm->set_dequantization(std::move(*dequantize));

    const auto conv =
        std::make_shared<const ConvKernel>(ConvKernel(context, image, std::move(*gemm), copies));
    OpKernel kernel{.name = conv->gemm_.kernel(),
                    .run = [conv](const KernelCall& call) { (*conv)(call); },
                    .scratch_bytes = image.z.kernel * plane_bytes,
                    .shared_bytes = conv->gemm_.shared_bytes(),
                    .packed_from = conv->gemm_.packed_from(),
                    .takes_rider = !conv->work_.by_panels};
    if (kernel.shared_bytes != 0 || !image.is_one_image()) return kernel;
    kernel.rows = {.axis = image.y, .weight_bytes = conv->gemm_.weight_bytes()};
    kernel.run_range = [conv](const KernelCall& call, int64_t first, int64_t last, uint8_t* scratch) {
      const int64_t width = conv->image_.x.output;
      conv->run_part(call, first * width, last * width, 0, conv->gemm_.panel_count(), scratch);
    };
    return kernel;
  }

  void operator()(const KernelCall& call) const {
    gemm_.prepare(call);
    call.parallel_for(work_.split, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      if (work_.by_panels)
        return run_part(call, 0, image_.batch * image_.z.output * image_.output_pixels(), begin, end,
                        scratch);
      run_part(call, begin, end, 0, gemm_.panel_count(), scratch);
    });
  }

 private:
  ConvKernel(const KernelContext& context, const WindowedImage& image, PackedGemm gemm, bool copies)
      : image_(image),
        gemm_(std::move(gemm)),
        work_(gemm_.split(context, image.batch * image.z.output * image.output_pixels())),
        copies_(copies),
        reads_inner_bands_in_place_(image.is_column() && is_single_position(image.z) &&
                                    may_read_in_place(context)),
        fill_(context.type(0).quantization.zero_point()),
        band_pixels_(copies ? band_pixels(image) : image.output_pixels()),
        plane_bytes_(copies ? band_bytes(image) : 0) {}

  /// A band holds whole GEMM tiles, and enough of them to repay reading all the weights once per band.
  static int64_t band_pixels(const WindowedImage& image) {
    const int64_t fewest = image.is_column() ? 384 : 64;
    return round_up(std::max(image.band_rows() * image.x.output, fewest), image.is_column() ? 24 : 8);
  }
  /// Over three axes, the scratch has such a band for each plane of the window.
  static int64_t band_bytes(const WindowedImage& image) {
    const int64_t rows = std::min(image.y.output, ceil_div(band_pixels(image), image.x.output) + 1);
    return round_up(image.band_bytes(rows), Buffer::alignment);
  }

  static bool may_read_in_place(const KernelContext& context) {
    return context.dtype(0) == DType::f32 || context.has_slack(0);
  }

  /// The windows of `count` pixels of plane `z` from `first` on, in the image itself or in a band that this
  /// writes.
  kernels::Rows windows(const uint8_t* in, int64_t z, int64_t first, int64_t count, uint32_t fill,
                        uint8_t* band) const {
    const int64_t width = image_.x.output;
    const int64_t top = first / width;
    const int64_t bottom = ceil_div(first + count, width);
    const int64_t row_bytes = copies_ ? image_.padded_row_bytes() : image_.row_bytes();
    const bool in_place = !copies_ || (reads_inner_bands_in_place_ && !image_.meets_padding(top, bottom));
    for (int64_t tap = 0; !in_place && tap < image_.z.kernel; ++tap) {
      const int64_t plane = image_.z.position(z, tap);
      image_.pad_band(plane >= 0 && plane < image_.z.input ? in + plane * image_.image_bytes() : nullptr, top,
                      bottom, fill, band + tap * plane_bytes_);
    }
    const uint8_t* start = in_place ? in + image_.y.position(top, 0) * row_bytes : band;
    if (width == 1) return kernels::dense_rows(start, count, image_.y.stride * row_bytes);
    return {.first_line = start,
            .start = first % width,
            .count = count,
            .width = width,
            .stride = image_.x.stride * image_.pixel_bytes(),
            .line_stride = image_.y.stride * row_bytes};
  }

  void run_part(const KernelCall& call, int64_t begin, int64_t end, int64_t first_panel, int64_t last_panel,
                uint8_t* scratch) const {
    const std::optional<size_t> dynamic_zero_point = gemm_.dynamic_zero_point();
    const uint32_t fill = dynamic_zero_point ? *call.in(*dynamic_zero_point) : fill_;
    const int64_t band = call.rider != nullptr && !copies_ ? gemm_.rows_for_rider() : band_pixels_;
    for_each_line(begin, end, image_.output_pixels(), [&](int64_t item, int64_t first, int64_t last) {
      const uint8_t* in = call.in() + item / image_.z.output * image_.z.input * image_.image_bytes();
      for (; first < last; first += band) {
        const int64_t count = std::min(band, last - first);
        const int64_t row = item * image_.output_pixels() + first;
        gemm_.run(call, windows(in, item % image_.z.output, first, count, fill, scratch), first_panel,
                  last_panel, call.out() + row * gemm_.out_row_bytes());
        call.finished(row * gemm_.columns(), (row + count) * gemm_.columns(), scratch);
      }
    });
  }

  WindowedImage image_;
  PackedGemm gemm_;
  PackedGemm::Work work_;
  bool copies_;
  bool reads_inner_bands_in_place_;
  uint32_t fill_;
  int64_t band_pixels_;
  int64_t plane_bytes_;
};

/// Chooses how many convolution groups to pack as one. Narrow groups would leave a panel's columns empty, and
/// use only a sliver of each cache line. Joining them adds little work, as all-zero K-groups are dropped.
int64_t groups_to_join(const GemmLayer& layer, int64_t groups) {
  constexpr int64_t wanted_inputs = 64;
  constexpr int64_t most_inputs = 192;
  constexpr int64_t most_weights = 1 << 24;
  const Type& weights = layer.context.type(layer.weights);
  const int64_t inputs = weights.extents().back();
  if (!layer.has_byte_filters()) return 1;
  const int64_t most_bytes = std::min(most_weights, limits::get(Limit::tensor_bytes));
  const int64_t most = std::min({groups, most_inputs / inputs, most_bytes / weights.element_count()});
  int64_t joined = 1;
  for (int64_t count = 2; count <= most && joined * inputs < wanted_inputs; ++count) {
    if (groups % count == 0) joined = count;
  }
  return joined;
}

/// The view of an image that gives the GEMM its longest runs of rows.
WindowedImage for_gemm(const KernelContext& context, WindowedImage image) {
  const auto is_pointwise = [](const ops::WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
  };
  if (is_pointwise(image.z) && image.z.before == 0 && is_pointwise(image.y) && is_pointwise(image.x) &&
      !image.has_padding())
    return rows_as_pixels(context);
  // Stood upright, a single row is cut into bands like any other image, instead of being copied whole.
  if (is_single_position(image.y)) std::swap(image.y, image.x);
  return image;
}

std::optional<OpKernel> conv_kernel(const KernelContext& context, const ops::Conv& conv) {
  const Extents filter = context.extents(ops::gemm::weights);
  const std::optional<WindowedImage> image =
      WindowedImage::of_planes(context.type(0), conv.layout, conv.window, filter.slice(1, filter.size() - 1));
  if (!image) return std::nullopt;
  GemmLayer layer = GemmLayer::of<ops::Conv>(context);
  layer.joined_groups = groups_to_join(layer, conv.groups);
  return ConvKernel::make_op_kernel(layer, for_gemm(context, *image), conv.groups / layer.joined_groups);
}

std::optional<OpKernel> dense_kernel(const KernelContext& context, const ops::MatMul& matmul) {
  if (!matmul.transposed_b || context.extents(ops::gemm::weights).size() != 2) return std::nullopt;
  // Two activations have a kernel of their own, which takes no bias.
  if (!context.is_constant(ops::gemm::weights) && !context.has(ops::gemm::bias)) return std::nullopt;
  return ConvKernel::make_op_kernel(GemmLayer::of<ops::MatMul>(context), rows_as_pixels(context));
}

std::optional<OpKernel> dynamic_matmul_kernel(const KernelContext& context) {
  using enum ops::DynamicMatMul::Operand;
  if (!context.has(a_zero_point) || context.type(a_scale).element_count() != 1) return std::nullopt;
  const GemmLayer layer{.context = context,
                        .weights = b,
                        .bias = SIZE_MAX,
                        .x_zero_point = a_zero_point,
                        .weights_zero_point = b_zero_point,
                        .channels_last = true};
  return ConvKernel::make_op_kernel(layer, rows_as_pixels(context), 1,
                                    {{.scalar_operand = a_scale,
                                      .scales = context.floats(b_scale, layer.channels(), 1),
                                      .biases = context.floats(bias, layer.channels(), -0.0F)}});
}

std::optional<OpKernel> dynamic_conv_kernel(const KernelContext& context, const ops::DynamicConv& conv) {
  using enum ops::DynamicConv::Operand;
  const Extents filter = context.extents(weights);
  const std::optional<WindowedImage> image = WindowedImage::of(
      context.type(x), ops::Layout::channels_last, conv.window, filter.slice(1, filter.size() - 1));
  if (!image) return std::nullopt;
  const GemmLayer layer{.context = context,
                        .weights = weights,
                        .bias = SIZE_MAX,
                        .x_zero_point = x_zero_point,
                        .weights_zero_point = weights_zero_point};
  return ConvKernel::make_op_kernel(
      layer, for_gemm(context, *image), 1,
      {{.scalar_operand = scale,
        .scales = std::vector(layer.channels(), 1.0F),
        .biases = context.floats(bias, layer.channels(), -0.0F),
        .addend_operand = context.has(integer_bias) ? std::optional<size_t>(integer_bias) : std::nullopt}});
}

OpKernel float_depthwise_kernel(const GemmLayer& layer, const WindowedImage& image) {
  const FloatFilters filters = FloatFilters::for_depthwise(layer);
  OpKernel kernel = banded_kernel(
      "float depthwise", layer.context, image, /*fill=*/std::nullopt, float_depthwise_cycles_per_tap,
      [kernels = &layer.context.kernels(), filters, image, clamp = layer.clamp](
          const KernelCall& call, const kernels::ImageBand& band) {
        kernels->float_depthwise({band, -image.x.before, image.y.input, image.x.input, filters.panels(call),
                                  static_cast<float>(clamp.min), static_cast<float>(clamp.max)});
      });
  kernel.run = [filters, bands = std::move(kernel.run)](const KernelCall& call) {
    filters.prepare(call);
    bands(call);
  };
  kernel.shared_bytes = filters.shared_bytes();
  if (kernel.shared_bytes != 0) kernel.run_range = nullptr;
  kernel.packed_from = filters.packed_from();
  return kernel;
}

std::optional<OpKernel> depthwise_kernel(const KernelContext& context, const ops::Conv& conv) {
  std::optional<WindowedImage> image = conv_image(context);
  if (!image || conv.groups == 1 || conv.groups != image->channels ||
      context.result().extents().back() != conv.groups)
    return std::nullopt;
  // A tile is four pixels wide, so a column is laid down as a row, unless it is too long to be one band.
  constexpr int64_t longest_row = 256 << 10;
  if (image->is_column() && image->y.span(image->y.output) * image->pixel_bytes() <= longest_row &&
      image->y.stride * image->y.dilation <= kernels::band_tile)
    std::swap(image->y, image->x);
  const kernels::Kernels* kernels = &context.kernels();
  const GemmLayer layer = GemmLayer::of<ops::Conv>(context);
  if (context.dtype(0) == DType::f32) return float_depthwise_kernel(layer, *image);
  if (!layer.has_byte_filters() || context.has(ops::gemm::x_zero_point)) return std::nullopt;
  const auto height = static_cast<int>(image->y.kernel);
  const auto width = static_cast<int>(image->x.kernel);
  const bool windows_adjoin = image->x.stride == 1 && image->x.dilation == 1;
  const int64_t joined = windows_adjoin ? std::max<int64_t>(2 * kernels->lanes / image->channels, 1) : 1;
  std::shared_ptr<const DepthwiseFilters> filters = pack_depthwise_filters(
      layer, height, width, joined,
      kernels->stacks_rows && kernels::can_stack(height, width, joined * image->x.stride));
  if (!filters) return std::nullopt;

  std::vector<int32_t> offsets;
  for (int i = 0; i < kernels::pair_count(height, width); ++i) {
    const auto [first, second] = kernels::tap_pair(height, width, i);
    for (const kernels::Tap tap : {first, second}) {
      offsets.push_back(static_cast<int32_t>(tap.y * image->y.dilation * image->padded_row_bytes() +
                                             tap.x * image->x.dilation * image->channels));
    }
  }
  return banded_kernel("depthwise", context, *image, context.type(0).quantization.zero_point(),
                       depthwise_cycles_per_tap,
                       [kernels, joined, filters = std::move(filters), offsets = std::move(offsets)](
                           const KernelCall&, const kernels::ImageBand& band) {
                         kernels->depthwise({.band = band,
                                             .joined = joined,
                                             .weights = filters->weights.as<uint8_t>(),
                                             .stacked = filters->stacked,
                                             .offsets = offsets.data(),
                                             .epilogue = filters->epilogue.view()});
                       });
}

}  // namespace

void register_conv(KernelTable& table) {
  table.add(depthwise_kernel, Priority::special);
  table.add(conv_kernel);
  table.add(dynamic_conv_kernel);
  table.add(dense_kernel, Priority::special);
  table.add<ops::DynamicMatMul>(dynamic_matmul_kernel);
}

}  // namespace rq::cpu
