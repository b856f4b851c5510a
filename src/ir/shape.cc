#include "ir/shape.h"

#include <algorithm>

#include "base/checked.h"

namespace rq {
namespace {

Dim broadcast_dim(const Dim& a, const Dim& b) {
  if (a.is(1)) return b;
  if (b.is(1) || a == b) return a;
  // A dynamic dimension may turn out to be 1, so only a number on the other side decides.
  if (!a.known() && !b.known()) return {};
  return a.known() ? a : b;
}

}  // namespace

Dim::Dim(int64_t extent) : extent_(extent) {
  if (extent < 0) fail("expected an extent of 0 or more, found {}", extent);
}

Dim Dim::named(std::string name) {
  Dim dim;
  dim.name_ = std::move(name);
  return dim;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return checked_add(a.extent(), b.extent());
  if (a.is(0)) return b;
  return b.is(0) ? a : Dim();
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return checked_mul(a.extent(), b.extent());
  if (a.is(1)) return b;
  return b.is(1) ? a : Dim();
}

Shape::Shape(std::vector<Dim> dims) : dims_(std::move(dims)), ranked_(true) {
  require(dims_.size() <= limits::rank, "expected at most {} axes, found {}", limits::rank, dims_.size());
}

Shape::Shape(const Extents& extents) : dims_(extents.begin(), extents.end()), ranked_(true) {}

Shape Shape::of_rank(int64_t rank) {
  require(rank >= 0 && rank <= limits::rank, "expected at most {} axes, found {}", limits::rank, rank);
  return {std::vector<Dim>(static_cast<size_t>(rank))};
}

bool Shape::is_static() const {
  return ranked_ && std::all_of(dims_.begin(), dims_.end(), [](const Dim& dim) { return dim.known(); });
}

bool Shape::is_empty() const {
  return std::ranges::any_of(dims_, [](const Dim& dim) { return dim.is(0); });
}

Extents Shape::extents() const {
  if (!is_static()) fail("expected a fully known shape, found {}", *this);
  Extents extents;
  for (const Dim& dim : dims_) extents.push_back(dim.extent());
  return extents;
}

Dim Shape::element_count() const {
  Dim count = ranked_ ? Dim(1) : Dim();
  for (const Dim& dim : dims_) count = count * dim;
  return count;
}

Shape Shape::permuted(const Axes& order) const {
  Shape result = of_rank(order.size());
  for (int axis = 0; axis < order.size(); ++axis) result[axis] = (*this)[order[axis]];
  return result;
}

Dim unify(const Dim& a, const Dim& b) {
  require(a.may_equal(b), "expected an extent of {}, found {}", a, b);
  return a.known() || (!b.known() && !a.name().empty()) ? a : b;
}

Shape unify(const Shape& a, const Shape& b) {
  if (!a.ranked() || !b.ranked()) return a.ranked() ? a : b;
  if (a == b) return a;
  require(a.rank() == b.rank(), "expected the shape {}, found {}", a, b);
  Shape result = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    require(a[axis].may_equal(b[axis]), "expected the shape {}, found {}, which differs on axis {}", a, b,
            axis);
    result[axis] = unify(a[axis], b[axis]);
  }
  return result;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (!a.ranked() || !b.ranked()) return {};
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    Dim& dim = result[axis + result.rank() - shorter.rank()];
    require(dim.is(1) || shorter[axis].is(1) || dim.may_equal(shorter[axis]),
            "the shapes {} and {} do not broadcast", a, b);
    dim = broadcast_dim(dim, shorter[axis]);
  }
  return result;
}

std::string to_text(const Dim& dim) {
  if (dim.known()) return std::to_string(dim.extent());
  return dim.name().empty() ? "?" : escape(dim.name());
}

std::string to_text(const Shape& shape) {
  return shape.ranked() ? "[" + join(shape.dims(), ",") + "]" : "[...]";
}

Shape in_common(const Shape& a, const Shape& b) {
  if (!a.ranked() || !b.ranked() || a.rank() != b.rank()) return {};
  Shape both = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis]) both[axis] = {};
  }
  return both;
}

Shape Shape::matrix_batch() const { return std::vector(dims_.begin(), dims_.end() - std::min(rank(), 2)); }

bool Shape::may_equal(const Shape& other, int but) const {
  bool fits = rank() == other.rank();
  for (int axis = 0; fits && axis < rank(); ++axis) fits = axis == but || dims_[axis].may_equal(other[axis]);
  return fits;
}

bool Shape::may_broadcast_to(const Shape& other) const {
  const auto fits = [](const Dim& own, const Dim& full) { return own.may_equal(1) || own.may_equal(full); };
  return rank() <= other.rank() && std::equal(dims_.rbegin(), dims_.rend(), other.dims_.rbegin(), fits);
}

Shape without_names(Shape shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!shape[axis].known()) shape[axis] = {};
  }
  return shape;
}

}  // namespace rq
