// Operators that combine many elements: reductions, and normalizations along the last axis.
#include "formats/tflite/arithmetic.h"
#include "ops/math/reduce.h"
#include "ops/math/softmax.h"
#include "ops/nn/fixed_point_softmax.h"

namespace rq::tflite {
namespace {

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
  op.rescale = rescale_by(Affine(node.input_type()).wide_scale() / Affine(node.output_type()).scale);
  node.emit(op, {node.input()});
}

template <Reduction Function>
void reduce_stored(Translation& node) {
  if (Function == Reduction::product && node.input_type().quantization) unsupported("a quantized input");
  node.define(node.add(reduction_for(node, Function), {node.input()}));
}

template <bool Smallest>
void arg_extreme(Translation& node) {
  const ops::ArgExtreme op{
      .axis = node.integer(1, "axis"), .smallest = Smallest, .to = node.output_type().element};
  node.define(node.add(op, {node.input()}));
}

void softmax(Translation& node) {
  const float beta = node.options<schema::SoftmaxOptions>().beta();
  const Element element = node.element_among({Element::f32, Element::i8, Element::u8, Element::i16});
  if (element == Element::f32) {
    node.define(node.add(ops::Softmax{.beta = beta}, {node.input()}));
    return;
  }
  require(beta >= 0, "expected a beta of at least 0, found {}", beta);
  const double step = Affine(node.input_type()).wide_scale() * beta;
  const double ratio = element == Element::i16 ? step / (10.0 / 65535) : step * 0x1p26;
  node.emit(ops::FixedPointSoftmax{Multiplier::fixed_point(std::min<double>(ratio, INT32_MAX))},
            {node.input()});
}

}  // namespace

Translators reduction_translators() {
  using enum schema::Builtin;
  return {{ARG_MAX, arg_extreme<false>},
          {ARG_MIN, arg_extreme<true>},
          {MEAN, reduce_rescaling<Reduction::mean>},
          {REDUCE_ALL, reduce_stored<Reduction::min>},
          {REDUCE_ANY, reduce_stored<Reduction::max>},
          {REDUCE_MAX, reduce_stored<Reduction::max>},
          {REDUCE_MIN, reduce_stored<Reduction::min>},
          {REDUCE_PROD, reduce_stored<Reduction::product>},
          {SOFTMAX, softmax},
          {SUM, reduce_rescaling<Reduction::sum>}};
}

}  // namespace rq::tflite
