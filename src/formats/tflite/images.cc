// Pooling and resizing. All of them work on stored values, whatever the scales.
#include "formats/tflite/arithmetic.h"
#include "ops/nn/pool.h"
#include "ops/nn/resize.h"

namespace rq::tflite {
namespace {

template <class Pool>
Pool pool_for(const schema::PoolOptions& options) {
  return {.kernel = {options.kernel_y(), options.kernel_x()},
          .window = window_for(options.padding(), {options.stride_y(), options.stride_x()})};
}

template <class Pool>
void pool_2d(Translation& node) {
  const auto& options = node.options<schema::PoolOptions>();
  Pool pool = pool_for<Pool>(options);
  pool.clamp = clamp_for(options.activation(), node.output_type());
  node.define(node.add(pool, {node.input()}));
}

void l2_pool_2d(Translation& node) {
  const auto& options = node.options<schema::PoolOptions>();
  node.element_among({Element::f32});
  const ValueId squares = compute(node, ops::BinaryFunction::mul, node.input(), node.input());
  const ValueId means = node.add(pool_for<ops::AveragePool>(options), {squares});
  node.define(activated(node, compute(node, ops::UnaryFunction::sqrt, means), options.activation()));
}

template <class Options>
void resize_image(Translation& node, ops::ResizeMode mode) {
  const auto& options = node.options<Options>();
  node.input_extents(0, 4, "an input");  // checks the rank
  if (options.align_corners() && options.half_pixel()) unsupported("aligned corners with half-pixel centres");
  ops::Resize resize{.mode = mode,
                     .axes = {1, 2},
                     .sizes = node.list(1, "size"),
                     .coordinates = ops::Coordinates::tflite_plain};
  if (options.align_corners()) resize.coordinates = ops::Coordinates::tflite_align_corners;
  if (options.half_pixel()) resize.coordinates = ops::Coordinates::tflite_half_pixel;
  node.define(node.add(resize, {node.input()}));
}

void resize_bilinear(Translation& node) {
  const Element element = node.element_among({Element::f32, Element::u8, Element::i8, Element::i16});
  const bool in_float = element == Element::f32 || element == Element::u8;
  resize_image<schema::ResizeBilinearOptions>(
      node, in_float ? ops::ResizeMode::linear : ops::ResizeMode::linear_fixed);
}

void resize_nearest(Translation& node) {
  resize_image<schema::ResizeNearestOptions>(node, ops::ResizeMode::nearest);
}

}  // namespace

Translators image_translators() {
  using enum schema::Builtin;
  return {{AVERAGE_POOL_2D, pool_2d<ops::AveragePool>},
          {L2_POOL_2D, l2_pool_2d},
          {MAX_POOL_2D, pool_2d<ops::MaxPool>},
          {RESIZE_BILINEAR, resize_bilinear},
          {RESIZE_NEAREST_NEIGHBOR, resize_nearest}};
}

}  // namespace rq::tflite
