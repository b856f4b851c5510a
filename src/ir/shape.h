// Shapes, of which any part may be unknown.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "ir/extents.h"

namespace rq {

/// One dimension: a number, a name that the inputs bind, or unknown.
class Dim {
 public:
  Dim() = default;
  /// Fails on a negative extent.
  Dim(int64_t extent);
  static Dim named(std::string name);

  bool known() const { return extent_ >= 0; }
  /// Only for a known dimension.
  int64_t extent() const { return extent_; }
  const std::string& name() const { return name_; }
  bool is(int64_t extent) const { return known() && extent_ == extent; }
  /// False only if both are known and differ.
  bool may_equal(const Dim& other) const { return !known() || !other.known() || extent_ == other.extent_; }

  bool operator==(const Dim&) const = default;

 private:
  int64_t extent_ = -1;
  std::string name_;
};

/// Checked, and unknown if an operand is, except that adding 0 or multiplying by 1 keeps a name.
Dim operator+(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);

class Shape {
 public:
  /// Of unknown rank. A scalar's shape is `Shape::scalar()`.
  Shape() = default;
  Shape(std::initializer_list<Dim> dims) : Shape(std::vector<Dim>(dims)) {}
  Shape(std::vector<Dim> dims);
  Shape(const Extents& extents);
  static Shape scalar() { return {Extents()}; }
  static Shape of_rank(int64_t rank);

  bool ranked() const { return ranked_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  bool is_static() const;
  /// Whether an extent is known to be 0.
  bool is_empty() const;
  const std::vector<Dim>& dims() const { return dims_; }
  const Dim& operator[](int64_t axis) const { return dims_[static_cast<size_t>(axis)]; }
  Dim& operator[](int64_t axis) { return dims_[static_cast<size_t>(axis)]; }
  const Dim& back() const { return dims_.back(); }

  /// Fails unless the shape is static.
  Extents extents() const;
  Dim element_count() const;
  /// Axis k of the result is axis `order[k]` of this.
  Shape permuted(const Axes& order) const;
  /// All but the last two axes: the batch of a stack of matrices.
  Shape matrix_batch() const;

  /// Whether the ranks are equal, and no two known extents differ except on axis `but`.
  bool may_equal(const Shape& other, int but = -1) const;
  /// Whether broadcasting against this may leave `other` as it is.
  bool may_broadcast_to(const Shape& other) const;

  bool operator==(const Shape&) const = default;

 private:
  std::vector<Dim> dims_;
  bool ranked_ = false;
};

/// All that two descriptions of one thing say. A number beats a name, and a name beats nothing; of two names
/// the first stays, and the inputs decide later whether they agree. Fails on a contradiction.
Dim unify(const Dim& a, const Dim& b);
Shape unify(const Shape& a, const Shape& b);

/// What is true of both: each dimension on which they differ is unknown, and so is the rank if that differs.
Shape in_common(const Shape& a, const Shape& b);

Shape without_names(Shape shape);

/// NumPy's rule. Of unknown rank if either is.
Shape broadcast(const Shape& a, const Shape& b);

std::string to_text(const Dim& dim);
std::string to_text(const Shape& shape);

}  // namespace rq
