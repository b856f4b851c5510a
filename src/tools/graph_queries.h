// What the tools read from a graph's structure.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace rq::comparing {

/// For each value, whether it depends on the data in the inputs and not only on their shapes.
std::vector<bool> data_values(const Graph& graph);

/// Between floats and integers, or between two quantizations. Not one that also computes its scale.
bool is_conversion(const Node& node);
/// It only selects or rearranges the elements of its first operand.
bool is_copy(const Node& node);

/// The value that this one is a copy or a conversion of, at no great distance. Otherwise itself.
ValueId source_of_copies(const Graph& graph, ValueId value);

/// If this value is a copy of a softmax's result, that softmax's operand. Otherwise itself. A confident
/// softmax hides the error of its logits, so errors are measured on those.
ValueId logits_of(const Graph& graph, ValueId value);

/// The file's node that it stands for, or else the name of its result.
Origin origin_of(const Graph& graph, const Node& node);
/// The file's name for it, or that of the node that makes it.
std::string name_of(const Graph& graph, ValueId value);

struct TensorRange {
  double low = 0;
  double high = 0;
  /// The distance between two stored values, or 0 for floats.
  double step = 0;
};

/// What a tensor of floats or with one scale can hold, given the bounds in the node that makes it.
std::optional<TensorRange> representable_range(const Graph& graph, ValueId value);

/// The axis of the channels, as a convolution shortly before it tells. Negative counts from the back.
int channel_axis(const Graph& graph, ValueId value);

}  // namespace rq::comparing
