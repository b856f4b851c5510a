#include "backends/cpu/packing/add_term.h"

#include <algorithm>
#include <cmath>

namespace rq::cpu {

std::optional<int32_t> whole_gain(const ops::Rescale& rescale, int headroom) {
  const double gain = std::ldexp(rescale.at(0).value(), headroom);
  const bool drops_bits = rescale.rounding == Rounding::wide || rescale.rounding == Rounding::float32;
  if (drops_bits || gain != std::floor(gain) || std::abs(gain) > INT32_MAX) return std::nullopt;
  return static_cast<int32_t>(gain);
}

std::optional<PackedTerm> PackedTerm::of(const Type& operand, int32_t lowest, const ops::Rescale& rescale,
                                         int headroom, bool negated, int lanes) {
  const IntegerRange centred = ops::centered_range(operand);
  const int64_t finer = int64_t{1} << headroom;
  const IntegerRange raised{centred.min * finer, centred.max * finer};
  const int64_t sign = negated ? -1 : 1;
  const auto [low, high] = std::minmax({sign * rescale(raised.min), sign * rescale(raised.max)});
  PackedTerm packed{.range = {low, high}};
  if (!ops::fits_32_bits(packed.range)) return std::nullopt;
  // The kernels multiply and add modulo 2^32.
  const auto linear = [&](int64_t weight) {
    return kernels::AddTerm{static_cast<int32_t>(weight),
                            static_cast<int32_t>((centred.min - lowest) * weight)};
  };
  if (const std::optional<int32_t> gain = whole_gain(rescale, headroom)) {
    packed.term = linear(sign * *gain);
    return packed;
  }
  // `add_term` has only the fixed-point epilogue.
  if (rescale.rounding == Rounding::float32) return std::nullopt;
  packed.blocks = PackedEpilogue::for_term({0, raised, rescale.at(0)}, rescale.rounding, lanes);
  if (!packed.blocks) return std::nullopt;
  packed.term = linear(finer);
  packed.term.block = packed.blocks->view().blocks;
  packed.term.negated = negated;
  return packed;
}

}  // namespace rq::cpu
