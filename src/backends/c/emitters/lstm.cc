// The integer LSTM, as a loop over its steps.
#include "backends/c/emitters/emitters.h"
#include "backends/c/emitters/loops.h"
#include "backends/c/emitters/numbers.h"
#include "ops/nn/fixed_point_lstm.h"

namespace rq::c {
namespace {

using Lstm = ops::FixedPointLstm;

bool has_lstm_kernel(const Site& site, const Lstm& op) {
  for (size_t gate = 0; gate < Lstm::gates; ++gate) {
    if (site.constant(Lstm::biases + gate) == nullptr || !is_safe_bias(site, Lstm::biases + gate)) return false;
  }
  const auto is_usual = [](const ops::Rescale& rescale) { return rescale.rounding == Rounding::two_step; };
  return op.input.rounding == op.recurrent.rounding && is_usual(op.forget) && is_usual(op.admit) && is_usual(op.emit);
}

std::string lstm_record(Site& site, const Lstm& op, const Lstm::Geometry& g) {
  std::vector<Expression> zero_points;
  std::vector<Expression> multipliers;
  for (int i = 0; i < 2 * Lstm::gates; ++i) {
    zero_points.emplace_back(site.type(Lstm::input_weights + i).quantization.zero_point());
    multipliers.push_back(literal((i < Lstm::gates ? op.input : op.recurrent).at(i % Lstm::gates), op.input.rounding));
  }
  const IntegerRange cell = op.cell_clamp.range(Element::i16);
  const int32_t shift = 12 + op.cell_exponent;
  return site.record("lstm", "rq_lstm",
                     {{"depth", g.depth},
                      {"units", g.units},
                      {"x_zero_point", site.type(Lstm::x).quantization.zero_point()},
                      {"zero_points", braced(zero_points)},
                      {"by", wrapped("{", multipliers, 5) + "}"},
                      {"forget", literal(op.forget.at(0), Rounding::two_step)},
                      {"admit", literal(op.admit.at(0), Rounding::two_step)},
                      {"emit", literal(op.emit.at(0), Rounding::two_step)},
                      {"cell_min", cell.min},
                      {"cell_max", cell.max},
                      {"cell_factor", 3 << std::max(shift, 0)},
                      {"cell_shift", std::max(-shift, 0)},
                      {"hidden", output_literal(site.result_type(), {})}});
}

}  // namespace

bool emit_lstm(Site& site) {
  const auto* op = site.op<Lstm>();
  if (op == nullptr || !has_lstm_kernel(site, *op)) return false;
  const Type& x = site.type(Lstm::x);
  const Lstm::Geometry g = op->geometry(x.extents(), site.type(Lstm::hidden).extents());
  const Element bias_element = site.type(Lstm::biases).element;
  std::vector<int64_t> biases;
  std::vector<Expression> weights;
  for (size_t gate = 0; gate < Lstm::gates; ++gate) {
    for (const int64_t bias : site.constant(Lstm::biases + gate)->view().integers()) biases.push_back(bias);
  }
  for (size_t i = Lstm::input_weights; i < Lstm::biases; ++i) weights.emplace_back(site.operand(i));
  const Element sum = sum_element(x.element, Element::i8, std::max(g.depth, g.units));
  const std::string kernel = rq::format("rq_lstm_{}_{}_{}_{}", tag(x.element), tag(sum), tag(bias_element), tag(op->input.rounding));

  const std::string h = site.result(Lstm::last_hidden);
  const std::string c = site.result(Lstm::last_cell);
  site.line(wrapped("const int8_t* const weights[] = {", weights, 6) + "};");
  site.call("rq_copy", {h, site.operand(Lstm::hidden), site.type(Lstm::hidden).byte_count()});
  site.call("rq_copy", {c, site.operand(Lstm::cell), site.type(Lstm::cell).byte_count()});
  write_loops(site, {g.batch, g.steps}, [&](const Position& position) {
    const auto row = [&](const std::string& pointer, int64_t width) {
      return position.address(pointer, {g.rows_per_item * width, g.rows_per_step * width});
    };
    const std::string y = row(site.result(Lstm::sequence), g.units);
    site.call(kernel, {row(site.operand(Lstm::x), g.depth), position.address(h, {g.units}), position.address(c, {g.units}), y,
                       "weights", site.array("biases", bias_element, biases), sigmoid_table(site), lstm_record(site, *op, g)});
    site.call("rq_copy", {position.address(h, {g.units}), y, g.units * bytes_of(x.element)});
  });
  return true;
}

}  // namespace rq::c
