#include "backends/cpu/operators/folds.h"

#include "backends/cpu/integer_types.h"
#include "numerics/rounding.h"

namespace rq::cpu {
namespace {

constexpr int64_t largest_float_divisor = 1 << 12;

/// Computes origin + `divide_ties_away`(sum + shift) in floats, which the compiler can vectorize. It is
/// exact: the dividend is below 2^22, so a fractional quotient cannot round up to the next integer.
void divide_in_floats(const int32_t* __restrict sums, int32_t shift, int32_t divisor, int32_t origin,
                      const kernels::IntegerForm& form, uint8_t* __restrict out, int64_t count) {
  const auto low = static_cast<int32_t>(form.min);
  const auto high = static_cast<int32_t>(form.max);
  const int32_t half = divisor / 2;
  for (int64_t i = 0; i < count; ++i) {
    const int32_t sum = sums[i] + shift;
    const float quotient = static_cast<float>(sum + (sum < 0 ? -half : half)) / static_cast<float>(divisor);
    out[i] = static_cast<uint8_t>(std::min(std::max(origin + static_cast<int32_t>(quotient), low), high));
  }
}

}  // namespace

SumFinisher::SumFinisher(const KernelContext& context, ops::Rescale rescale, const ops::Clamp& clamp,
                         int32_t origin)
    : kernels_(&context.kernels()),
      rescale_(std::move(rescale)),
      element_(context.dtype(0)),
      zero_point_(context.type(0).quantization.zero_point()),
      origin_(origin),
      form_(integer_form(context.result(), clamp)) {}

bool SumFinisher::takes(const KernelContext& context, int64_t cells) {
  if (context.maps(DType::u8, DType::u8)) return cells <= most_summed;
  return is_integer(context.dtype(0)) && bits_of(context.dtype(0)) == 16 &&
         is_narrow_integer(context.result().dtype);
}

void SumFinisher::operator()(const kernels::Cells& cells, int64_t divisor, uint8_t* scratch,
                             uint8_t* out) const {
  const int64_t terms = cells.rows * cells.columns;
  const int64_t count = cells.windows * cells.channels;
  auto* sums = reinterpret_cast<int64_t*>(scratch);
  const auto raised = static_cast<uint16_t>(-range_of(element_).min);
  if (element_ == DType::u8) {
    auto* narrow = reinterpret_cast<int32_t*>(sums + count);
    kernels_->sum_bytes(cells, narrow);
    if (finish_bytes(narrow, terms, divisor, out, count)) return;
    std::copy_n(narrow, count, sums);
  } else {
    kernels_->sum_int16(cells, raised, sums);
  }
  const int64_t excess = terms * (zero_point_ + raised);
  for (int64_t i = 0; i < count; ++i) sums[i] -= excess;
  finish(sums, divisor, out, count);
}

void SumFinisher::finish(int64_t* sums, int64_t divisor, uint8_t* out, int64_t count) const {
  if (!rescale_) {
    for (int64_t i = 0; i < count; ++i)
      sums[i] =
          origin_ + divide_ties_away(sums[i] + divisor * (zero_point_ - origin_), divisor) - form_.zero_point;
  } else if (rescale_.rounding == Rounding::float32) {
    auto* products = reinterpret_cast<float*>(sums + count);
    kernels_->dequantize_integers({sums}, static_cast<float>(rescale_.at(0).value()), 0, products, count);
    return kernels_->quantize_integers(products, static_cast<float>(divisor), kernels::ToInteger::ties_even,
                                       form_, out, count);
  } else {
    const Multiplier multiplier = mean_multiplier(rescale_.at(0), divisor);
    for (int64_t i = 0; i < count; ++i) sums[i] = rescale(sums[i], multiplier, rescale_.rounding);
  }
  kernels_->store_integers(sums, form_, out, count);
}

bool SumFinisher::finish_bytes(const int32_t* sums, int64_t cells, int64_t divisor, uint8_t* out,
                               int64_t count) const {
  const auto offset = static_cast<int32_t>(-cells * zero_point_);
  // The vector loop rounds correctly up to 2^29, and each term is below 2^8.
  if (rescale_ && rescale_.rounding == Rounding::float32 &&
      std::abs(rescale_.at(0).value()) * static_cast<double>(cells) < 0x1p21 * static_cast<double>(divisor)) {
    const kernels::ByteRange range{static_cast<uint8_t>(form_.zero_point), static_cast<uint8_t>(form_.min),
                                   static_cast<uint8_t>(form_.max)};
    kernels_->finish_means(sums, offset, static_cast<float>(rescale_.at(0).value()),
                           static_cast<float>(divisor), range, out, count);
    return true;
  }
  if (rescale_ || std::max(cells, divisor) > largest_float_divisor) return false;
  const auto shift = static_cast<int32_t>(offset + divisor * (zero_point_ - origin_));
  divide_in_floats(sums, shift, static_cast<int32_t>(divisor), origin_, form_, out, count);
  return true;
}

std::optional<kernels::IntegerExtreme> integer_extreme(DType dtype, bool smallest, const ops::Clamp& clamp) {
  const int bits = bits_of(dtype);
  if (!is_integer(dtype) || (bits != 8 && bits != 16)) return std::nullopt;
  const int64_t all = (1 << bits) - 1;
  const int64_t flip = -range_of(dtype).min ^ (smallest ? all : 0);
  const IntegerRange range = clamp.range(dtype);
  const auto [low, high] = std::minmax({(range.min ^ flip) & all, (range.max ^ flip) & all});
  return kernels::IntegerExtreme{bits / 8, static_cast<uint16_t>(flip), static_cast<uint16_t>(low),
                                 static_cast<uint16_t>(high)};
}

}  // namespace rq::cpu
