#include "formats/tflite/given_values.h"

#include <algorithm>

namespace rq::tflite {

bool GivenValues::decide(const Graph& graph, ValueId value) {
  while (known_.size() <= static_cast<size_t>(value))
    known_.push_back(follow(graph, static_cast<ValueId>(known_.size())));
  return known(value).of_elements;
}

GivenValues::Dependence GivenValues::known(ValueId value) const {
  const auto index = static_cast<size_t>(value);
  return index < known_.size() ? known_[index] : Dependence{};
}

GivenValues::Dependence GivenValues::follow(const Graph& graph, ValueId value) const {
  const Node* node = graph.producer(value);
  if (node == nullptr) return {.of_elements = !graph[value].constant};
  Dependence any;
  bool reads_static = true;
  for (const ValueId read : node->reads()) {
    any = {any.of_elements || known(read).of_elements, any.of_shape || known(read).of_shape};
    reads_static = reads_static && graph.type(read).is_static();
  }
  if (node->op.kind() == Kind::shape_query) return {.of_elements = any.of_shape};
  // If static operands leave the shape open, it is their elements that decide it.
  const auto is_given = [&](const AttributeInput& input) { return known(input.value).of_elements; };
  const bool of_shape = any.of_shape || (reads_static && any.of_elements) ||
                        std::ranges::any_of(node->attribute_inputs, is_given);
  return {any.of_elements, of_shape && !graph.type(value).is_static()};
}

}  // namespace rq::tflite
