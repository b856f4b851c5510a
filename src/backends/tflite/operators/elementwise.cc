// Functions of one or two elements.
#include <cmath>

#include "backends/tflite/node_legalizer.h"
#include "backends/tflite/unbiased.h"
#include "ops/nn/quantized_prelu.h"
#include "ops/quant/quotient.h"

namespace rq::tflite {
namespace {

Expr with_sign_of(const Expr& x, const Expr& magnitude) {
  return selected(is_negative(x), -magnitude, magnitude);
}

/// Abramowitz and Stegun's formula 7.1.26, which is off by at most 1.5e-7.
Expr error_function(const Expr& x) {
  const Expr t = x.scalar(1) / (unary(UnaryFunction::abs, x) * 0.3275911 + 1);
  Expr series = t * 1.061405429;
  for (const double coefficient : {-1.453152027, 1.421413741, -0.284496736, 0.254829592})
    series = (series + coefficient) * t;
  return with_sign_of(x, x.scalar(1) - series * unary(UnaryFunction::exp, -(x * x)));
}

Expr unary_function(const ops::Unary& op, const Expr& x) {
  using enum UnaryFunction;
  if (op.function == erf) return error_function(x);
  if (op.function == reciprocal) return x.scalar(1) / x;
  if (op.function == hard_sigmoid) return clamped(x * op.alpha + op.beta, {0, 1});
  if (op.function != softplus && (op.function != elu || op.alpha == 1)) return emit(op, {x});
  const Expr excess = op.function == softplus ? unary(log, unary(exp, -unary(abs, x)) + 1)
                                              : unary(elu, clamped(x, {.max = 0})) * op.alpha;
  return clamped(x, {.min = 0}) + excess;
}

void legalize_unary(const NodeLegalizer& node) {
  const auto& op = node.op<ops::Unary>();
  if (op.function == UnaryFunction::erf)
    node.depart(departure::rounding,
                "TFLite has no error function, so it is a formula that is off by up to 1e-6.");
  node.define_stored(unary_function(op, node.widened_values()));
}

Expr binary_function(BinaryFunction function, const Expr& a, const Expr& b) {
  if (function == BinaryFunction::pow && b.is_constant() && b.size() == 1) {
    const double exponent = b.tensor().view().number(0);
    if (exponent == 0.5 && is_float(a.dtype())) return unary(UnaryFunction::sqrt, a);
    if (exponent == 2) return a * a;
    if (exponent == 3) return a * a * a;
  }
  if (function == BinaryFunction::pow && b.is_constant() && !is_float(b.dtype()) &&
      std::ranges::any_of(b.tensor().view().integers(), [](int64_t each) { return each < 0; }))
    unsupported("a negative integer exponent");
  if (function != BinaryFunction::mod) return binary(function, a, b);
  if (a.dtype() == DType::i32) {
    // The remainder by -1 is that by 1, and the quotient by 1 cannot overflow.
    const bool is_safe = b.is_constant() && std::ranges::count(b.tensor().view().integers(), -1) == 0;
    const Expr by = is_safe ? b : selected(binary(BinaryFunction::equal, b, b.scalar(-1)), b * b, b);
    return a - a / by * by;
  }
  // Between magnitudes the two remainders are the same.
  const Expr dividend = unary(UnaryFunction::abs, a);
  return with_sign_of(a, binary(BinaryFunction::floor_mod, dividend, unary(UnaryFunction::abs, b)));
}

void legalize_binary(const NodeLegalizer& node) {
  const BinaryFunction function = node.op<ops::Binary>().function;
  if (function == BinaryFunction::min || function == BinaryFunction::max)
    return node.define_moved(binary(function, node.moved_operand(0), node.moved_operand(1)));
  // TFLite compares quantized tensors only after rounding them again, so the stored values are compared
  // instead.
  const Expr a = node.widened_values(0);
  node.define_stored(binary_function(function, a, node.widened_values(1)));
}

void legalize_where(const NodeLegalizer& node) {
  node.define_moved(selected(node.operand(0), node.moved_operand(1), node.moved_operand(2)));
}

/// `fits` says that the integer kernel keeps its precision and does not overflow.
void define_arithmetic(const NodeLegalizer& node, BinaryFunction function, const Expr& a, const Expr& b,
                       bool fits, const ops::Rescale& rescale) {
  const bool is_all_regular = node.is_all_regular(2) && is_regular(a.type()) && is_regular(b.type());
  if (is_all_regular && fits) {
    node.note_rounding(rescale);
    if (function == BinaryFunction::mul && gains_bias(a.dtype(), rescale)) {
      const Expr fine = finer_form(a);
      return node.define(quantized_binary(function, fine, finer_form(b), finer_form(node.result())));
    }
    const auto [fused, rest] = node.split_clamp(node.result());
    return node.define(quantized_binary(function, a, b, node.result(), fused), rest);
  }
  const Expr real = dequantized(a);
  const Expr y = binary(function, real, dequantized(b));
  if (is_all_regular) {
    const Graph& graph = y.builder().graph();
    const Builtin builtin = builtin_form(graph, *graph.producer(y.id())).call.builtin;
    node.note_float_island(
        rq::format("{} has no integer kernel for these types and scales", schema::EnumNameBuiltin(builtin)));
  } else {
    node.note_irregular();
  }
  node.define(y);
}

void legalize_quantized_add(const NodeLegalizer& node) {
  const auto& op = node.op<ops::QuantizedAdd>();
  const double step = node.result().quantization.scale();
  const double unit = std::ldexp(op.rescale.at(0).value(), op.headroom) * step;
  // A plain operand or result has no scale that could say what the node's multipliers do.
  const auto scaled = [&](const Expr& x, const ops::Rescale& rescale) {
    return x.quantization() && node.result().quantization ? x : with_scale(x, rescale.at(0).value() * unit);
  };
  const Expr a = scaled(node.operand(0), op.lhs);
  const Expr b = scaled(node.operand(1), op.rhs);
  // TFLite adds in steps of twice the larger scale, shifted right by its headroom.
  const double fine_step = std::ldexp(std::max(a.scale(), b.scale()), 1 - sum_headroom(a.dtype()));
  define_arithmetic(node, op.subtract ? BinaryFunction::sub : BinaryFunction::add, a, b, fine_step < step / 4,
                    op.rescale);
}

/// Whether the product of two operands, shifted left for this multiplier, stays within 32 bits.
bool product_fits(const Expr& x, const ops::Rescale& rescale) {
  return rescale.at(0).exponent <= (is_8_bit(x.dtype()) ? 14 : 0);
}

/// Operand 1, under the scale from which TFLite derives the multiplier of `rescale`.
Expr second_factor(const NodeLegalizer& node, const Expr& first, const ops::Rescale& rescale) {
  return with_scale(node.operand(1),
                    rescale.at(0).value() * node.result().quantization.scale() / first.scale());
}

void legalize_quantized_mul(const NodeLegalizer& node) {
  const ops::Rescale& rescale = node.op<ops::QuantizedMul>().rescale;
  const Expr a = node.operand(0);
  define_arithmetic(node, BinaryFunction::mul, a, second_factor(node, a, rescale), product_fits(a, rescale),
                    rescale);
}

void legalize_quantized_div(const NodeLegalizer& node) {
  define_arithmetic(node, BinaryFunction::div, node.operand(0), node.operand(1), true, {});
}

void legalize_quantized_prelu(const NodeLegalizer& node) {
  const auto& op = node.op<ops::QuantizedPrelu>();
  const Expr x = node.operand(0);
  const Expr slopes = second_factor(node, x, op.negative);
  // TFLite's int16 LEAKY_RELU and ABS are read as this operator, with one int8 slope.
  if (node.is_all_regular(1) && x.dtype() == DType::i16 && slopes.is_constant() && slopes.size() == 1 &&
      can_requantize(x.type(), node.result())) {
    const double alpha = dequantized(slopes).tensor().view().number(0);
    if ((alpha >= 0 && alpha <= 1) || alpha == -1) {
      node.note_rounding(op.negative);
      const BuiltinCall leaky_relu{Builtin::LEAKY_RELU,
                                   BuiltinOptions::of(schema::Options::LeakyReluOptions, alpha)};
      return node.define(emit(alpha < 0 ? BuiltinCall{Builtin::ABS} : leaky_relu, {x},
                              node.result().with_shape(x.type().shape)));
    }
  }
  const bool fits = is_8_bit(x.dtype()) && product_fits(x, op.positive) && product_fits(x, op.negative);
  define_arithmetic(node, BinaryFunction::prelu, x, slopes, fits, op.negative);
}

}  // namespace

void register_elementwise(LegalizerTable& table) {
  table.add<ops::Binary>(legalize_binary);
  table.add<ops::Clip>([](const NodeLegalizer& node) { node.define(node.operand()); });
  table.add<ops::QuantizedAdd>(legalize_quantized_add);
  table.add<ops::QuantizedDiv>(legalize_quantized_div);
  table.add<ops::QuantizedMul>(legalize_quantized_mul);
  table.add<ops::QuantizedPrelu>(legalize_quantized_prelu);
  table.add<ops::Unary>(legalize_unary);
  table.add<ops::Where>(legalize_where);
}

}  // namespace rq::tflite
