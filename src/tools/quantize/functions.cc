#include "tools/quantize/functions.h"

#include <cmath>
#include <set>

#include "ir/builder.h"
#include "ir/interpreter.h"

namespace rq::quantizing {
namespace {

/// Rising. They are close together where activations bend, and reach far out.
std::vector<float> trial_arguments() {
  std::vector<float> points = {-1e4F, -1e3F, -300, -100, -50, 50, 100, 300, 1e3F, 1e4F};
  for (int i = -384; i <= 384; ++i) points.push_back(static_cast<float>(i) / 16);
  std::ranges::sort(points);
  return points;
}

/// Where `results` differ from those at the two ends.
Interval varying_part(std::span<const float> points, std::span<const float> results) {
  if (!std::ranges::all_of(results, [](float each) { return std::isfinite(each); })) return {};
  const auto [least, most] = std::ranges::minmax(results);
  const float tolerance = 2e-4F * std::min(most - least, 1.0F);
  size_t low = 0;
  size_t high = points.size() - 1;
  while (low < high && std::abs(results[low + 1] - results.front()) < tolerance) ++low;
  while (high > low && std::abs(results[high - 1] - results.back()) < tolerance) --high;
  Interval part;
  if (low > 0) part.low = std::min(points[low], 0.0F);
  if (high + 1 < points.size()) part.high = std::max(points[high], 0.0F);
  return part;
}

}  // namespace

Functions::Functions(const Graph& graph) : graph_(graph), arguments_(graph.value_count(), ValueId::none) {
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if (node.op.kind() != Kind::elementwise || !node.attribute_inputs.empty() ||
        graph.type(node.result()).dtype != DType::f32)
      continue;
    std::set<ValueId> sources;
    for (const ValueId operand : node.reads()) {
      if (graph[operand].constant && graph.type(operand).element_count() == 1) continue;
      const ValueId earlier = arguments_[index_of(operand)];
      sources.insert(earlier != ValueId::none ? earlier : operand);
    }
    if (sources.size() == 1 && graph.type(*sources.begin()).dtype == DType::f32)
      arguments_[index_of(node.result())] = *sources.begin();
  }
}

bool Functions::is_read_outside(ValueId value) const {
  return graph_[value].output_uses > 0 || std::ranges::any_of(graph_[value].readers, [&](NodeId reader) {
           return !contains(graph_[reader]) && graph_[reader].op.kind() != Kind::shape_query;
         });
}

Interval Functions::unsaturated_interval(ValueId value) const {
  if (is_read_outside(value) || arguments_[index_of(value)] != ValueId::none) return {};
  const std::vector<float> points = trial_arguments();
  const Tensor arguments = Tensor::list(points);
  Graph function;
  std::map<ValueId, ValueId> copies = {{value, function.add_input("x", arguments.type())}};
  std::set<NodeId> waiting(graph_[value].readers.begin(), graph_[value].readers.end());
  while (!waiting.empty()) {
    const Node& node = graph_[waiting.extract(waiting.begin()).value()];
    if (argument_of(node) != value) continue;
    waiting.insert(graph_[node.result()].readers.begin(), graph_[node.result()].readers.end());
    std::vector<ValueId> operands = node.operands;
    for (ValueId& operand : operands) {
      const Tensor* single = graph_.constant(operand);
      operand = single != nullptr
                    ? function.add_constant(single->retyped(single->type().with_shape(Shape::scalar())))
                    : copies.at(operand);
    }
    copies[node.result()] = Builder(function).add(node.op, operands);
    if (is_read_outside(node.result())) function.add_output({}, copies[node.result()]);
  }
  function.prune_and_sort();
  Interval all{0, 0};
  for (const Tensor& results : interpret(function, {&arguments, 1})) {
    const Interval part = varying_part(points, results.view().as<float>());
    all = hull(all, part);
  }
  return all;
}

}  // namespace rq::quantizing
