#include "ops/nn/resize.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "backends/cpu/integer_types.h"
#include "backends/cpu/operators/kernel_table.h"
#include "backends/cpu/packing/int64_epilogue.h"
#include "base/memory.h"

namespace rq::cpu {
namespace {

/// A resize that changes at most two adjacent axes, seen as one of [items, rows, columns, channels].
struct ResizedImage {
  static std::optional<ResizedImage> of(const KernelContext& context) {
    const auto& op = context.op<ops::Resize>();
    const Extents in = context.extents(0);
    const Extents out = context.result().extents();
    if (std::any_of(out.begin(), out.end(), [](int64_t extent) { return extent > longest_table; }))
      return std::nullopt;
    // The kernels keep each tap in two forms.
    constexpr int64_t tap_bytes = sizeof(ops::ResizeTap) + sizeof(kernels::BlendTap);
    auto claim = std::make_shared<const MemoryClaim>(std::reduce(out.begin(), out.end()) * tap_bytes,
                                                     "the taps of a resize");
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
    if (changed.empty() && !in.empty()) changed.push_back(std::max(in.size() - 2, 0));
    if (changed.empty() || changed.back() - changed[0] > 1 || context.type(0).byte_count() > INT32_MAX)
      return std::nullopt;
    const int64_t x = changed.back();
    const bool has_rows = changed.size() == 2;
    return ResizedImage{.items = in.slice(0, changed[0]).product(),
                        .in_rows = has_rows ? in[x - 1] : 1,
                        .in_columns = in[x],
                        .pixel_bytes = in.slice(x + 1, in.size()).product() * bytes_of(context.dtype(0)),
                        .rows = has_rows ? std::move(taps[x - 1]) : std::vector<ops::ResizeTap>(1),
                        .columns = std::move(taps[x]),
                        .claim = std::move(claim)};
  }

  /// The tap of an output row. Its input rows, like `row`, are counted through all the items.
  ops::ResizeTap row_tap(int64_t row) const {
    ops::ResizeTap tap = rows[row % rows.size()];
    tap.low += row / std::ssize(rows) * in_rows;
    tap.high += row / std::ssize(rows) * in_rows;
    return tap;
  }
  bool has_one_axis() const { return in_rows == 1 && rows.size() == 1 && in_columns != std::ssize(columns); }
  int64_t row_count() const { return items * std::ssize(rows); }
  int64_t out_row_bytes() const { return std::ssize(columns) * pixel_bytes; }
  int64_t in_row_bytes() const { return in_columns * pixel_bytes; }

  int64_t items;
  int64_t in_rows;
  int64_t in_columns;
  int64_t pixel_bytes;
  std::vector<ops::ResizeTap> rows;
  std::vector<ops::ResizeTap> columns;
  std::shared_ptr<const MemoryClaim> claim;
};

std::vector<kernels::BlendTap> column_taps(const ResizedImage& image, int64_t channels) {
  std::vector<kernels::BlendTap> taps;
  taps.reserve(image.columns.size());
  for (const ops::ResizeTap& tap : image.columns) {
    taps.push_back({static_cast<int32_t>(tap.low * channels), static_cast<int32_t>(tap.high * channels),
                    tap.weight, tap.fraction});
  }
  return taps;
}

/// Float32 interpolation of bytes is exact if the fractions have at most 7 bits, as they do for the usual
/// scale factors. It then equals the faster fixed point, and `use_exact_weights` sets the weights for that.
constexpr int exact_fraction_bits = 7;
bool use_exact_weights(ResizedImage& image) {
  for (std::vector<ops::ResizeTap>* taps : {&image.rows, &image.columns}) {
    for (ops::ResizeTap& tap : *taps) {
      const float weight = tap.fraction * (1 << exact_fraction_bits);
      if (weight != std::floor(weight) || tap.fraction < -0.5F || tap.fraction > 1) return false;
      tap.weight = tap.low == tap.high ? 0 : static_cast<int32_t>(weight);
    }
  }
  return true;
}

/// A fixed-point bilinear resize. It caches the last two input rows, already resized horizontally.
class LinearResize {
 public:
  /// `origin` is subtracted from the inputs.
  LinearResize(const KernelContext& context, ResizedImage image, int32_t origin,
               const kernels::BlendRows& blend)
      : kernels_(&context.kernels()),
        image_(std::move(image)),
        copies_(!context.has_slack(0)),
        taps_(column_taps(image_, image_.pixel_bytes)),
        origin_(origin),
        blend_(blend) {
    blend_.count = image_.out_row_bytes();
    split_ = context.split(image_.row_count(), static_cast<double>(context.result().element_count()) / 2);
  }

  WorkSplit split() const { return split_; }
  int64_t scratch_bytes() const { return 2 * line_bytes() + (copies_ ? image_.in_row_bytes() : 0); }

  void operator()(const KernelCall& call, int64_t begin, int64_t end, uint8_t* scratch) const {
    int64_t held[2] = {-1, -1};
    // Rows are cached by parity, so the two neighbours of an output row never evict each other.
    const auto line = [&](int64_t row) {
      auto* resized = reinterpret_cast<int32_t*>(scratch + row % 2 * line_bytes());
      if (std::exchange(held[row % 2], row) == row) return resized;
      const uint8_t* in = call.in() + row * image_.in_row_bytes();
      if (copies_)
        in = static_cast<uint8_t*>(std::memcpy(scratch + 2 * line_bytes(), in, image_.in_row_bytes()));
      kernels_->blend_columns(
          {in, taps_.data(), std::ssize(taps_), image_.pixel_bytes, blend_.fraction_bits, origin_, resized});
      return resized;
    };
    for (int64_t row = begin; row < end; ++row) {
      const ops::ResizeTap tap = image_.row_tap(row);
      kernels::BlendRows job = blend_;
      job.low = line(tap.low);
      job.high = line(tap.high);
      job.weight = tap.weight;
      job.out = call.out() + row * job.count;
      kernels_->blend_rows(job);
    }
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
  WorkSplit split_;
};

OpKernel fixed_resize_kernel(const KernelContext& context, ResizedImage image, int32_t origin,
                             const kernels::BlendRows& blend) {
  const LinearResize run(context, std::move(image), origin, blend);
  return parallel_kernel("linear resize", run.split(), run, run.scratch_bytes());
}

void blend_int64_columns(const int64_t* line, const std::vector<ops::ResizeTap>& taps, int64_t channels,
                         int64_t one, int64_t* out) {
  for (const ops::ResizeTap& tap : taps) {
    const int64_t* low = line + tap.low * channels;
    const int64_t* high = line + tap.high * channels;
    for (int64_t c = 0; c < channels; ++c) *out++ = low[c] * (one - tap.weight) + high[c] * tap.weight;
  }
}

/// A bilinear resize computed in float32, for u8 and f32 tensors.
OpKernel float_resize_kernel(const KernelContext& context, ResizedImage found) {
  const bool is_float = context.dtype(0) == DType::f32;
  const int64_t channels = found.pixel_bytes / bytes_of(context.dtype(0));
  const int64_t in_count = found.in_columns * channels;
  const int64_t out_count = std::ssize(found.columns) * channels;
  const WorkSplit rows =
      context.split(found.row_count(), static_cast<double>(context.result().element_count()));
  const kernels::QuantizeFloats to_bytes{1, kernels::ToInteger::half_up,
                                         byte_range({}, context.op<ops::Resize>().clamp)};
  std::vector<kernels::BlendTap> taps = column_taps(found, channels);
  auto run = [=, kernels = &context.kernels(), taps = std::move(taps), image = std::move(found)](
                 const KernelCall& call, int64_t begin, int64_t end, uint8_t* scratch) {
    const auto weigh = [&](int64_t row, float weight, float* to) {
      if (!is_float) return kernels->dequantize(call.in() + row * in_count, weight, 0, to, in_count);
      kernels->float_binary({{call.in<float>() + row * in_count}, {&weight, 0, false}, to, 1, in_count},
                            kernels::FloatOperation::mul);
    };
    auto* upper = reinterpret_cast<float*>(scratch);
    float* lower = upper + in_count;
    float* blended = lower + in_count;
    // With one resized axis the reference kernel has two terms. The other two are then zeros, and not
    // products with 0, which an infinity would turn into NaN.
    if (image.has_one_axis()) std::fill_n(lower, in_count, 0.0F);
    for (int64_t row = begin; row < end; ++row) {
      const ops::ResizeTap tap = image.row_tap(row);
      if (is_float && channels == 1) {
        const float* below = image.has_one_axis() ? lower : call.in<float>() + tap.high * in_count;
        kernels->blend_plane({{call.in<float>() + tap.low * in_count, below, taps.data(), out_count, 1,
                               call.out<float>() + row * out_count},
                              1 - tap.fraction,
                              tap.fraction});
        continue;
      }
      weigh(tap.low, 1 - tap.fraction, upper);
      if (!image.has_one_axis()) weigh(tap.high, tap.fraction, lower);
      kernels->blend_floats({upper, lower, taps.data(), std::ssize(taps), channels, blended});
      if (is_float) {
        std::copy_n(blended, out_count, call.out<float>() + row * out_count);
      } else {
        kernels->quantize(blended, to_bytes, call.out() + row * out_count, out_count);
      }
    }
  };
  return parallel_kernel("float resize", rows, std::move(run),
                         4 * (2 * in_count + out_count) + kernels::widest_vector);
}

std::optional<OpKernel> nearest_resize_kernel(const KernelContext& context, const ops::Resize& op) {
  const Extents in = context.extents(0);
  const auto keeps = [&](int64_t axis) { return !op.position(in, static_cast<int>(axis), 0); };
  const bool copies = op.mode == ops::ResizeMode::nearest ||
                      (context.dtype(0) == DType::f32 && std::ranges::all_of(Axes::iota(in.size()), keeps));
  if (!copies || !op.clamp.is_open()) return std::nullopt;
  std::optional<ResizedImage> found = ResizedImage::of(context);
  if (!found) return std::nullopt;
  std::vector<int32_t> offsets;
  for (const ops::ResizeTap& tap : found->columns)
    offsets.push_back(static_cast<int32_t>(tap.low * found->pixel_bytes));
  const WorkSplit rows =
      context.split(found->row_count(), static_cast<double>(context.result().byte_count()) / 10);
  auto run = [kernels = &context.kernels(), image = std::move(*found), offsets = std::move(offsets)](
                 const KernelCall& call, int64_t begin, int64_t end, uint8_t*) {
    const int64_t bytes = image.out_row_bytes();
    int64_t previous = -1;
    for (int64_t row = begin; row < end; ++row) {
      const int64_t source = image.row_tap(row).low;
      uint8_t* out = call.out() + row * bytes;
      if (std::exchange(previous, source) == source) {
        std::memcpy(out, out - bytes, bytes);
      } else {
        kernels->gather_rows(call.in() + source * image.in_row_bytes(), offsets.data(), out,
                             std::ssize(offsets), image.pixel_bytes);
      }
    }
  };
  return parallel_kernel("nearest resize", rows, std::move(run));
}

std::optional<OpKernel> linear_resize_kernel(const KernelContext& context, const ops::Resize& op) {
  if (op.mode == ops::ResizeMode::nearest) return std::nullopt;
  const bool on_bytes = context.maps(DType::u8, DType::u8);
  std::optional<ResizedImage> image = ResizedImage::of(context);
  if (!image) return std::nullopt;
  kernels::BlendRows blend{.fraction_bits = op.fraction_bits,
                           .range = byte_range(context.result(), op.clamp)};

  if (op.mode == ops::ResizeMode::linear) {
    if (on_bytes && use_exact_weights(*image)) {
      return fixed_resize_kernel(context, std::move(*image), 0,
                                 {.fraction_bits = exact_fraction_bits, .range = byte_range({}, op.clamp)});
    }
    // An axis that keeps its extent may have no terms in the reference kernel, but could add infinity * 0
    // here.
    const bool on_floats = context.dtype(0) == DType::f32 && op.clamp.is_open() &&
                           (image->has_one_axis() || image->in_rows != std::ssize(image->rows));
    return on_bytes || on_floats ? std::optional(float_resize_kernel(context, std::move(*image)))
                                 : std::nullopt;
  }
  // With 11 fraction bits on each axis, a sum is at most 255 * 2^22.
  if (!on_bytes || op.fraction_bits > 11) return std::nullopt;
  if (!op.rescale) {
    if (!range_of(DType::u8).contains(op.origin)) return std::nullopt;
    blend.range.zero_point = static_cast<uint8_t>(op.origin);
    return fixed_resize_kernel(context, std::move(*image), op.origin, blend);
  }
  blend.multiplier = static_cast<float>(op.rescale.at(0).value());
  if (op.rescale.rounding != Rounding::float32 || blend.multiplier == 0 || std::abs(blend.multiplier) > 1)
    return std::nullopt;
  return fixed_resize_kernel(context, std::move(*image), context.type(0).quantization.zero_point(), blend);
}

// The two input rows are blended first, because the input usually has fewer pixels than the result.
std::optional<OpKernel> int16_resize_kernel(const KernelContext& context, const ops::Resize& op) {
  if (op.mode != ops::ResizeMode::linear_fixed || !storage_of(context.result().dtype)) return std::nullopt;
  std::optional<ResizedImage> found = ResizedImage::of(context);
  if (!found) return std::nullopt;
  const DType dtype = context.dtype(0);
  const int64_t channels = found->pixel_bytes / bytes_of(dtype);
  const int64_t in_count = found->in_columns * channels;
  const int64_t out_count = std::ssize(found->columns) * channels;
  const int32_t one = 1 << op.fraction_bits;
  const int32_t origin = op.rescale ? context.type(0).quantization.zero_point() : op.origin;
  kernels::IntegerForm form = integer_form(context.result(), op.clamp);
  if (!op.rescale) form.zero_point = origin;
  const ops::Rescale shift{Rounding::ties_away, {{1, 31 - 2 * op.fraction_bits}}};
  // The weights add up to one * one.
  const Int64Epilogue epilogue(context.kernels(), op.rescale ? op.rescale : shift,
                               std::ldexp(1.0, 16 + 2 * op.fraction_bits));
  const WorkSplit rows =
      context.split(found->row_count(), 3 * static_cast<double>(context.result().element_count()));
  auto run = [=, kernels = &context.kernels(), image = std::move(*found)](
                 const KernelCall& call, int64_t begin, int64_t end, uint8_t* scratch) {
    const auto weigh = [&](int64_t row, int32_t weight, int64_t* to) {
      kernels->load_integers(integers_at(call.in() + row * image.in_row_bytes(), dtype), origin, weight, to,
                             in_count);
    };
    auto* line = reinterpret_cast<int64_t*>(scratch);
    int64_t* sums = line + in_count;
    for (int64_t row = begin; row < end; ++row) {
      const ops::ResizeTap tap = image.row_tap(row);
      weigh(tap.low, one - tap.weight, line);
      weigh(tap.high, tap.weight, sums);
      kernels->combine_integers({line}, sums, kernels::IntegerOperation::add, line, in_count);
      blend_int64_columns(line, image.columns, channels, one, sums);
      epilogue.finish(sums, out_count, form, call.out() + row * out_count * form.bytes);
    }
  };
  return parallel_kernel("wide resize", rows, std::move(run), 8 * (in_count + std::max(in_count, out_count)));
}

}  // namespace

void register_resize(KernelTable& table) {
  table.add(nearest_resize_kernel);
  table.add(linear_resize_kernel);
  table.add(int16_resize_kernel);
}

}  // namespace rq::cpu
