// Loops in the generated code, around kernels that each work on one row or one element.
#pragma once

#include "backends/c/site.h"
#include "base/function_ref.h"

namespace rq::c {

/// Where the loops stand: the index on each axis, as an expression.
struct Position {
  std::vector<std::string> indices;

  /// start + indices . strides. Axes past the shorter of the two lists do not count.
  std::string offset(const Extents& strides, int64_t start = 0) const;
  /// `pointer` plus that offset.
  std::string address(const std::string& pointer, const Extents& strides, int64_t start = 0) const;
};

/// Writes a loop for each count but 1, around the code that `body` writes.
void write_loops(Site& site, const Extents& counts, FunctionRef<void(const Position&)> body);

/// The element of an operand at `index`, or its only one.
std::string entry_of(Site& site, size_t operand, const std::string& index);

/// Several tensors that are gone through together, on as few axes as they allow. There is at least one.
struct Walk {
  Walk(const Extents& extents, const std::vector<Extents>& all_strides);

  /// The counts of all axes but the last, which is left to the kernel.
  Extents outer() const { return counts.slice(0, counts.size() - 1); }
  /// Where a row of one of the tensors starts.
  std::string row(const Position& position, size_t tensor, const std::string& pointer,
                  int64_t start = 0) const {
    return position.address(pointer, strides[tensor], start);
  }

  Extents counts;
  std::vector<Extents> strides;
};

}  // namespace rq::c
