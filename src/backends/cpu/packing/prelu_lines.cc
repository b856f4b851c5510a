#include "backends/cpu/packing/prelu_lines.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>

#include "backends/cpu/op_kernel.h"

namespace rq::cpu {
namespace {

struct RoundedLine {
  float slope = 0;
  float offset = 0;
};

/// Fits one branch of a rectifier at a time.
class LineFitter {
 public:
  LineFitter(const kernels::Kernels& kernels, const kernels::BytePrelu& exact)
      : kernels_(kernels), exact_(exact) {
    std::iota(inputs_.begin(), inputs_.end(), 0);
  }

  std::optional<RoundedLine> positive(const ops::Rescale& rescale) const {
    return fit(rescale, 1, 0, exact_.x_zero_point, std::ssize(inputs_));
  }
  std::optional<RoundedLine> negative(const ops::Rescale& rescale, uint8_t slope) const {
    return fit(rescale, slope - exact_.slope_zero_point, slope, 0, exact_.x_zero_point);
  }

 private:
  using Bytes256 = std::array<uint8_t, 256>;

  /// The line for rescale(x * factor), on the stored inputs from `first` to before `last`.
  std::optional<RoundedLine> fit(const ops::Rescale& rescale, int32_t factor, uint8_t stored_slope,
                                 int64_t first, int64_t last) const {
    const Multiplier multiplier = rescale.at(0);
    const double slope = multiplier.value() * factor;
    // The first of TFLite's two roundings moves the ties toward zero, by half of its own unit.
    const bool rounds_twice = rescale.rounding == Rounding::two_step && multiplier.exponent < 0;
    const double sign = (first == exact_.x_zero_point) == (slope > 0) ? 1 : -1;
    const double offset = rounds_twice ? std::ldexp(sign, multiplier.exponent - 1) : 0;
    if (std::abs(slope) > 0x1p12) return std::nullopt;
    if (first == last) return RoundedLine{};

    Bytes256 expected{};
    kernels_.prelu({{inputs_.data()}, {&stored_slope, 0, false}, expected.data(), 1, std::ssize(inputs_)},
                   exact_);
    for (const double nudge : {0.0, 0x1p-15, -0x1p-15, 0x1p-13, -0x1p-13}) {
      const RoundedLine line{static_cast<float>(slope), static_cast<float>(offset + nudge)};
      const Bytes256 found = results_of(line);
      if (std::equal(found.begin() + first, found.begin() + last, expected.begin() + first)) return line;
    }
    return std::nullopt;
  }

  Bytes256 results_of(RoundedLine line) const {
    std::array<float, 256> slopes;
    std::array<float, 256> offsets;
    slopes.fill(line.slope);
    offsets.fill(line.offset);
    Bytes256 results{};
    kernels_.prelu_lines(
        inputs_.data(),
        {exact_.x_zero_point, line.slope, line.offset, slopes.data(), offsets.data(), exact_.positive.range},
        results.data(), std::ssize(results));
    return results;
  }

  const kernels::Kernels& kernels_;
  const kernels::BytePrelu& exact_;
  Bytes256 inputs_{};
};

}  // namespace

std::shared_ptr<const PackedPreluLines> PackedPreluLines::find(const kernels::Kernels& kernels,
                                                               const ops::QuantizedPrelu& op,
                                                               const kernels::BytePrelu& exact,
                                                               std::span<const uint8_t> slopes) {
  const LineFitter fitter(kernels, exact);
  const std::optional<RoundedLine> positive = fitter.positive(op.positive);
  if (!positive) return nullptr;
  auto packed = std::make_shared<PackedPreluLines>();
  packed->lines_ = {.x_zero_point = exact.x_zero_point,
                    .positive_slope = positive->slope,
                    .positive_offset = positive->offset,
                    .range = exact.positive.range};
  packed->period_ = round_up(512, std::ssize(slopes));
  std::array<std::optional<RoundedLine>, 256> by_slope;
  for (int64_t i = 0; i < packed->period_ + kernels::widest_vector; ++i) {
    const uint8_t slope = slopes[i % slopes.size()];
    std::optional<RoundedLine>& line = by_slope[slope];
    if (!line) line = fitter.negative(op.negative, slope);
    if (!line) return nullptr;
    packed->slopes_.push_back(line->slope);
    packed->offsets_.push_back(line->offset);
  }
  return packed;
}

void PackedPreluLines::run(const kernels::Kernels& kernels, const uint8_t* in, uint8_t* out, int64_t begin,
                           int64_t end) const {
  kernels::PreluLines lines = lines_;
  for_each_line(begin, end, period_, [&](int64_t line, int64_t first, int64_t last) {
    lines.negative_slopes = slopes_.data() + first;
    lines.negative_offsets = offsets_.data() + first;
    const int64_t start = line * period_ + first;
    kernels.prelu_lines(in + start, lines, out + start, last - first);
  });
}

}  // namespace rq::cpu
