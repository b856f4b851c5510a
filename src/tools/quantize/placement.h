// Which nodes run in integers, and so which tensors are rounded.
//
// A layer does. A cheaper node does if its operands are integers already and a later layer needs its result
// as integers, since it then saves two conversions. In
//
//   conv -> add -> relu -> conv -> sigmoid -> concat -> output
//
// the add is integer, and the sigmoid and the concatenation are not. So a detector's boxes and scores never
// meet under one scale, and a transformer's normalizations, residual sums and masks stay in float.
#pragma once

#include <functional>
#include <set>

#include "tools/quantize/functions.h"
#include "tools/quantize/layers.h"

namespace rq::quantizing {

struct Placement {
  /// For each node, the width of its operands, or 0 if it takes them as they come.
  std::vector<int> operand_bits;
  /// For each value, the width that all its readers get it in, or 0.
  std::vector<int> stored_bits;
  /// For each node, whether it runs in integers.
  std::vector<bool> is_integer;
  /// Values that must have one scale, such as the parts of a concatenation and its result.
  std::vector<std::vector<ValueId>> shared_scales{};
};

class Placer {
 public:
  /// `masked_inputs` are those of the graph that hold a mask. The others must outlive it.
  Placer(const Graph& graph, const Layers& layers, const Scheme& scheme,
         const std::set<ValueId>& masked_inputs);

  const Functions& functions() const { return functions_; }
  /// A layer that is not in `precisions` stays in float. `mixed_range_concats` stay there unless a layer
  /// reads them.
  Placement place(const Precisions& precisions, const std::set<NodeId>& mixed_range_concats = {}) const;
  /// Every value that is rounded under some choice of precisions, but for constants.
  std::vector<ValueId> rounded_values() const;

 private:
  bool has_integer_kernel(const Node& node) const;
  bool has_rounded_result(NodeId layer) const;
  std::vector<int> available_bits(const Precisions& precisions) const;
  int bits_from_operands(const Node& node, const std::vector<int>& available) const;
  void make_integer(NodeId id, int bits, Placement& placement) const;

  const Graph& graph_;
  const Layers& layers_;
  const Scheme& scheme_;
  Functions functions_;
  /// For each value, whether a mask has gone into it.
  std::vector<bool> is_masked_;
};

/// The operands of f32 that hold a node's values, as opposed to indices, weights or a bias.
std::vector<size_t> value_operands(const Graph& graph, const Node& node, const Layers& layers);

/// It only picks among the values of one operand, so its results have that operand's scale.
bool keeps_scale(const Node& node);

Precisions all_at(const Layers& layers, Precision precision);

}  // namespace rq::quantizing
