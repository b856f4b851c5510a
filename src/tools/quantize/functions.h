// Runs of elementwise nodes that are a function of one tensor, such as x * sigmoid(x). On integers the whole
// run is one table, so nothing inside it is rounded.
#pragma once

#include <algorithm>
#include <limits>

#include "ir/graph.h"

namespace rq::quantizing {

struct Interval {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  bool operator==(const Interval&) const = default;
};

inline Interval hull(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

class Functions {
 public:
  explicit Functions(const Graph& graph);

  /// The tensor that a node's result is a function of, or `none`.
  ValueId argument_of(const Node& node) const { return arguments_[index_of(node.result())]; }
  bool contains(const Node& node) const { return argument_of(node) != ValueId::none; }
  /// Whether a node outside the run, or the caller, reads it.
  bool is_read_outside(ValueId value) const;

  /// The interval outside which the value's readers saturate, so that clipping to it changes nothing. For a
  /// hard swish it is -3 to infinity.
  Interval unsaturated_interval(ValueId value) const;

 private:
  const Graph& graph_;
  std::vector<ValueId> arguments_;
};

}  // namespace rq::quantizing
