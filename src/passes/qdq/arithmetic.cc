// QDQ groups that compute on the integers and rescale once. Each stays within one step of the float operator,
// and a rule declines where the scales would not allow that.

#include <cmath>

#include "numerics/float_math.h"
#include "numerics/rounding.h"
#include "ops/math/binary.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/nn/pool.h"
#include "ops/nn/quantized_prelu.h"
#include "ops/nn/resize.h"
#include "ops/quant/binary.h"
#include "ops/quant/table_softmax.h"
#include "passes/qdq/float_reasons.h"
#include "passes/qdq/group.h"
#include "passes/qdq/rules.h"

namespace rq::qdq {
namespace {

/// The most that two stored values can differ by.
double span_of(const Type& type) { return std::ldexp(1.0, bits_of(type.dtype)) - 1; }

/// The error, in steps of the result, that fixed-point weights may add before the last rounding.
constexpr double weight_error_limit = 0.5;

// The operand with the larger scale is multiplied by a power of two, and the other by the nearest integer to
// its share of that. With 22 bits, two 8-bit terms sum to less than 2^31.
ValueId form_sum(const QdqGroup& group, Graph& graph, bool subtract) {
  const double a = group.operand(0).quantization.scale();
  const double b = group.operand(1).quantization.scale();
  const double span = std::max(span_of(group.operand(0)), span_of(group.operand(1)));
  const double step = std::ldexp(std::max(std::abs(a), std::abs(b)), span < 256 ? -22 : -30);
  const double ratio = step / group.result().quantization.scale();
  if (step == 0 || span * std::abs(ratio) / 2 > weight_error_limit) return ValueId::none;
  const auto times = [&](double scale) {
    return ops::Rescale{Rounding::one_step, {Multiplier::fixed_point(std::nearbyint(scale / step))}};
  };
  return group.replace_with(graph, ops::QuantizedAdd{.subtract = subtract,
                                                     .lhs = times(a),
                                                     .rhs = times(b),
                                                     .rescale = float32_rescale(static_cast<float>(ratio)),
                                                     .clamp = group.clamp()});
}

ValueId form_binary(const QdqGroup& group, Graph& graph) {
  const ops::BinaryFunction function = group.target().op.as<ops::Binary>()->function;
  if (function == ops::BinaryFunction::add || function == ops::BinaryFunction::sub) {
    return form_sum(group, graph, function == ops::BinaryFunction::sub);
  }
  const float product = group.operand(0).quantization.scale() * group.operand(1).quantization.scale();
  const ops::Rescale rescale = float32_rescale(product / group.result().quantization.scale());
  if (!rescale) return ValueId::none;
  if (function == ops::BinaryFunction::mul) {
    return group.replace_with(graph, ops::QuantizedMul{rescale, group.clamp()});
  }
  // The stored value has to tell the sign.
  const bool is_rectifier = function == ops::BinaryFunction::prelu && keeps_order(group.operand(0));
  if (!is_rectifier || !group.clamp().is_open() || !std::isfinite(group.ratio())) return ValueId::none;
  return group.replace_with(graph, ops::QuantizedPrelu{float32_rescale(group.ratio()), rescale});
}

template <class T>
ValueId form_rescaled(const QdqGroup& group, Graph& graph, T op, float ratio) {
  if (!op.clamp.is_open() || !std::isfinite(ratio)) return ValueId::none;
  op.rescale = float32_rescale(ratio);
  op.clamp = group.clamp();
  return group.replace_with(graph, std::move(op));
}

ValueId form_average_pool(const QdqGroup& group, Graph& graph) {
  return form_rescaled(group, graph, *group.target().op.as<ops::AveragePool>(), group.ratio());
}

ValueId form_reduction(const QdqGroup& group, Graph& graph) {
  const ops::Reduce& reduce = *group.target().op.as<ops::Reduce>();
  if (reduce.function != ops::Reduction::sum && reduce.function != ops::Reduction::mean) return ValueId::none;
  return form_rescaled(group, graph, reduce, group.ratio());
}

/// While the extents are dynamic, four axes are taken for a batch of pictures, of which two axes change.
bool resizes_at_most_two_axes(const ops::Resize& resize, const Shape& from, const Shape& to) {
  if (!resize.axes.empty() && resize.axes.size() <= 2) return true;
  if (resize.sizes.empty() && !resize.scales.empty()) {
    return std::count_if(resize.scales.begin(), resize.scales.end(), [](float each) { return each != 1; }) <=
           2;
  }
  if (!from.ranked()) return false;
  int may_change = 0;
  int changes = 0;
  for (int axis = 0; axis < from.rank(); ++axis) {
    const Dim after = to.rank() == from.rank() ? to[axis] : Dim();
    may_change += from[axis].known() && from[axis] == after ? 0 : 1;
    changes += from[axis].may_equal(after) ? 0 : 1;
  }
  return (from.rank() == 4 ? changes : may_change) <= 2;
}

// Each of the two weights is off by at most 2^-(bits + 1). With 11 bits an 8-bit sum stays below 2^31.
ValueId form_linear_resize(const QdqGroup& group, Graph& graph) {
  constexpr int fewest_bits = 11;
  ops::Resize resize = *group.target().op.as<ops::Resize>();
  if (resize.mode != ops::ResizeMode::linear ||
      !resizes_at_most_two_axes(resize, group.operand(0).shape, group.result().shape)) {
    return ValueId::none;
  }
  const double span = span_of(group.operand(0)) * std::abs(group.ratio());
  for (int bits = fewest_bits; bits <= ops::Resize::most_fraction_bits; ++bits) {
    if (std::ldexp(span, -bits) > weight_error_limit) continue;
    resize.mode = ops::ResizeMode::linear_fixed;
    resize.fraction_bits = bits;
    return form_rescaled(group, graph, resize, std::ldexp(group.ratio(), -2 * bits));
  }
  return ValueId::none;
}

// The largest value of a row has the exponential 2^30, so each entry is off by at most 2^-31 of the sum.
// A row adds up those errors.
ValueId form_softmax(const QdqGroup& group, Graph& graph) {
  const ops::Softmax& softmax = *group.target().op.as<ops::Softmax>();
  const float step = softmax.beta * group.operand(0).quantization.scale();
  const float multiplier = 1 / group.result().quantization.scale();
  const Shape& shape = group.operand(0).shape;
  const Dim row = shape.rank() > 0 ? shape[normalize_axis(softmax.axis, shape.rank())] : Dim();
  const auto entries = static_cast<float>(std::max<int64_t>(row.known() ? row.extent() : 0, 4));
  if (softmax.logarithm || !std::isfinite(step) || step < 0 || entries * std::abs(multiplier) > 0x1p30F) {
    return ValueId::none;
  }
  std::vector<int32_t> table(size_t{1} << bits_of(group.operand(0).dtype));
  for (size_t difference = 0; difference < table.size(); ++difference) {
    const float exponential = float_math::exp(-step * static_cast<float>(difference));
    table[difference] = static_cast<int32_t>(round_ties_even(exponential * 0x1p30));
    if (table[difference] == 0) break;
  }
  return group.replace_with(graph,
                            ops::TableSoftmax{softmax.axis, softmax.through_last, multiplier, group.clamp()},
                            Tensor::list(table));
}

template <class T>
bool is_on_activations(const Graph& graph, const Node& node) {
  return node.op.is<T>() && std::all_of(node.operands.begin(), node.operands.end(), [&](ValueId operand) {
           const ValueId integers = quantized_source(graph, operand);
           return integers != ValueId::none && is_activation(graph.type(integers));
         });
}

/// `form` returns the QDQ group's result, or `none` to decline.
template <class T>
Rule group_rule(std::string_view name, ValueId (*form)(const QdqGroup&, Graph&)) {
  return {.name = name,
          .pattern = final_quantize(sole_result(is_on_activations<T>)),
          .to = [form](const Match& match, Builder& builder) {
            const QdqGroup group(match);
            const ValueId result = form(group, builder.graph());
            if (result == ValueId::none && group.target().declined == nullptr)
              decline(builder.graph(), group.target().result(), FloatReason::no_rule);
            return result == ValueId::none ? match.root() : result;
          }};
}

}  // namespace

std::vector<Rule> arithmetic_rules() {
  return {group_rule<ops::Binary>("form-binary", form_binary),
          group_rule<ops::AveragePool>("form-average-pool", form_average_pool),
          group_rule<ops::Reduce>("form-reduction", form_reduction),
          group_rule<ops::Resize>("form-linear-resize", form_linear_resize),
          group_rule<ops::Softmax>("form-softmax", form_softmax)};
}

}  // namespace rq::qdq
