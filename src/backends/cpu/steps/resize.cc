#include "ops/nn/resize.h"

#include <cstring>

#include "backends/cpu/steps/steps.h"

namespace rq::cpu {
namespace {

/// A resize that changes at most two adjacent axes, seen as one of [items, rows, columns, channels].
struct ResizedImage {
  static std::optional<ResizedImage> of(const Site& site) {
    const auto& op = site.op<ops::Resize>();
    const Extents in = site.extents(0);
    const Extents out = site.result().extents();
    std::vector<std::vector<ops::ResizeTap>> taps(in.size());
    Axes changed;
    for (int axis = 0; axis < in.size(); ++axis) {
      bool moves = in[axis] != out[axis];
      for (int64_t i = 0; i < out[axis]; ++i) {
        const ops::ResizeTap& tap = taps[axis].emplace_back(op.tap(in, axis, i));
        moves = moves || tap.low != i || tap.high != i;
      }
      if (moves) changed.push_back(axis);
    }
    if (changed.empty() || changed.back() - changed[0] > 1 || site.type(0).byte_count() > INT32_MAX)
      return std::nullopt;
    const int64_t x = changed.back();
    const bool has_rows = changed.size() == 2;
    return ResizedImage{.items = in.slice(0, changed[0]).product(),
                        .in_rows = has_rows ? in[x - 1] : 1,
                        .in_columns = in[x],
                        .pixel_bytes = in.slice(x + 1, in.size()).product() * bytes_of(site.element(0)),
                        .rows = has_rows ? std::move(taps[x - 1]) : std::vector<ops::ResizeTap>(1),
                        .columns = std::move(taps[x])};
  }

  int64_t out_row_bytes() const { return std::ssize(columns) * pixel_bytes; }
  int64_t in_row_bytes() const { return in_columns * pixel_bytes; }

  int64_t items;
  int64_t in_rows;
  int64_t in_columns;
  int64_t pixel_bytes;
  std::vector<ops::ResizeTap> rows;
  std::vector<ops::ResizeTap> columns;
};

/// Keeps the last two input rows, already resized along their length.
class LinearResize {
 public:
  LinearResize(const Site& site, ResizedImage image, float multiplier)
      : kernels_(&site.kernels()), image_(std::move(image)), copies_(!site.has_slack(0)) {
    const auto& op = site.op<ops::Resize>();
    for (const ops::ResizeTap& tap : image_.columns) {
      taps_.push_back({static_cast<int32_t>(tap.low * image_.pixel_bytes),
                       static_cast<int32_t>(tap.high * image_.pixel_bytes), tap.weight});
    }
    origin_ = op.rescale ? site.type(0).quantization.zero_point() : op.origin;
    blend_ = {.fraction_bits = op.fraction_bits,
              .multiplier = multiplier,
              .range = byte_range(site.result(), op.clamp),
              .count = image_.out_row_bytes()};
    if (!op.rescale) blend_.range.zero_point = static_cast<uint8_t>(op.origin);
    division_ = site.divide(image_.items * std::ssize(image_.rows),
                            static_cast<double>(site.result().element_count()) / 2);
  }

  int64_t scratch_bytes() const { return 2 * line_bytes() + (copies_ ? image_.in_row_bytes() : 0); }

  void operator()(const StepCall& call) const {
    call.divide(division_, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      int64_t held[2] = {-1, -1};
      // Neighbouring rows differ in parity, so they never push each other out.
      const auto line = [&](int64_t row) {
        auto* resized = reinterpret_cast<int32_t*>(scratch + row % 2 * line_bytes());
        if (std::exchange(held[row % 2], row) == row) return resized;
        const uint8_t* in = call.in() + row * image_.in_row_bytes();
        if (copies_)
          in = static_cast<uint8_t*>(std::memcpy(scratch + 2 * line_bytes(), in, image_.in_row_bytes()));
        kernels_->blend_columns({in, taps_.data(), std::ssize(taps_), image_.pixel_bytes,
                                 blend_.fraction_bits, origin_, resized});
        return resized;
      };
      for (int64_t row = begin; row < end; ++row) {
        const int64_t first = row / std::ssize(image_.rows) * image_.in_rows;
        const ops::ResizeTap& tap = image_.rows[row % image_.rows.size()];
        kernels::BlendRows job = blend_;
        job.low = line(first + tap.low);
        job.high = line(first + tap.high);
        job.weight = tap.weight;
        job.out = call.out() + row * job.count;
        kernels_->blend_rows(job);
      }
    });
  }

 private:
  int64_t line_bytes() const {
    return round_up(4 * (image_.out_row_bytes() + kernels::widest_vector), Buffer::alignment);
  }

  const kernels::Kernels* kernels_;
  ResizedImage image_;
  bool copies_;
  std::vector<kernels::BlendTap> taps_;
  int32_t origin_;
  kernels::BlendRows blend_;
  Division division_;
};

}  // namespace

std::optional<Step> nearest_resize_step(const Site& site) {
  const auto& op = site.op<ops::Resize>();
  if (op.mode != ops::ResizeMode::nearest || !op.clamp.is_open()) return std::nullopt;
  std::optional<ResizedImage> found = ResizedImage::of(site);
  if (!found) return std::nullopt;
  std::vector<int32_t> offsets;
  for (const ops::ResizeTap& tap : found->columns)
    offsets.push_back(static_cast<int32_t>(tap.low * found->pixel_bytes));
  const Division rows = site.divide(found->items * std::ssize(found->rows),
                                    static_cast<double>(site.result().byte_count()) / 10);
  auto run = [kernels = &site.kernels(), image = std::move(*found), offsets = std::move(offsets),
              rows](const StepCall& call) {
    call.divide(rows, [&](int64_t begin, int64_t end, uint8_t*) {
      const int64_t bytes = image.out_row_bytes();
      int64_t previous = -1;
      for (int64_t row = begin; row < end; ++row) {
        const int64_t source =
            row / std::ssize(image.rows) * image.in_rows + image.rows[row % image.rows.size()].low;
        uint8_t* out = call.out() + row * bytes;
        if (std::exchange(previous, source) == source) {
          std::memcpy(out, out - bytes, bytes);
        } else {
          kernels->gather_rows(call.in() + source * image.in_row_bytes(), offsets.data(), out,
                               std::ssize(offsets), image.pixel_bytes);
        }
      }
    });
  };
  return Step{.kernel = "nearest resize", .run = std::move(run)};
}

std::optional<Step> linear_resize_step(const Site& site) {
  const auto& op = site.op<ops::Resize>();
  // With 11 fraction bits on each axis, a sum is at most 255 * 2^22.
  if (op.mode != ops::ResizeMode::linear_fixed || !site.maps(Element::u8, Element::u8) ||
      op.fraction_bits > 11)
    return std::nullopt;
  const auto multiplier = op.rescale ? static_cast<float>(op.rescale.at(0).value()) : 0.0F;
  if (op.rescale ? op.rescale.rounding != Rounding::float32 || multiplier == 0 || std::abs(multiplier) > 1
                 : !range_of(Element::u8).contains(op.origin)) {
    return std::nullopt;
  }
  std::optional<ResizedImage> image = ResizedImage::of(site);
  if (!image) return std::nullopt;
  const LinearResize run(site, std::move(*image), multiplier);
  return Step{.kernel = "linear resize", .run = run, .scratch_bytes = run.scratch_bytes()};
}

}  // namespace rq::cpu
