#include "ir/rewrite.h"
#include "ir/sign.h"
#include "ops/layout/as_strided_copy.h"
#include "ops/quant/lookup.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/gather.h"
#include "passes/composites/formulas.h"
#include "passes/lowering/lowering.h"

namespace rq {
namespace {

using namespace ops;

constexpr int64_t byte_values = 256;

Tensor looked_up(const Tensor& x, const Tensor& table) {
  return Tensor::make(table.type().with_shape(x.type().shape), [&](const View& entries) {
    Lookup().evaluate({std::array{x.view(), table.view()}, {&entries, 1}});
  });
}

/// The value that a constant table is applied to, or else the value itself.
ValueId before_table(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  return node != nullptr && node->op.is<Lookup>() && graph[node->operands[1]].constant ? node->operands[0]
                                                                                       : value;
}

/// The tensor that a node is a function of, from bytes to bytes, or `none`. Each operand is a single
/// constant, that tensor, or a table of it, as in x * sigmoid(x).
ValueId byte_argument(const Graph& graph, const Node& node) {
  if (node.op.is<Lookup>() || !node.attribute_inputs.empty() ||
      !(node.op.kind() == Kind::elementwise || node.op.is<Requantize>()))
    return ValueId::none;
  std::vector<ValueId> varying;
  for (const ValueId operand : node.reads()) {
    if (!graph[operand].constant || graph.type(operand).element_count() != 1) varying.push_back(operand);
  }
  if (varying.empty() || (varying.size() > 1 && node.op.is<Requantize>())) return ValueId::none;
  const ValueId argument = varying.size() == 1 ? varying[0] : before_table(graph, varying[0]);
  const Type& y = graph.type(node.result());
  const auto fits = [&](ValueId operand) {
    const Type& x = graph.type(operand);
    // Plain integer operators stay as they are, since some values, such as a divisor of 0, would fail.
    const bool is_total = x.quantization.is_per_tensor() || node.operands.size() == 1;
    return (operand == argument || before_table(graph, operand) == argument) && is_8_bit(x.dtype) &&
           x.quantization.size() <= 1 && is_total && x.shape == y.shape;
  };
  const bool maps_bytes = is_8_bit(graph.type(argument).dtype) && is_8_bit(y.dtype);
  return maps_bytes && std::all_of(varying.begin(), varying.end(), fits) ? argument : ValueId::none;
}

/// The node's result for each value of its argument.
Tensor tabulate(const Graph& graph, const Node& node, ValueId argument) {
  const auto entries_of = [&](ValueId operand) -> Tensor {
    const Type& type = graph.type(operand);
    if (operand == argument) return every_value_of(type);
    if (const Tensor* single = graph.constant(operand))
      return single->retyped(type.with_shape(Shape::scalar()));
    return *graph.constant(graph.producer(operand)->operands[1]);
  };
  std::vector<Tensor> tensors(node.operands.size());
  std::vector<ConstView> operands(node.operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (node.operands[i] == ValueId::none) continue;
    tensors[i] = entries_of(node.operands[i]);
    operands[i] = tensors[i].view();
  }
  return Tensor::make(graph.type(node.result()).with_shape({byte_values}),
                      [&](const View& table) { node.op.evaluate({operands, {&table, 1}}); });
}

Rule tabulate_byte_function() {
  const Pattern function = result_of(nullptr, {});
  return {"tabulate-byte-function", function, {}, [=](const Match& m, Builder& b) {
            const ValueId argument = byte_argument(m.graph(), m.node(function));
            if (argument == ValueId::none) return m.root();
            return b.add(Lookup{}, {argument, b.constant(tabulate(m.graph(), m.node(function), argument))});
          }};
}

// A table goes by the stored values, whatever their scale.
Rule look_past_reinterpret() {
  const Pattern x = any_value();
  const Pattern table = constant_value();
  const Pattern relabelled = op<Reinterpret>(x).shared();
  return {"look-past-reinterpret", op<Lookup>(relabelled, table),
          [=](const Match& m) { return m.type(x).quantization.size() <= 1; },
          [=](const Match& m, Builder& b) { return b.add(Lookup{}, {m[x], m[table]}); }};
}

// TFLite has no operator for a table, so a model spells one as a gather at its bytes, which are first raised
// if they are signed.
Rule gather_as_table() {
  const auto is_bytes = [](const Graph& graph, ValueId value) {
    return is_8_bit(graph.type(value).dtype) && graph.type(value).quantization.size() <= 1;
  };
  const Pattern x = any_value().where(is_bytes);
  const Pattern table = constant_value().where(is_bytes);
  const Pattern origin = constant_value();
  const Pattern widened =
      op<Cast>(x).with<Cast>([](const Cast& cast) { return cast.to == DType::i32 || cast.to == DType::i64; });
  const Pattern gather = op<Gather>(table, formulas::maybe_plus(widened, origin));
  return {"gather-as-table", gather,
          [=](const Match& m) {
            const bool is_raised = m[origin] != ValueId::none;
            if (is_raised && m.type(origin).element_count() != 1) return false;
            const double raised_by = is_raised ? m.constant(origin).view().number(0) : 0;
            return raised_by == static_cast<double>(-range_of(m.type(x).dtype).min) &&
                   m.type(table).shape == Shape{byte_values} && m.type(gather).shape == m.type(x).shape;
          },
          [=](const Match& m, Builder& b) { return b.add(Lookup{}, {m[x], m[table]}); }};
}

Rule compose_tables() {
  const Pattern x = any_value();
  const Pattern inner = constant_value();
  const Pattern outer = constant_value();
  return {"compose-tables",
          op<Lookup>(op<Lookup>(x, inner).shared(), outer),
          {},
          [=](const Match& m, Builder& b) {
            return b.add(Lookup{}, {m[x], b.constant(looked_up(m.constant(inner), m.constant(outer)))});
          }};
}

// Between two tables, as the changes of sign at a model's ends are, a move may as well come first or last.
Rule compose_tables_across_move() {
  const Pattern x = any_value();
  const Pattern inner = constant_value();
  const Pattern outer = constant_value();
  const Pattern move = result_of(nullptr, {op<Lookup>(x, inner)});
  return {"compose-tables-across-move", op<Lookup>(move, outer), {}, [=](const Match& m, Builder& b) {
            const Node& node = m.node(move);
            const auto type_of = [&](ValueId value) -> const Type& { return m.graph().type(value); };
            if (node.operands.size() != 1 || node.results.size() != 1 || !node.attribute_inputs.empty() ||
                !m.type(x).shape.is_static() || !m.type(move).shape.is_static() ||
                as_strided_copies(node, type_of, nullptr).empty())
              return m.root();
            const Op moving = node.op;
            const bool expands = m.type(move).element_count() > m.type(x).element_count();
            const ValueId table = b.constant(looked_up(m.constant(inner), m.constant(outer)));
            if (expands) return b.add(moving, {b.add(Lookup{}, {m[x], table})});
            return b.add(Lookup{}, {b.add(moving, {m[x]}), table});
          }};
}

Rule drop_identity_table() {
  const Pattern x = any_value();
  const Pattern table = constant_value();
  return {"drop-identity-table", op<Lookup>(x, table),
          [=](const Match& m) {
            const ConstView entries = m.constant(table).view();
            if (entries.dtype() != m.type(x).dtype || bits_of(entries.dtype()) < 8) return false;
            int64_t same = 0;
            while (same < entries.size() && entries.integer(same) == range_of(entries.dtype()).min + same)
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
  static const Rule rules[] = {look_past_reinterpret(),      gather_as_table(),     compose_tables(),
                               compose_tables_across_move(), drop_identity_table(), tabulate_byte_function()};
  apply_rules(graph, rules);
}

}  // namespace rq
