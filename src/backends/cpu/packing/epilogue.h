// Chooses a kernel's epilogue for a node's requantization, and packs its parameters. See kernels/epilogue.h.
#pragma once

#include <optional>
#include <span>

#include "base/bytes.h"
#include "ir/arithmetic.h"
#include "kernels/epilogue.h"
#include "ops/nn/accumulator.h"

namespace rq::cpu {

/// The accumulator of one output channel.
struct Accumulator {
  int64_t start = 0;     ///< The initial value. It may wrap, as long as the final value does not.
  IntegerRange range{};  ///< The range of the final value over all possible inputs.
  Multiplier multiplier{};
};

/// An accumulator that starts from 0 and stays within +-`bound`.
inline Accumulator bounded_accumulator(int64_t bound, Multiplier multiplier) {
  return {0, {-bound, bound}, multiplier};
}

using ops::WeightTotals;

/// The accumulator of `bias` plus such weights times any u8 activations less their zero point.
Accumulator gemm_accumulator(WeightTotals weights, int32_t zero_point, int64_t bias, Multiplier multiplier);

/// If the channel's result is the same for every input, rewrites `acc` to give it without any weights, and
/// returns true. Such dead filters are common, and their biases or multipliers often exceed int32.
bool simplify_if_constant(Accumulator& acc, Rounding rounding, kernels::ByteRange range);

class PackedEpilogue {
 public:
  /// Returns the cheapest epilogue that gives exactly the bytes of `rounding` in 32-bit arithmetic, if any
  /// does. `slots` has an entry for each lane of each vector, or fewer if the last lanes are unused.
  static std::optional<PackedEpilogue> for_bytes(std::span<const Accumulator> slots, Rounding rounding,
                                                 kernels::ByteRange range, int lanes);
  /// The same for a single block that has one accumulator's parameters in all lanes.
  static std::optional<PackedEpilogue> for_bytes(const Accumulator& acc, Rounding rounding,
                                                 kernels::ByteRange range, int lanes);
  /// The same for results of 16 bits, whose zero point and clamp are the kernel's business.
  static std::optional<PackedEpilogue> for_int16(std::vector<Accumulator> slots, Rounding rounding,
                                                 int lanes);
  /// `fixed_signed` or `float32`, whose results are exact even without a clamp, as a term of a sum must be.
  static std::optional<PackedEpilogue> for_term(const Accumulator& acc, Rounding rounding, int lanes,
                                                kernels::ByteRange range = {});
  static std::optional<PackedEpilogue> for_accumulators(std::span<const Accumulator> slots, int lanes);

  /// The epilogue for the channels from `slot` onward. `slot` is a multiple of the lane count.
  kernels::Epilogue view(int64_t slot = 0) const {
    return {kind_, blocks_.as<int32_t>() + slot * kernels::rows_of(kind_), range_};
  }
  int64_t bytes() const { return std::ssize(blocks_); }

 private:
  PackedEpilogue(kernels::EpilogueKind kind, std::span<const Accumulator> slots, Rounding rounding,
                 kernels::ByteRange range, int lanes);
  static std::optional<PackedEpilogue> first_that_fits(std::initializer_list<kernels::EpilogueKind> kinds,
                                                       std::span<const Accumulator> slots, Rounding rounding,
                                                       kernels::ByteRange range, int lanes);

  kernels::EpilogueKind kind_;
  kernels::ByteRange range_;
  Buffer blocks_;
};

}  // namespace rq::cpu
