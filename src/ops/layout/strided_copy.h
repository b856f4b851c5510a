// What any chain of transposes, slices and reshapes comes to once its shapes are known.
#pragma once

#include <optional>

#include "ir/op.h"

namespace rq::ops {

/// Reads the operand's elements at offset + position . strides, for each position within `counts` in
/// row-major order, and gives them the shape `shape`. Where the operand has several scales, the result's are
/// declared.
struct StridedCopy {
  static constexpr Signature signature{
      .name = "strided_copy", .summary = "Merged transposes, slices and reshapes", .kind = Kind::movement};
  int64_t offset = 0;
  Extents counts{};
  Extents strides{};
  Extents shape{};

  /// The same copy with as few counts as possible.
  StridedCopy simplified() const;
  /// Whether it reads all `size` elements of its operand in order.
  bool is_identity(int64_t size) const;
  /// The one copy that does this and then `next`, if there is one.
  std::optional<StridedCopy> then(const StridedCopy& next) const;

  void fields(Fields& visit) {
    visit("offset", offset);
    visit("counts", counts);
    visit("strides", strides);
    visit("shape", shape);
  }
  void infer_encoding(Relation& relation) const;
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  std::vector<StridedRead> strided_reads(const Extents& operand, std::span<const Extents> results) const;
  bool cut_batch(const Relation& relation, int64_t parts);
};

}  // namespace rq::ops
