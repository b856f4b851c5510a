// Operators that combine many elements: reductions, and normalizations along the last axis.
#include <bit>
#include <cmath>

#include "formats/tflite/arithmetic.h"
#include "formats/tflite/scales.h"
#include "formats/tflite/sizes.h"
#include "ops/math/cumulative.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/math/top_k.h"
#include "ops/nn/fixed_point_l2_normalize.h"
#include "ops/nn/fixed_point_softmax.h"
#include "ops/quant/quantize.h"

namespace rq::tflite {
namespace {

using ops::BinaryFunction;
using ops::Reduction;

/// An axis may be listed more than once.
ops::Reduce reduction_for(const Translation& node, Reduction function) {
  Axes axes;
  for (const int64_t listed : node.integers(1, "axes")) {
    const int axis = normalize_axis(listed, node.input_type().shape.rank());
    if (!axes.contains(axis)) axes.push_back(axis);
  }
  return {.function = function,
          .axes = axes,
          .empty_is_none = axes.empty(),
          .keep_axes = node.options<schema::ReducerOptions>().keep_axes()};
}

template <Reduction Function>
void reduce_rescaling(Translation& node) {
  ops::Reduce op = reduction_for(node, Function);
  if (!node.input_type().quantization) {
    node.define(node.add(op, {node.input()}));
    return;
  }
  op.rescale = rescale_by(Affine(node.input_type()).scale / Affine(node.output_type()).scale);
  node.emit(op, {node.input()});
}

/// An input whose stored values are in the order of the real ones.
ValueId ordered_input(const Translation& node) {
  if (node.input_type().quantization.is_per_axis()) unsupported("an input with several scales");
  return node.input();
}

template <Reduction Function>
void reduce_stored(Translation& node) {
  node.define(node.add(reduction_for(node, Function), {ordered_input(node)}));
}

/// LiteRT rounds a quantized product after each factor. This is the nearest value to the real one.
void reduce_product(Translation& node) {
  if (!node.input_type().quantization) return reduce_stored<Reduction::product>(node);
  define_from_floats(node,
                     node.add(reduction_for(node, Reduction::product), {as_floats(node, node.input())}));
}

template <bool Smallest>
void arg_extreme(Translation& node) {
  const ops::ArgExtreme op{
      .axis = node.integer(1, "axis"), .smallest = Smallest, .to = node.output_type().dtype};
  node.define(node.add(op, {ordered_input(node)}));
}

/// The terms of ADD_N and CUMSUM on int8: the stored values less their zero point.
ValueId centred_terms(Translation& node, ValueId x) {
  return tabulate(node, x, {.dtype = DType::i32}, [](int32_t v) { return v; });
}

/// TFLite Micro sums in steps of 2^-19, which shows in its rounding. In those, 32 bits hold only 16 terms. So
/// a longer sum is cut where the result saturates anyway, and takes coarser steps only if it still has to.
void define_from_sums(Translation& node, ValueId sums, int64_t terms) {
  const Affine x(node.input_type());
  const double ratio = x.scale / Affine(node.output_type()).scale;
  if (node.output_type().dtype != DType::i8) unsupported("a result of {}", node.output_type().dtype);
  if (terms > INT32_MAX / 255) unsupported("a sum of {} terms", terms);
  if (x.zero_point != 0) node.differs_on_board("Its sum is off by the zero point of the input.");
  double largest = 255 * static_cast<double>(terms);
  if (terms > 16) {
    node.differs_on_board("It wraps a sum of more than 4,095 steps.");
    largest = std::min(largest, std::ceil(256 / ratio));
    sums = node.add(ops::Clip{{-largest, largest}}, {sums});
  }
  const int headroom = std::min(19, std::countl_zero(static_cast<uint32_t>(largest)) - 1);
  const ValueId finer = add_scalar(node, {.dtype = DType::i32}, 1 << headroom);
  node.emit(ops::Requantize{.rescale = rescale_by(std::ldexp(ratio, -headroom))},
            {compute(node, BinaryFunction::mul, sums, finer)});
}

void add_n(Translation& node) {
  const bool is_quantized = node.dtype_among({DType::f32, DType::i32, DType::i8}) == DType::i8;
  const auto term = [&](int index) {
    const Type& first = node.input_type(0);
    const Type& type = node.input_type(index);
    require(type.is_static() && first.is_static() ? type == first : type.encoding() == first.encoding(),
            "expected inputs of one type, found {} and {}", first, type);
    return is_quantized ? centred_terms(node, node.input(index)) : node.input(index);
  };
  ValueId sum = term(0);
  for (int i = 1; i < node.input_count(); ++i) sum = compute(node, BinaryFunction::add, sum, term(i));
  if (is_quantized) {
    define_from_sums(node, sum, node.input_count());
  } else {
    node.define(sum);
  }
}

void cumulative_sum(Translation& node) {
  const auto& options = node.options<schema::CumsumOptions>();
  const ops::CumulativeSum op{
      {.axis = node.integer(1, "axis"), .exclusive = options.exclusive(), .reverse = options.reverse()}};
  if (node.dtype_among({DType::f32, DType::i32, DType::i64, DType::i8}) == DType::i8) {
    const Shape& shape = node.input_type().shape;
    const Dim& terms = shape[normalize_axis(op.axis, shape.rank())];
    if (!terms.known()) unsupported("int8 along an axis whose extent is decided at run time");
    define_from_sums(node, node.add(op, {centred_terms(node, node.input())}), terms.extent());
  } else {
    node.define(node.add(op, {node.input()}));
  }
}

/// Whether the result is quantized as the kernel gives it: across its type, or from int16 from 0 upward.
bool check_probabilities(Translation& node) {
  const DType dtype = node.output_type().dtype;
  if (!is_8_bit(dtype) && dtype != DType::i16) unsupported("a result of {}", dtype);
  const bool is_wide = node.input_type().dtype == DType::i16;
  const IntegerRange range = is_wide && dtype == DType::i16 ? IntegerRange{0, INT16_MAX} : range_of(dtype);
  return check_fixed_result(node, 1 / static_cast<float>(range.max - range.min + 1),
                            static_cast<int32_t>(range.min));
}

void softmax(Translation& node) {
  const ops::Softmax op{.beta = node.options<schema::SoftmaxOptions>().beta()};
  if (is_float(node.dtype_among({DType::f32, DType::f16, DType::bf16, DType::i8, DType::u8, DType::i16}))) {
    node.emit(op, {node.input()});
  } else if (check_probabilities(node)) {
    node.emit(ops::FixedPointSoftmax{softmax_multiplier(node.input_type(), op.beta)}, {node.input()});
  } else {
    define_from_floats(node, node.add(op, {as_floats(node, node.input())}));
  }
}

void log_softmax(Translation& node) {
  const ops::Softmax op{.logarithm = true};
  const DType dtype = node.dtype_among({DType::f32, DType::i8, DType::u8});
  if (dtype == DType::f32) {
    node.emit(op, {node.input()});
  } else if (check_fixed_result(node, 0x1p-4F, dtype == DType::i8 ? 127 : 255)) {
    node.emit(ops::FixedPointLogSoftmax{softmax_multiplier(node.input_type(), 1)}, {node.input()});
  } else {
    define_from_floats(node, node.add(op, {as_floats(node, node.input())}));
  }
}

ValueId of_unit_length(Translation& node, ValueId x) {
  const ValueId squares =
      node.add(ops::Reduce{.axes = {-1}, .keep_axes = true}, {compute(node, BinaryFunction::mul, x, x)});
  const ValueId length =
      node.add(ops::Clip{{.min = 1e-6}}, {compute(node, ops::UnaryFunction::sqrt, squares)});
  return compute(node, BinaryFunction::div, x, length);
}

void l2_normalization(Translation& node) {
  if (node.options<schema::L2NormOptions>().activation() != schema::Activation::none)
    unsupported("a fused activation");
  const DType dtype = node.dtype_among({DType::f32, DType::i8, DType::u8});
  if (dtype == DType::f32) {
    node.define(of_unit_length(node, node.input()));
  } else if (check_fixed_result(node, 0x1p-7F, dtype == DType::i8 ? 0 : 128)) {
    node.emit(ops::FixedPointL2Normalize{.headroom = dtype == DType::u8 ? 7 : 0}, {node.input()});
  } else {
    define_from_floats(node, of_unit_length(node, as_floats(node, node.input())));
  }
}

void top_k(Translation& node) {
  node.dtype_among({DType::f32, DType::i8, DType::u8, DType::i16, DType::i32, DType::i64});
  const Size k = size_in(node, 1, "k");
  Type result{.shape = node.input_type().shape};
  result.shape[normalize_axis(-1, result.shape.rank())] = k.dim();
  const std::vector<ValueId> results =
      node.add_multi(ops::TopK{}, {ordered_input(node)}, {result, result}, {{"k", k.value(node)}});
  node.define(results[0]);
  node.define(node.add(ops::Cast{node.output_type(1).dtype}, {results[1]}), 1);
}

}  // namespace

void register_reductions(BuiltinTable& table) {
  using enum schema::Builtin;
  table.insert({{ADD_N, add_n},
                {ARG_MAX, arg_extreme<false>},
                {ARG_MIN, arg_extreme<true>},
                {CUMSUM, cumulative_sum},
                {L2_NORMALIZATION, l2_normalization},
                {LOG_SOFTMAX, log_softmax},
                {MEAN, reduce_rescaling<Reduction::mean>},
                {REDUCE_ALL, reduce_stored<Reduction::min>},
                {REDUCE_ANY, reduce_stored<Reduction::max>},
                {REDUCE_MAX, reduce_stored<Reduction::max>},
                {REDUCE_MIN, reduce_stored<Reduction::min>},
                {REDUCE_PROD, reduce_product},
                {SOFTMAX, softmax},
                {SUM, reduce_rescaling<Reduction::sum>},
                {TOPK_V2, top_k}});
}

}  // namespace rq::tflite
