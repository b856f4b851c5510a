// Two formats round differently, and a deep network magnifies that to many steps. So the bound is a share of
// the output's range: one for any single value, and a smaller one for all of them together.
#include "tools/convert/bound.h"

#include <cmath>

#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/math/top_k.h"
#include "ops/math/unary.h"
#include "tools/graph_queries.h"

namespace rq {
namespace {

constexpr double bound_on_one_value = 0.5;
constexpr double bound_on_root_mean_square = 0.15;
constexpr double bound_on_changed_choices = 0.1;

double steps_in(const Type& type) {
  const IntegerRange range = range_of(type.dtype);
  return static_cast<double>(range.max - range.min);
}

/// The value itself, and those that it is a copy, a conversion or a cast of.
std::vector<ValueId> forms_of(const Graph& graph, ValueId value) {
  std::vector<ValueId> forms = {value};
  while (const Node* node = graph.producer(forms.back())) {
    if (!comparing::is_copy(*node) && !comparing::is_conversion(*node) && !node->op.is<ops::Cast>()) break;
    forms.push_back(node->operands[0]);
  }
  return forms;
}

bool is_choice(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  return graph.type(value).dtype == DType::boolean ||
         (node != nullptr &&
          (node->op.is<ops::ArgExtreme>() || (node->op.is<ops::TopK>() && value != node->results[0])));
}

/// In real numbers, or 0 if the graph does not say.
double real_range_of(const Graph& graph, ValueId value) {
  const Type& type = graph.type(value);
  if (is_narrow_integer(type.dtype) && type.quantization.is_per_tensor())
    return steps_in(type) * std::abs(type.quantization.scale());
  const Node* node = graph.producer(value);
  if (node == nullptr) return 0;
  const auto* unary = node->op.as<ops::Unary>();
  const auto* softmax = node->op.as<ops::Softmax>();
  const bool is_probability = (unary != nullptr && unary->function == ops::UnaryFunction::sigmoid) ||
                              (softmax != nullptr && !softmax->logarithm);
  return is_probability ? 1 : 0;
}

}  // namespace

OutputDifference tally_for_output(const Graph& graph, size_t index) {
  const Port& port = graph.outputs()[index];
  const Type& type = graph.type(port.value);
  const std::vector<ValueId> forms = forms_of(graph, port.value);
  OutputDifference output{.name = port.name};
  output.holds_choices = std::ranges::any_of(forms, [&](ValueId form) { return is_choice(graph, form); });
  if (is_narrow_integer(type.dtype)) output.declared_range = steps_in(type);
  for (const ValueId form : forms) {
    if (is_float(type.dtype) && output.declared_range == 0)
      output.declared_range = real_range_of(graph, form);
  }
  return output;
}

std::optional<std::string> excess_of(const OutputDifference& output) {
  if (output.differing == 0) return std::nullopt;
  const std::string name = "output " + quote(output.name);
  const auto values = static_cast<double>(output.values);
  if (output.holds_choices) {
    if (static_cast<double>(output.differing) <= bound_on_changed_choices * values) return std::nullopt;
    return rq::format("{} has {} of {} values changed, where the bound is {:.0f}%", name,
                      grouped(output.differing), grouped(output.values), 100 * bound_on_changed_choices);
  }
  if (std::isinf(output.largest)) return name + " is NaN or infinite in only one of the two models";
  const double range =
      std::max(output.declared_range, std::max(output.highest, 0.0) - std::min(output.lowest, 0.0));
  const auto past = [&](std::string_view how, double difference, double bound) {
    return rq::format("{} differs by {:.3g}{} {}, where the bound is {:.0f}% of its range of {:.5g}", name,
                      difference, output.in_steps ? " steps" : "", how, 100 * bound, range);
  };
  if (output.largest > bound_on_one_value * range)
    return past("in one value", output.largest, bound_on_one_value);
  const double root_mean_square = std::sqrt(output.squared_differences / values);
  if (root_mean_square > bound_on_root_mean_square * range)
    return past("in the root mean square", root_mean_square, bound_on_root_mean_square);
  return std::nullopt;
}

}  // namespace rq
