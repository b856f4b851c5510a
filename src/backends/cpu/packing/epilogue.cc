#include "backends/cpu/packing/epilogue.h"

#include <bit>
#include <cstring>

#include "base/integers.h"

namespace rq::cpu {
namespace {

using kernels::ByteRange;
using kernels::EpilogueKind;

/// Whether every value in the range, times 2^shift, fits in an int32.
bool fits_32_bits(const IntegerRange& range, int shift) {
  return shift < 31 && range.min >= -(int64_t{1} << (31 - shift)) && range.max < int64_t{1} << (31 - shift);
}

bool epilogue_is_exact(EpilogueKind kind, const Accumulator& acc, Rounding rounding, ByteRange range) {
  const auto [m, e] = acc.multiplier;
  if (!fits_32_bits(acc.range, 0)) return false;
  const bool fixed_point = rounding == Rounding::two_step || rounding == Rounding::one_step;
  switch (kind) {
    case EpilogueKind::fixed: {
      const bool sign_is_hidden = m >= 0 && (range.min >= range.zero_point || acc.range.min >= 0);
      return fixed_point && e < 0 && e >= -31 && (rounding == Rounding::one_step || sign_is_hidden);
    }
    case EpilogueKind::fixed_signed:
      return fixed_point && e >= -30 && fits_32_bits(acc.range, std::max(e, 0) + 1);
    case EpilogueKind::float32: {
      const auto largest = static_cast<double>(std::max(-acc.range.min, acc.range.max) + 1);
      return rounding == Rounding::float32 && largest * std::abs(acc.multiplier.value()) < 0x1p30;
    }
    default: return true;
  }
}

void write_lane(EpilogueKind kind, const Accumulator& acc, Rounding rounding, int32_t* block, int64_t lane,
                int64_t lanes) {
  using namespace kernels::epilogue_row;
  const auto set = [&](int row, auto value) { block[row * lanes + lane] = static_cast<int32_t>(value); };
  const auto set_addend = [&](int64_t value) {
    std::memcpy(block + (addend + lane % 2) * lanes + lane / 2 * 2, &value, sizeof value);
  };
  set(bias, acc.start);
  if (kind == EpilogueKind::accumulators) return;
  if (kind == EpilogueKind::float32)
    return set(multiplier, std::bit_cast<int32_t>(static_cast<float>(acc.multiplier.value())));

  const auto [m, e] = acc.multiplier;
  const int n = std::max(-e, 0);
  const bool rounds_twice = rounding == Rounding::two_step && n > 0;
  // Rounding adds half of the last division's divisor, and half of the first one's if there are two.
  const int64_t halves = (int64_t{1} << (30 + n)) + (rounds_twice ? int64_t{1} << 30 : 0);
  set(multiplier, m);
  if (kind == EpilogueKind::fixed) {
    set_addend(halves);
    set(shift, n - 1);
    return;
  }
  // The accumulator is doubled, so that the product's upper 32 bits hold the whole first rounding's result.
  set(left, std::max(e, 0) + 1);
  set_addend(2 * halves);
  set(threshold, rounds_twice ? 1 << (n - 1) : INT32_MIN);
  set(shift, n);
}

}  // namespace

Accumulator gemm_accumulator(WeightTotals weights, int32_t zero_point, int64_t bias, Multiplier multiplier) {
  // The kernels do not subtract the zero point, so the accumulator starts at its value for all-zero bytes.
  return {ops::accumulator_range(weights, {-zero_point, -zero_point}, bias).min,
          ops::accumulator_range(weights, {-zero_point, 255 - zero_point}, bias), multiplier};
}

bool simplify_if_constant(Accumulator& acc, Rounding rounding, ByteRange range) {
  // A shortcut for the usual case: the range covers both 0 and a value that requantizes to at least 1.
  const auto [m, e] = acc.multiplier;
  if (m >= 1 << 30 && e < 0 && e > -60 && acc.range.min <= 0 && acc.range.max >> (1 - e) > 0 &&
      range.min <= range.zero_point && range.max > range.zero_point)
    return false;
  const auto result = [&](int64_t x) {
    return IntegerRange{range.min - range.zero_point, range.max - range.zero_point}.clamp(
        rescale(x, acc.multiplier, rounding));
  };
  const int64_t constant = result(acc.range.min);
  if (constant != result(acc.range.max)) return false;
  acc = {4 * constant, {4 * constant, 4 * constant}, Multiplier::exactly(0.25F)};
  return true;
}

PackedEpilogue::PackedEpilogue(EpilogueKind kind, std::span<const Accumulator> slots, Rounding rounding,
                               ByteRange range, int lanes)
    : kind_(kind), range_(range) {
  // Kernels load two or four blocks at a time, and never store the results of the padding lanes.
  const int64_t rows = kernels::rows_of(kind);
  blocks_ = Buffer(round_up(std::ssize(slots), 4 * int64_t{lanes}) * rows * sizeof(int32_t));
  for (int64_t slot = 0; slot < std::ssize(slots); ++slot) {
    write_lane(kind, slots[slot], rounding, blocks_.as<int32_t>() + slot / lanes * lanes * rows, slot % lanes,
               lanes);
  }
}

std::optional<PackedEpilogue> PackedEpilogue::first_that_fits(std::initializer_list<EpilogueKind> kinds,
                                                              std::span<const Accumulator> slots,
                                                              Rounding rounding, ByteRange range, int lanes) {
  for (const EpilogueKind kind : kinds) {
    if (std::all_of(slots.begin(), slots.end(),
                    [&](const Accumulator& acc) { return epilogue_is_exact(kind, acc, rounding, range); })) {
      return PackedEpilogue(kind, slots, rounding, range, lanes);
    }
  }
  return std::nullopt;
}

std::optional<PackedEpilogue> PackedEpilogue::for_bytes(std::span<const Accumulator> slots, Rounding rounding,
                                                        ByteRange range, int lanes) {
  return first_that_fits({EpilogueKind::float32, EpilogueKind::fixed, EpilogueKind::fixed_signed}, slots,
                         rounding, range, lanes);
}

std::optional<PackedEpilogue> PackedEpilogue::for_bytes(const Accumulator& acc, Rounding rounding,
                                                        ByteRange range, int lanes) {
  return for_bytes(std::vector(lanes, acc), rounding, range, lanes);
}

std::optional<PackedEpilogue> PackedEpilogue::for_int16(std::vector<Accumulator> slots, Rounding rounding,
                                                        int lanes) {
  // `wide` is one rounding, with a multiplier that keeps only its upper 16 bits.
  if (rounding == Rounding::wide) {
    rounding = Rounding::one_step;
    for (Accumulator& acc : slots)
      acc.multiplier.mantissa = static_cast<int32_t>(wide_mantissa(acc.multiplier) * 0x10000);
  }
  return for_bytes(slots, rounding, {.zero_point = 128}, lanes);
}

std::optional<PackedEpilogue> PackedEpilogue::for_term(const Accumulator& acc, Rounding rounding, int lanes,
                                                       ByteRange range) {
  return first_that_fits({EpilogueKind::float32, EpilogueKind::fixed_signed}, std::vector(lanes, acc),
                         rounding, range, lanes);
}

std::optional<PackedEpilogue> PackedEpilogue::for_accumulators(std::span<const Accumulator> slots,
                                                               int lanes) {
  return first_that_fits({EpilogueKind::accumulators}, slots, {}, {}, lanes);
}

}  // namespace rq::cpu
