// A recurrent layer in floats, as a loop over its steps.
#include "ops/nn/recurrence.h"

#include "backends/c/emitters/emitters.h"
#include "backends/c/emitters/loops.h"
#include "backends/c/emitters/numbers.h"

namespace rq::c {
namespace {

bool emit_recurrence(EmitContext& context, const ops::Recurrence& op) {
  using enum ops::Recurrence::Operand;
  using enum ops::Recurrence::Result;
  if (is_unrolled_recurrence(context.graph(), context.node())) return false;
  const Extents sizes = context.result_type(sequence).extents();
  const int64_t batch = sizes[1];
  const int64_t units = sizes[2];
  const int64_t width = op.gates() * units;
  const auto start = [&](size_t result, size_t first) {
    if (!context.has(first))
      return context.call("rq_fill_f32", {context.result(result), 0.0F, batch * units});
    context.call("rq_copy", {context.result(result), context.operand(first), 4 * batch * units});
  };
  start(last_hidden, first_hidden);
  if (op.cell == ops::Cell::lstm) start(last_cell, first_cell);
  const auto optional = [&](size_t operand) {
    return context.has(operand) ? context.operand(operand) : "NULL";
  };
  context.line(rq::format("const rq_recurrent layer = {};",
                          braced({context.operand(weights), optional(bias), optional(peepholes), units})));
  write_loops(context, {sizes[0], batch}, [&](const Position& step) {
    const auto row = [&](const std::string& pointer, int64_t length) {
      return op.reverse ? step.address(pointer, {-batch * length, length}, (sizes[0] - 1) * batch * length)
                        : step.address(pointer, {batch * length, length});
    };
    const std::string hidden = step.address(context.result(last_hidden), {0, units});
    std::vector<Expression> more;
    if (op.cell == ops::Cell::lstm) more.emplace_back(step.address(context.result(last_cell), {0, units}));
    if (op.cell == ops::Cell::gru) more.emplace_back(context.scratch(DType::f32, units));
    context.call("rq_step_" + word_for(op.cell),
                 {"&layer", row(context.operand(projected), width), hidden, row(context.result(), units)},
                 more);
    context.call("rq_copy", {hidden, row(context.result(), units), 4 * units});
  });
  context.set_cost(sizes[0] * batch * width * (6 * units + 100));
  return true;
}

}  // namespace

bool is_unrolled_recurrence(const Graph& graph, const Node& node) {
  const auto* op = node.op.as<ops::Recurrence>();
  return op != nullptr &&
         (graph.type(node.operands[ops::Recurrence::weights]).dtype != DType::f32 ||
          node.operand(ops::Recurrence::lengths) != ValueId::none || !op->gate_functions.is_usual() ||
          op->gate_functions.coupled || graph.type(node.result()).element_count() == 0);
}

void register_recurrence(EmitterTable& table) { table.add(emit_recurrence); }

}  // namespace rq::c
