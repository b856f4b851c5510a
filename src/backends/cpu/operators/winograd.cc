// Dense 3x3 convolutions by Winograd's method, which kernels/winograd.h explains.
#include "backends/cpu/operators/image.h"
#include "backends/cpu/operators/kernel_table.h"
#include "backends/cpu/packing/filters.h"
#include "ops/nn/conv.h"

namespace rq::cpu {
namespace {

/// Processes the tiles in blocks. All inputs of a block are transformed first, and are then multiplied and
/// transformed back a few output channels at a time.
class WinogradConv {
 public:
  WinogradConv(const KernelContext& context, const WindowedImage& image, int tile,
               std::shared_ptr<const WinogradFilters> filters)
      : kernels_(&context.kernels()),
        filters_(std::move(filters)),
        tile_(tile),
        positions_(kernels::winograd_positions(tile)),
        image_(image),
        height_(image.y.output),
        width_(image.x.output),
        columns_(context.result().extents().back()),
        result_bytes_(bytes_of(context.result().dtype)),
        block_columns_(winograd_block_columns(*kernels_, columns_)),
        fill_(context.type(0).quantization.zero_point()),
        depth_(round_up(image.channels, 2 * int64_t{kernels_->lanes})) {
    image_.y.output = round_up(height_, tile);
    image_.x.output = round_up(width_, tile);
    // Weights that do not fit in L2 must serve more tiles each time they are read. With a dot product, a call
    // needs more tiles to repay its overhead, but stalls sooner if the transformed inputs leave the cache.
    const bool weights_miss = filters_->weights.size() > (256 << 10);
    block_tiles_ = kernels_->has_dot_product ? (weights_miss ? 24 : 32) : (weights_miss ? 56 : 16);
    tiles_ = context.split(image.batch * tiles_each(),
                           static_cast<double>(context.result().element_count() * depth_) / 6, 8);
  }

  WorkSplit split() const { return tiles_; }
  int64_t scratch_bytes() const {
    return inputs_bytes() + products_bytes() +
           image_.band_bytes(tile_ * (ceil_div(block_tiles_, tiles_across()) + 1));
  }

  void operator()(const KernelCall& call, int64_t begin, int64_t end, uint8_t* scratch) const {
    for_each_line(begin, end, tiles_each(), [&](int64_t item, int64_t first, int64_t last) {
      for (; first < last; first += block_tiles_) {
        const int64_t stop = std::min(last, first + block_tiles_);
        run_block(call.in() + item * image_.image_bytes(), first, stop,
                  call.out() + item * height_ * width_ * columns_ * result_bytes_, scratch);
        if (call.rider != nullptr) report_block(call, item, first, stop, scratch);
      }
    });
  }

 private:
  int64_t tiles_across() const { return image_.x.output / tile_; }
  int64_t tiles_each() const { return tiles_across() * (image_.y.output / tile_); }
  /// Positions are an odd number of cache lines apart, so that those of a tile fall in different cache sets.
  int64_t input_stride() const { return round_up(block_tiles_ * depth_, 64) + 32; }
  int64_t product_stride() const { return round_up(block_tiles_ * block_columns_, 32) + 16; }
  int64_t inputs_bytes() const { return 2 * input_stride() * positions_; }
  int64_t products_bytes() const { return 4 * product_stride() * positions_; }

  void run_block(const uint8_t* in, int64_t first, int64_t last, uint8_t* out, uint8_t* scratch) const {
    auto* inputs = reinterpret_cast<int16_t*>(scratch);
    auto* products = reinterpret_cast<int32_t*>(scratch + inputs_bytes());
    uint8_t* band = scratch + inputs_bytes() + products_bytes();
    const int64_t across = tiles_across();
    const int64_t top = first / across;
    const int64_t row_bytes = image_.padded_row_bytes();
    image_.pad_band(in, tile_ * top, tile_ * ceil_div(last, across), fill_, band);
    for_each_line(first, last, across, [&](int64_t y, int64_t begin, int64_t end) {
      kernels_->winograd_input({tile_, band + tile_ * ((y - top) * row_bytes + begin * image_.channels),
                                row_bytes, image_.channels, end - begin,
                                inputs + (y * across + begin - first) * depth_, input_stride(), depth_});
    });
    const int64_t stride = block_columns_;
    for (int64_t column = 0; column < columns_; column += stride) {
      const int64_t count = std::min(stride, columns_ - column);
      multiply(inputs, last - first, column, count, products);
      for_each_line(first, last, across, [&](int64_t y, int64_t begin, int64_t end) {
        kernels_->winograd_output({tile_, products + (y * across + begin - first) * stride, product_stride(),
                                   stride, count, filters_->epilogue.view(column),
                                   out + (tile_ * (y * width_ + begin) * columns_ + column) * result_bytes_,
                                   std::min<int64_t>(tile_, height_ - tile_ * y),
                                   std::min(tile_ * end, width_) - tile_ * begin,
                                   width_ * columns_ * result_bytes_, columns_ * result_bytes_});
      });
    }
  }

  /// A whole line of tiles is one run of the result, and a part of one is a run in each of its rows.
  void report_block(const KernelCall& call, int64_t item, int64_t first, int64_t last,
                    uint8_t* scratch) const {
    for_each_line(first, last, tiles_across(), [&](int64_t line, int64_t begin, int64_t end) {
      const int64_t top = item * height_ + tile_ * line;
      const int64_t rows = std::min<int64_t>(tile_, height_ - tile_ * line);
      const int64_t together = end - begin == tiles_across() ? rows : 1;
      for (int64_t y = top; y < top + rows; y += together) {
        call.finished((y * width_ + tile_ * begin) * columns_,
                      ((y + together - 1) * width_ + std::min(tile_ * end, width_)) * columns_, scratch);
      }
    });
  }

  void multiply(const int16_t* inputs, int64_t tiles, int64_t column, int64_t count,
                int32_t* products) const {
    static constexpr int32_t no_biases[64] = {};
    const int64_t k_groups = ceil_div(image_.channels, 2);
    kernels::Int16Gemm job{kernels::dense_rows(inputs, tiles, 2 * depth_),
                           k_groups,
                           filters_->weights.as<int16_t>() + 2 * k_groups * positions_ * column,
                           round_up(count, kernels_->lanes),
                           {kernels::EpilogueKind::accumulators, no_biases},
                           reinterpret_cast<uint8_t*>(products),
                           4 * block_columns_};
    const int64_t in_stride = 2 * input_stride();
    const int64_t out_stride = 4 * product_stride();
    for (int64_t position = 0; position < positions_; ++position) {
      kernels_->int16_gemm(job);
      job.rows.first_line += in_stride;
      job.weights += 2 * k_groups * block_columns_;
      job.out += out_stride;
    }
  }

  const kernels::Kernels* kernels_;
  std::shared_ptr<const WinogradFilters> filters_;
  int tile_;
  int64_t positions_;
  WindowedImage image_;  ///< Its output size is rounded up to whole tiles.
  int64_t height_;
  int64_t width_;
  int64_t columns_;
  int64_t result_bytes_;
  int64_t block_columns_;
  uint32_t fill_;
  int64_t depth_;
  int64_t block_tiles_;
  WorkSplit tiles_;
};

/// Whether Winograd is faster than the GEMM. The transforms cost about as much as 16 input channels of the
/// GEMM, or 32 with a dot product. The weights also grow 3.6 or 8 times, which takes enough tiles to repay.
bool repays(const WindowedImage& image, int64_t columns, int tile, int64_t int16_cost) {
  const int64_t tiles = (image.y.output / tile) * (image.x.output / tile);
  if (tile == 2)
    return image.channels >= 24 && columns >= 16 && tiles >= std::max<int64_t>(16, image.channels / 8);
  return image.channels >= 16 * int16_cost && columns >= 8 + 8 * int16_cost &&
         tiles >= std::max<int64_t>(16, image.channels / 4);
}

std::optional<OpKernel> winograd_kernel(const KernelContext& context) {
  const std::optional<WindowedImage> image = conv_image(context);
  const GemmLayer layer = GemmLayer::of<ops::Conv>(context);
  const auto is_plain = [](const ops::WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (!image || !is_plain(image->y) || !is_plain(image->x) || context.op<ops::Conv>().groups != 1 ||
      !layer.has_byte_filters() || context.has(layer.x_zero_point)) {
    return std::nullopt;
  }
  const int int16_cost = context.kernels().int16_cost;
  for (const int tile : {4, 2}) {
    if (!kernels::has_winograd(tile, int16_cost) || !repays(*image, layer.channels(), tile, int16_cost))
      continue;
    if (std::shared_ptr<const WinogradFilters> filters = pack_winograd_filters(layer, tile)) {
      const WinogradConv run(context, *image, tile, std::move(filters));
      OpKernel kernel = parallel_kernel("winograd", run.split(), run, run.scratch_bytes(), /*packed_from=*/1);
      kernel.takes_rider = true;
      return kernel;
    }
  }
  return std::nullopt;
}

}  // namespace

void register_winograd(KernelTable& table) { table.add<ops::Conv>(winograd_kernel, Priority::special); }

}  // namespace rq::cpu
