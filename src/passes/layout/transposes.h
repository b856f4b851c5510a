// Changing the layout in one walk, producers first. A node that is given the new layout leaves a transpose
// back behind it. A later node that can work on the operand of such a transpose does so and leaves its own,
// so that transposes sink until they cancel or reach an output.
#pragma once

#include <map>

#include "ir/graph.h"
#include "ops/nn/window.h"
#include "passes/layout/permutations.h"

namespace rq::layout {

/// The order that takes channels-first to channels-last: [0, 2, 3, ..., 1].
Axes channels_last_order(int rank);

/// A convolution or pool in `layout`. Empty if it has that already, and for any other operator.
Op in_layout(const Op& op, ops::Layout layout);

/// The edits of such a walk.
class Transposes {
 public:
  explicit Transposes(Graph& graph) : graph_(graph) {}

  /// Empty unless the value is the result of a transpose that may be moved.
  Axes order_of(ValueId value) const;
  /// How many operands, from the first on, have the layout of the result.
  static size_t laid_out_operands(const Node& node);

  /// Makes a transpose one with any that it follows.
  void merge(const Node& transpose);
  /// Repeats the node, as `permuted`, on what those operands would be transposes of by `order`.
  void rebuild(const Node& node, const Permuted& permuted, const Axes& order);
  /// `moved` takes the name of `old`, and its transpose the readers.
  void replace(ValueId old, ValueId moved, const Axes& order);

 private:
  /// Merges with a transpose before it, and with an equal one made earlier.
  ValueId transposed(ValueId value, Axes order, const Origins& origins = {});

  Graph& graph_;
  std::map<std::pair<ValueId, std::vector<int64_t>>, ValueId> made_;
};

}  // namespace rq::layout
