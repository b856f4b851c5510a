#include <numeric>

#include "ir/rewrite.h"
#include "ops/quant/lookup.h"
#include "ops/quant/quantize.h"
#include "passes/lowering/editing.h"
#include "passes/lowering/lowering.h"

namespace rq {
namespace {

using namespace ops;

constexpr int64_t byte_values = 256;

/// The index of the one operand that is not a single constant, if the node is a function from bytes to bytes.
std::optional<size_t> byte_argument(const Graph& graph, const Node& node) {
  if (node.op.is<Lookup>() || !(node.op.kind() == Kind::elementwise || node.op.is<Requantize>()))
    return std::nullopt;
  std::optional<size_t> argument;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Tensor* constant = graph.constant(node.operands[i]);
    if (node.operands[i] == ValueId::none || (constant != nullptr && constant->type().element_count() == 1))
      continue;
    if (std::exchange(argument, i)) return std::nullopt;
  }
  if (!argument) return std::nullopt;
  const Type& x = graph.type(node.operands[*argument]);
  const Type& y = graph.type(node.result());
  // Plain integer operators stay as they are, since some values, such as a divisor of 0, would fail.
  const bool is_total = x.quantization.is_per_tensor() || node.operands.size() == 1;
  return is_8_bit(x.element) && is_8_bit(y.element) && x.quantization.size() <= 1 && is_total &&
                 x.shape == y.shape
             ? argument
             : std::nullopt;
}

/// The node's result for each value of its argument.
Tensor tabulate(const Graph& graph, const Node& node, size_t argument) {
  const Tensor domain =
      Tensor::make(graph.type(node.operands[argument]).with_shape({byte_values}), [](const View& values) {
        const std::span<uint8_t> bytes = values.as<uint8_t>();
        std::iota(bytes.begin(), bytes.end(), static_cast<uint8_t>(range_of(values.element()).min));
      });
  std::vector<Tensor> scalars(node.operands.size());
  std::vector<ConstView> operands(node.operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    const Tensor* constant = graph.constant(node.operands[i]);
    if (i == argument) {
      operands[i] = domain.view();
    } else if (constant != nullptr) {
      scalars[i] = constant->retyped(constant->type().with_shape(Shape::scalar()));
      operands[i] = scalars[i].view();
    }
  }
  return Tensor::make(graph.type(node.result()).with_shape({byte_values}),
                      [&](const View& table) { node.op.evaluate({operands, {&table, 1}}); });
}

Rule tabulate_byte_function() {
  const Pattern function = result_of(nullptr, {});
  return {"tabulate-byte-function", function,
          [=](const Match& m) { return byte_argument(m.graph(), m.node(function)).has_value(); },
          [=](const Match& m, Builder& b) {
            const Node& node = m.node(function);
            const size_t argument = byte_argument(m.graph(), node).value_or(0);
            return b.add(Lookup{},
                         {node.operands[argument], b.constant(tabulate(m.graph(), node, argument))});
          }};
}

Rule compose_tables() {
  const Pattern x = any_value();
  const Pattern inner = constant_value();
  const Pattern outer = constant_value();
  return {"compose-tables",
          op<Lookup>(op<Lookup>(x, inner).shared(), outer),
          {},
          [=](const Match& m, Builder& b) {
            const Tensor table =
                Tensor::make(m.type(outer).with_shape(m.type(inner).shape), [&](const View& entries) {
                  Lookup().evaluate(
                      {std::array{m.constant(inner).view(), m.constant(outer).view()}, {&entries, 1}});
                });
            return b.add(Lookup{}, {m[x], b.constant(table)});
          }};
}

Rule drop_identity_table() {
  const Pattern x = any_value();
  const Pattern table = constant_value();
  return {"drop-identity-table", op<Lookup>(x, table),
          [=](const Match& m) {
            const ConstView entries = m.constant(table).view();
            if (entries.element() != m.type(x).element || !is_8_bit(entries.element())) return false;
            int64_t same = 0;
            while (same < entries.size() && entries.integer(same) == range_of(entries.element()).min + same)
              ++same;
            return same == entries.size();
          },
          [=](const Match& m, Builder& b) {
            return m.type(table).quantization == m.type(x).quantization
                       ? m[x]
                       : b.add(Reinterpret{}, {m[x]}, m.type(table).encoding());
          }};
}

}  // namespace

void merge_tables(Graph& graph) {
  static const Rule rules[] = {compose_tables(), drop_identity_table(), tabulate_byte_function()};
  apply_rules(graph, rules);
}

}  // namespace rq
