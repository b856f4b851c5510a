#include "backends/nnapi/curves.h"

#include <cmath>

#include "backends/nnapi/refusals.h"
#include "ops/quant/lookup.h"

namespace rq::nnapi {

std::optional<Curve> Curve::of(const Graph& graph, const Node& node) {
  if (!node.op.is<ops::Lookup>()) return std::nullopt;
  const Type& x = graph.type(node.operands[0]);
  const Tensor* table = graph.constant(node.operands[1]);
  if (table == nullptr || !is_8_bit(x.element) || !is_8_bit(table->type().element)) return std::nullopt;
  return Curve(x, *table);
}

double Curve::argument(int entry) const {
  return static_cast<double>(range_of(x_.element).min + entry - x_.quantization.zero_point()) *
         x_.quantization.scale();
}

double Curve::value(int entry) const {
  const Quantization& y = result().quantization;
  return static_cast<double>(stored(entry) - y.zero_point()) * y.scale();
}

bool Curve::follows(FunctionRef<double(double)> function, IntegerRange bounds) const {
  const Quantization& y = result().quantization;
  for (int entry = 0; entry < entries; ++entry) {
    const double ideal = std::clamp(function(argument(entry)) / y.scale() + y.zero_point(),
                                    static_cast<double>(bounds.min), static_cast<double>(bounds.max));
    if (!(std::abs(ideal - static_cast<double>(stored(entry))) < 1.5)) return false;
  }
  return true;
}

std::optional<Activation> Curve::activation() const {
  static constexpr Activation activations[] = {
      {&operations::logistic, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {&operations::tanh, [](double x) { return std::tanh(x); }},
      {&operations::hard_swish, [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }},
  };
  for (const Activation& each : activations) {
    if (follows([&](double x) { return each.function(x); }, range_of(result().element))) return each;
  }
  return std::nullopt;
}

std::optional<Type> fixed_result(const OperationKind& kind, Element element) {
  const auto lowest = static_cast<int32_t>(range_of(element).min);
  if (&kind == &operations::tanh) return Type{element, {}, Quantization::per_tensor(0x1p-7F, lowest + 128)};
  if (&kind != &operations::logistic && &kind != &operations::softmax) return std::nullopt;
  return Type{element, {}, Quantization::per_tensor(0x1p-8F, lowest)};
}

void need_fixed_result(const OperationKind& kind, const Type& result) {
  check_activation(result);
  const std::optional<Type> fixed = fixed_result(kind, result.element);
  if (!fixed || *fixed == result.encoding()) return;
  refuse("fixed-result",
         rq::format("the result of {} has the scale and zero point {}, and this one has {}", kind.name,
                    fixed->quantization, result.quantization),
         "give the result those parameters");
}

}  // namespace rq::nnapi
