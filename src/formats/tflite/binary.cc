// Functions of two or more elements, with broadcasting.
#include "ops/quant/binary.h"

#include <cmath>
#include <numbers>

#include "formats/tflite/arithmetic.h"
#include "formats/tflite/scales.h"
#include "ops/math/elementary.h"
#include "ops/nn/quantized_prelu.h"
#include "ops/quant/quantize.h"
#include "ops/quant/quotient.h"
#include "ops/tensor/reshape.h"

namespace rq::tflite {
namespace {

using ops::BinaryFunction;

/// TFLite has none for integers of more than 16 bits.
bool has_quantized_arithmetic(const Translation& node) {
  const Type& x = node.input_type();
  return x.quantization && bits_of(x.dtype) <= 16;
}

ValueId on_stored_values(Translation& node, BinaryFunction function) {
  return compute(node, function, node.reinterpret(node.input(0), {}), node.reinterpret(node.input(1), {}));
}

ValueId on_real_values(Translation& node, BinaryFunction function) {
  const ValueId a = as_floats(node, node.input(0));
  return compute(node, function, a, as_floats(node, node.input(1)));
}

/// Whether the function of the stored values is the stored result, as it is if the inputs have no scales.
bool scales_cancel(const Translation& node, BinaryFunction function) {
  const Quantization& a = node.input_type(0).quantization;
  const Quantization& b = node.input_type(1).quantization;
  const Quantization y = node.output_type().quantization;
  if (!a && !b) return true;
  for (const Quantization* each : {&a, &b, &y}) {
    if (each->is_per_axis() || each->zero_point() != 0) return false;
  }
  if (function == BinaryFunction::mul) return a.scale() * b.scale() == y.scale();
  const bool is_linear = function == BinaryFunction::add || function == BinaryFunction::sub;
  return a.scale() == b.scale() && a.scale() == y.scale() && (is_linear || a.scale() == 1);
}

/// Translates the operator if TFLite has no quantized arithmetic for it, and says whether it did.
bool translated_as_plain(Translation& node, BinaryFunction function,
                         schema::Activation activation = schema::Activation::none) {
  if (has_quantized_arithmetic(node)) return false;
  if (scales_cancel(node, function)) {
    const ValueId result =
        node.reinterpret(on_stored_values(node, function), node.output_type().quantization);
    node.define(activated(node, result, activation));
  } else {
    node.differs_on_board("It computes on the stored values, and ignores their scales.");
    define_from_floats(node, activated(node, on_real_values(node, function), activation));
  }
  return true;
}

template <BinaryFunction Function>
void plain_only(Translation& node) {
  if (!translated_as_plain(node, Function)) unsupported("quantized inputs");
}

/// For an operator that LiteRT applies to stored values, whatever their scales.
template <BinaryFunction Function>
void plain_or_real(Translation& node) {
  if (!translated_as_plain(node, Function)) define_from_floats(node, on_real_values(node, Function));
}

void quantized_sum(Translation& node, bool subtract, schema::Activation activation) {
  ops::QuantizedAdd op = aligned_sum(node.input_type(0), node.input_type(1), node.output_type(),
                                     sum_headroom(node.input_type().dtype));
  op.subtract = subtract;
  op.clamp = clamp_for(activation, node.output_type());
  node.emit(op, {node.input(0), node.input(1)});
}

void add(Translation& node) {
  const schema::Activation activation = node.options<schema::AddOptions>().activation();
  if (node.input_type().dtype == DType::i32 && activation != schema::Activation::none)
    node.differs_on_board("It ignores the fused activation.");
  if (!translated_as_plain(node, BinaryFunction::add, activation)) quantized_sum(node, false, activation);
}

void subtract(Translation& node) {
  const schema::Activation activation = node.options<schema::SubOptions>().activation();
  if (!translated_as_plain(node, BinaryFunction::sub, activation)) quantized_sum(node, true, activation);
}

void multiply(Translation& node) {
  const schema::Activation activation = node.options<schema::MulOptions>().activation();
  if (translated_as_plain(node, BinaryFunction::mul, activation)) return;
  const Affine a(node.input_type(0));
  const Affine b(node.input_type(1));
  const Affine y(node.output_type());
  node.emit(
      ops::QuantizedMul{rescale_by(a.scale * b.scale / y.scale), clamp_for(activation, node.output_type())},
      {node.input(0), node.input(1)});
}

void divide(Translation& node) {
  const schema::Activation activation = node.options<schema::DivOptions>().activation();
  if (translated_as_plain(node, BinaryFunction::div, activation)) return;
  const DType dtype = node.dtype_among({DType::i8, DType::u8, DType::i16});
  node.dtype_among({dtype}, 1);
  const double ratio = Affine(node.input_type(0)).scale /
                       (Affine(node.input_type(1)).scale * Affine(node.output_type()).scale);
  node.emit(ops::QuantizedDiv{Multiplier::fixed_point(ratio), clamp_for(activation, node.output_type())},
            {node.input(0), node.input(1)});
}

void squared_difference(Translation& node) {
  const auto squared = [&](ValueId x) { return compute(node, BinaryFunction::mul, x, x); };
  if (!has_quantized_arithmetic(node) && scales_cancel(node, BinaryFunction::pow)) {
    node.define(squared(on_stored_values(node, BinaryFunction::sub)));
    return;
  }
  // With zero points, the square of a difference of 16-bit values could leave 32 bits.
  const auto is_centred = [&](int index) { return node.input_type(index).quantization.zero_point() == 0; };
  if (!has_quantized_arithmetic(node) ||
      !(is_8_bit(node.input_type().dtype) || (is_centred(0) && is_centred(1)))) {
    node.differs_on_board("It ignores the scales of such inputs, or refuses the file.");
    define_from_floats(node, squared(on_real_values(node, BinaryFunction::sub)));
    return;
  }
  // The headroom keeps the square within 31 bits.
  const int32_t headroom = is_8_bit(node.input_type().dtype) ? 7 : 0;
  ops::QuantizedAdd op = aligned_sum(node.input_type(0), node.input_type(1), node.output_type(), headroom);
  op.subtract = true;
  op.rescale = rescale_by(1);
  const ValueId difference = node.add(op, {node.input(0), node.input(1)}, {.dtype = DType::i32});
  const double step = std::ldexp(
      2.0 * std::max(Affine(node.input_type(0)).scale, Affine(node.input_type(1)).scale), -headroom);
  node.emit(ops::Requantize{.rescale = rescale_by(step * step / Affine(node.output_type()).scale)},
            {squared(difference)});
}

void prelu(Translation& node) {
  if (translated_as_plain(node, BinaryFunction::prelu)) return;
  const Affine x(node.input_type(0));
  const Affine slope(node.input_type(1));
  const Affine y(node.output_type());
  const ops::QuantizedPrelu op{rescale_by(x.scale / y.scale), rescale_by(x.scale * slope.scale / y.scale)};
  node.emit(op, {node.input(0), node.input(1)});
}

/// The angle of the point (x, y), from that of (|x|, |y|). The sign of a zero counts, and shows in its
/// reciprocal.
void angle(Translation& node) {
  node.dtype_among({DType::f32, DType::f64, DType::f16, DType::bf16});
  const auto number = [&](double value) { return add_scalar(node, node.input_type(), value); };
  const auto with = [&](BinaryFunction function, ValueId a, ValueId b) {
    return compute(node, function, a, b);
  };
  const auto choice = [&](ValueId condition, ValueId a, ValueId b) {
    return node.add(ops::Where{}, {condition, a, b});
  };
  const auto has_sign = [&](ValueId v) {
    const ValueId inverse = with(BinaryFunction::div, number(1), v);
    return with(BinaryFunction::less, with(BinaryFunction::add, v, inverse), number(0));
  };
  const ValueId y = compute(node, ops::UnaryFunction::abs, node.input(0));
  const ValueId x = compute(node, ops::UnaryFunction::abs, node.input(1));
  // Two zeros give 0, and two infinities 1.
  const ValueId slope = choice(with(BinaryFunction::equal, y, x), compute(node, ops::UnaryFunction::sign, y),
                               with(BinaryFunction::div, y, x));
  const ValueId acute = node.add(ops::Elementary{ops::ElementaryFunction::atan}, {slope});
  const ValueId upper =
      choice(has_sign(node.input(1)), with(BinaryFunction::sub, number(std::numbers::pi), acute), acute);
  node.define(choice(has_sign(node.input(0)), compute(node, ops::UnaryFunction::neg, upper), upper));
}

/// Inputs `first` and the next, quantized like the result.
std::pair<ValueId, ValueId> pair_like_result(Translation& node, int first) {
  const Quantization common = node.output_type().quantization;
  const Type& a = node.input_type(first);
  require(common || is_interchangeable(a, node.input_type(first + 1).quantization),
          "expected a result with a scale, since the inputs have different ones, found {}",
          node.output_type());
  return {requantized(node, node.input(first), common), requantized(node, node.input(first + 1), common)};
}

template <BinaryFunction Function>
void extreme_of_two(Translation& node) {
  const auto [a, b] = pair_like_result(node, 0);
  node.define(compute(node, Function, a, b));
}

/// TFLite rounds real values to steps of 1/256 before it compares them. That is followed only where it keeps
/// the steps of both inputs apart.
void compare_inputs(Translation& node, BinaryFunction function) {
  const Quantization& a = node.input_type(0).quantization;
  const Quantization& b = node.input_type(1).quantization;
  const bool is_resolved = std::min(a.scale(), b.scale()) >= 0x1p-8F;
  if (has_quantized_arithmetic(node) && is_8_bit(node.input_type().dtype) && is_resolved) {
    const auto real = [&](int index) {
      const ops::Rescale rescale = rescale_by(Affine(node.input_type(index)).scale);
      return tabulate(node, node.input(index), {.dtype = DType::i32},
                      [&](int32_t v) { return rescale(int64_t{v} * 256); });
    };
    const ValueId first = real(0);
    node.define(compute(node, function, first, real(1)));
    return;
  }
  if (has_quantized_arithmetic(node) && !is_resolved) {
    node.differs_on_board("It takes values that lie within 1/256 of each other for equal.");
  } else if (!has_quantized_arithmetic(node) && a != b) {
    node.differs_on_board("It compares the stored values, and ignores their scales.");
  }
  node.define(a == b ? on_stored_values(node, function) : on_real_values(node, function));
}

template <BinaryFunction Function>
void compare(Translation& node) {
  compare_inputs(node, Function);
}

void choose(Translation& node, ValueId condition) {
  const auto [a, b] = pair_like_result(node, 1);
  node.define(node.add(ops::Where{}, {condition, a, b}));
}

/// In the older form, a list of conditions runs along the first axis.
void select_v1(Translation& node) {
  const int rank = node.input_type(1).shape.rank();
  const bool is_list = node.input_type(0).shape.rank() == 1 && rank > 1;
  choose(node, is_list ? node.add(ops::Unsqueeze{Axes::iota(rank).slice(1, rank)}, {node.input(0)})
                       : node.input(0));
}

}  // namespace

void register_binary(BuiltinTable& table) {
  using enum schema::Builtin;
  table.insert({{ADD, add},
                {ATAN2, angle},
                {DIV, divide},
                {EQUAL, compare<BinaryFunction::equal>},
                {FLOOR_DIV, plain_or_real<BinaryFunction::floor_div>},
                {FLOOR_MOD, plain_or_real<BinaryFunction::floor_mod>},
                {GREATER, compare<BinaryFunction::greater>},
                {GREATER_EQUAL, compare<BinaryFunction::greater_equal>},
                {LESS, compare<BinaryFunction::less>},
                {LESS_EQUAL, compare<BinaryFunction::less_equal>},
                {LOGICAL_AND, plain_only<BinaryFunction::logical_and>},
                {LOGICAL_OR, plain_only<BinaryFunction::logical_or>},
                {MAXIMUM, extreme_of_two<BinaryFunction::max>},
                {MINIMUM, extreme_of_two<BinaryFunction::min>},
                {MUL, multiply},
                {NOT_EQUAL, compare<BinaryFunction::not_equal>},
                {POW, plain_only<BinaryFunction::pow>},
                {PRELU, prelu},
                {SELECT, select_v1},
                {SELECT_V2, [](Translation& node) { choose(node, node.input(0)); }},
                {SQUARED_DIFFERENCE, squared_difference},
                {STABLEHLO_ADD, plain_only<BinaryFunction::add>},
                {STABLEHLO_MAXIMUM, extreme_of_two<BinaryFunction::max>},
                {STABLEHLO_MINIMUM, extreme_of_two<BinaryFunction::min>},
                {STABLEHLO_MULTIPLY, plain_only<BinaryFunction::mul>},
                {SUB, subtract}});
}

}  // namespace rq::tflite
