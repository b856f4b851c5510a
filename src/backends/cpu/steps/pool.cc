// Pools, and the reductions that are pools over a whole axis.
#include "ops/nn/pool.h"

#include <bit>
#include <cstring>

#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/steps.h"
#include "numerics/rounding.h"
#include "ops/math/reduce.h"

namespace rq::cpu {
namespace {

/// Sums of more bytes than this could leave 32 bits.
constexpr int64_t most_summed = INT32_MAX / 255;

/// Turns sums of stored bytes into the results of a mean or a sum.
struct SumFinisher {
  SumFinisher(const Site& site, ops::Rescale how, const ops::Clamp& clamp, int32_t tie_origin)
      : kernels(&site.kernels()),
        rescale(std::move(how)),
        range(byte_range(site.result(), clamp)),
        zero_point(site.type(0).quantization.zero_point()),
        origin(tie_origin) {}

  /// The sums are of `cells` bytes each.
  void operator()(const int32_t* sums, int64_t cells, int64_t divisor, uint8_t* out, int64_t count) const {
    const auto offset = static_cast<int32_t>(-cells * zero_point);
    if (rescale && rescale.rounding == Rounding::float32 &&
        std::abs(rescale.at(0).value()) * static_cast<double>(cells) <
            0x1p21 * static_cast<double>(divisor)) {
      return kernels->finish_means(sums, offset, static_cast<float>(rescale.at(0).value()),
                                   static_cast<float>(divisor), range, out, count);
    }
    for (int64_t i = 0; i < count; ++i) {
      const int64_t sum = int64_t{sums[i]} + offset;
      const int64_t result =
          rescale ? range.zero_point + rescale_mean(sum, divisor, rescale.at(0), rescale.rounding)
                  : origin + divide_ties_away(sum + divisor * (zero_point - origin), divisor);
      out[i] = static_cast<uint8_t>(IntegerRange{range.min, range.max}.clamp(result));
    }
  }

  const kernels::Kernels* kernels;
  ops::Rescale rescale;
  kernels::ByteRange range;
  int64_t zero_point;
  int64_t origin;
};

}  // namespace

std::optional<Step> max_pool_step(const Site& site) {
  const auto& pool = site.op<ops::MaxPool>();
  const std::optional<WindowedImage> image =
      WindowedImage::of(site.type(0), pool.layout, pool.window, pool.kernel);
  if (!image) return std::nullopt;
  const kernels::Kernels* kernels = &site.kernels();
  if (site.element(0) == Element::f32 && pool.clamp.is_open()) {
    return banded_step("float max pool", site, *image,
                       std::bit_cast<uint32_t>(-std::numeric_limits<float>::infinity()), 0.1,
                       kernels->float_max_pool);
  }
  if (site.element(0) != Element::u8) return std::nullopt;
  return banded_step("max pool", site, *image, 0, 0.03,
                     [kernels, range = byte_range(site.result(), pool.clamp)](const kernels::Band& band) {
                       kernels->max_pool(band, range);
                     });
}

std::optional<Step> average_pool_step(const Site& site) {
  const auto& pool = site.op<ops::AveragePool>();
  const std::optional<WindowedImage> found =
      WindowedImage::of(site.type(0), pool.layout, pool.window, pool.kernel);
  if (!found || !site.maps(Element::u8, Element::u8) || pool.kernel.product() > most_summed)
    return std::nullopt;
  const Division pixels = site.divide(found->batch * found->output_pixels(),
                                      static_cast<double>(site.result().element_count()) *
                                          (2 + static_cast<double>(pool.kernel.product()) / 8));
  auto run = [image = *found, pixels, counts_padding = pool.counts_padding,
              finish = SumFinisher(site, pool.rescale, pool.clamp, pool.origin)](const StepCall& call) {
    const auto padded_count = [](const ops::WindowAxis& axis, int64_t o) {
      return axis.taps_between(o, -axis.before, axis.input + axis.after).count();
    };
    call.divide(pixels, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      auto* sums = reinterpret_cast<int32_t*>(scratch);
      for_each_line(begin, end, image.x.output, [&](int64_t line, int64_t first, int64_t last) {
        const int64_t y = line % image.y.output;
        const ops::WindowAxis::Taps rows = image.y.taps_inside(y);
        for (int64_t x = first; x < last; ++x) {
          const ops::WindowAxis::Taps columns = image.x.taps_inside(x);
          const int64_t cells = rows.count() * columns.count();
          const int64_t start = cells == 0 ? 0
                                           : image.y.position(y, rows.first) * image.row_bytes() +
                                                 image.x.position(x, columns.first) * image.channels;
          finish.kernels->sum_pixels(call.in() + line / image.y.output * image.image_bytes() + start,
                                     rows.count(), image.y.dilation * image.row_bytes(), columns.count(),
                                     image.x.dilation * image.channels, image.channels, sums);
          const int64_t divisor =
              counts_padding ? padded_count(image.y, y) * padded_count(image.x, x) : cells;
          finish(sums, cells, std::max<int64_t>(divisor, 1),
                 call.out() + (line * image.x.output + x) * image.channels, image.channels);
        }
      });
    });
  };
  return Step{.kernel = "average pool", .run = std::move(run), .scratch_bytes = 4 * found->channels};
}

std::optional<ops::AxisSplit> reduced_axes(const Site& site) {
  const Extents extents = site.extents(0);
  const Axes axes = site.op<ops::Reduce>().axes_for(extents.size());
  if (axes.empty() || axes.back() - axes[0] + 1 != axes.size()) return std::nullopt;
  return ops::AxisSplit(extents, static_cast<int>(axes[0]), static_cast<int>(axes.back()) + 1);
}

std::optional<Step> byte_sum_step(const Site& site) {
  const auto& reduce = site.op<ops::Reduce>();
  const std::optional<ops::AxisSplit> split = reduced_axes(site);
  if (!reduce.rescale || !site.maps(Element::u8, Element::u8) || !split || split->length > most_summed)
    return std::nullopt;
  const int64_t cells = split->length;
  const int64_t inner = split->inner;

  constexpr int64_t most_at_once = 1024;
  const Division results =
      site.divide(site.result().element_count(), static_cast<double>(site.type(0).element_count()) / 8, 64);
  const int64_t divisor = reduce.function == ops::Reduction::mean ? cells : 1;
  auto run = [=, finish = SumFinisher(site, reduce.rescale, reduce.clamp, 0)](const StepCall& call) {
    call.divide(results, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      auto* sums = reinterpret_cast<int32_t*>(scratch);
      for (; begin < end; begin += most_at_once) {
        const int64_t count = std::min(most_at_once, end - begin);
        if (inner == 1) {
          finish.kernels->sum_rows(call.in() + begin * cells, count, cells, sums);
        } else {
          for_each_line(begin, begin + count, inner, [&](int64_t outer, int64_t first, int64_t last) {
            finish.kernels->sum_pixels(call.in() + outer * cells * inner + first, 1, 0, cells, inner,
                                       last - first, sums + (outer * inner + first - begin));
          });
        }
        finish(sums, cells, divisor, call.out() + begin, count);
      }
    });
  };
  return Step{.kernel = "byte sum", .run = std::move(run), .scratch_bytes = 4 * most_at_once};
}

std::optional<Step> arg_extreme_step(const Site& site) {
  const auto& op = site.op<ops::ArgExtreme>();
  if (site.element(0) != Element::u8 || op.last_of_equals) return std::nullopt;
  const Extents extents = site.extents(0);
  const ops::AxisSplit split(extents, normalize_axis(op.axis, extents.size()));
  const Division lanes = site.divide(split.lanes(), static_cast<double>(extents.product()) / 4, 16);
  auto run = [=, kernels = &site.kernels(), index_bytes = bytes_of(op.to),
              flip = static_cast<uint8_t>(op.smallest ? 0xff : 0)](const StepCall& call) {
    call.divide(lanes, [&](int64_t begin, int64_t end, uint8_t*) {
      if (split.inner == 1 && split.length <= 256) {
        return kernels->arg_max(call.in() + begin * split.length, flip, end - begin, split.length,
                                call.out() + begin * index_bytes, index_bytes);
      }
      for (int64_t lane = begin; lane < end; ++lane) {
        const uint8_t* in = call.in() + split.at(lane, 0);
        int64_t best = 0;
        int largest = -1;
        for (int64_t i = 0; i < split.length; ++i) {
          if ((in[i * split.inner] ^ flip) <= largest) [[likely]]
            continue;
          largest = in[i * split.inner] ^ flip;
          best = i;
        }
        std::memcpy(call.out() + lane * index_bytes, &best, index_bytes);  // little-endian
      }
    });
  };
  return Step{.kernel = "arg max", .run = std::move(run)};
}

}  // namespace rq::cpu
