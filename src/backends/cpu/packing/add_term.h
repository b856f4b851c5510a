// One operand of a `QuantizedAdd`, brought to the scale in which the sum is formed.
#pragma once

#include "backends/cpu/packing/epilogue.h"
#include "kernels/elementwise.h"

namespace rq::cpu {

/// The integer by which the operand's requantization multiplies, if it never rounds. That holds for both of
/// ONNX's operands, and in TFLite for the one with the larger scale.
std::optional<int32_t> whole_gain(const ops::Rescale& rescale, int headroom);

struct PackedTerm {
  /// Empty if 32 bits cannot hold the term. The kernel reads the smallest stored value as `lowest`.
  static std::optional<PackedTerm> of(const Type& operand, int32_t lowest, const ops::Rescale& rescale,
                                      int headroom, bool negated, int lanes);

  kernels::AddTerm term{};
  IntegerRange range{};
  /// What `term` points into.
  std::optional<PackedEpilogue> blocks{};
};

/// The range and multiplier of the sum of two terms.
inline Accumulator sum_of(const PackedTerm& a, const PackedTerm& b, Multiplier multiplier) {
  return {0, {a.range.min + b.range.min, a.range.max + b.range.max}, multiplier};
}

}  // namespace rq::cpu
