// Ways to move elements, each in the builtins that the most runtimes have. One that changes nothing adds
// nothing.
#pragma once

#include "formats/tflite/writer/emitter.h"
#include "ops/layout/strided_copy.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/slice.h"

namespace rq::tflite {

/// For a count of positions that are about to be listed. A small model could otherwise ask for gigabytes.
int64_t listable(int64_t count);

/// An int32 list, such as a shape.
Term int32_list(std::span<const int64_t> values);
/// A scalar with the encoding of `like`.
Term scalar_like(const Type& like, double stored);

/// The same stored values under `type`, which may have another shape and another quantization.
Term viewed(Emitter& out, const Term& x, const Type& type);
/// The same, but always in a tensor of its own.
Term copied(Emitter& out, const Term& x, const Type& type);
Term reshaped(Emitter& out, const Term& x, const Extents& extents);

Term transposed(Emitter& out, const Term& x, const Axes& order);
Term sliced(Emitter& out, const Term& x, const ops::Slice::Region& region);

/// A strided copy as builtins do it: a reshape, a slice and a transposition.
struct Rearrangement {
  Extents source;
  ops::Slice::Region region;
  Axes order;

  /// For a copy from `size` elements. Nothing if it has no such form.
  static std::optional<Rearrangement> of(const ops::StridedCopy& copy, int64_t size);
};
/// The result has the axes of the rearrangement.
Term rearranged(Emitter& out, const Term& x, const Rearrangement& how);

/// Takes these positions on one axis.
Term gathered(Emitter& out, const Term& x, int axis, const std::vector<int64_t>& positions);
/// `indices` are int32, and not negative.
Term gathered(Emitter& out, const Term& x, int axis, const Term& indices);
/// With one stored value, or with the zero point if `fill` is empty. No amount is negative.
Term padded(Emitter& out, const Term& x, const ops::Pad::Border& border, const Term& fill = {});
/// The amounts as TFLite's padding operators take them.
Term border_table(const ops::Pad::Border& border);
Term joined(Emitter& out, std::vector<Term> parts, int axis);

}  // namespace rq::tflite
