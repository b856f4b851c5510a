// Arithmetic on extents, of which some are numbers and others are known only once the inputs' shapes are.
//
// A translator writes its formula once. On numbers it adds nothing to the graph, and otherwise it adds the
// shape arithmetic that an ONNX exporter would have written.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/tflite/translation.h"
#include "ops/math/binary.h"
#include "ops/tensor/pad.h"

namespace rq::tflite {

/// An integer, such as an extent, a position or an amount of padding.
class Size {
 public:
  Size(int64_t number) : number_(number) {}
  /// `value` is i64 [1].
  Size(Translation& node, ValueId value) : node_(&node), value_(value) {}

  bool known() const { return node_ == nullptr; }
  /// Only for a known size.
  int64_t number() const { return number_; }
  bool is(int64_t number) const { return known() && number_ == number; }
  /// Unknown if it is computed or negative.
  Dim dim() const { return known() && number_ >= 0 ? Dim(number_) : Dim(); }
  /// As i64 [1].
  ValueId value(Translation& node) const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  /// Rounds toward 0.
  friend Size operator/(const Size& a, const Size& b);
  friend Size min(const Size& a, const Size& b);
  friend Size max(const Size& a, const Size& b);

  /// True only if they are sure to be equal.
  bool operator==(const Size&) const = default;

 private:
  static Size computed(ops::BinaryFunction function, const Size& a, const Size& b);

  Translation* node_ = nullptr;
  ValueId value_ = ValueId::none;
  int64_t number_ = 0;
};
using Sizes = std::vector<Size>;

std::string to_text(const Size& size);
inline Size clamp(const Size& size, const Size& low, const Size& high) { return min(max(size, low), high); }
/// Of the entries from `first` up to, but without, `last`.
Size product(const Sizes& sizes, int64_t first, int64_t last);
bool all_known(const Sizes& sizes);
/// Only if all are known.
Extents numbers_of(const Sizes& sizes);
Shape shape_for(const Sizes& sizes);

/// The extents of a value.
Sizes sizes_of(Translation& node, ValueId value);
Size size_of(Translation& node, ValueId value, int axis);
/// The integers in an input, whose count must be known. `what` names them in messages.
Sizes sizes_in(Translation& node, int index, std::string_view what);
Size size_in(Translation& node, int index, std::string_view what);
/// The first output's shape, which the list in input `index` gives. Where that is computed and the file
/// declares every extent, it is the declared one, unless `has_given_sizes`.
Sizes shape_from(Translation& node, int index);
/// From a pair of amounts for each of `count` axes: all the leading ones, then all the trailing ones.
Sizes borders_in(Translation& node, int index, int count);

/// As an i64 list.
ValueId list_of(Translation& node, const Sizes& sizes);
/// 0, 1, ..., count - 1, as i64.
ValueId add_positions(Translation& node, const Size& count);

/// One entry may be -1. If only one is computed, the others decide it.
ValueId reshaped(Translation& node, ValueId value, const Sizes& shape);
/// Reshapes `value`. Unlike `reshaped`, it uses every computed entry, so a run fails if one is wrong.
ValueId with_checked_shape(Translation& node, ValueId value, const Sizes& shape);
ValueId expanded(Translation& node, ValueId value, const Sizes& shape);
/// The positions from `starts` up to `ends` on `axes`, by the rules of `ops::Slice`.
ValueId sliced(Translation& node, ValueId value, const Axes& axes, const Sizes& starts, const Sizes& ends,
               const Extents& steps = {});
ValueId padded(Translation& node, ops::Pad op, const Sizes& amounts, std::vector<ValueId> operands);

}  // namespace rq::tflite
