// Pools. TFLite's leave out the padding, have no dilation, and keep their operand's scale.
#include "backends/tflite/operators/windows.h"
#include "backends/tflite/unbiased.h"
#include "ops/math/reduce.h"
#include "ops/nn/pool.h"

namespace rq::tflite {
namespace {

/// The largest of the taps along one axis, each of which is a slice.
Expr largest_tap(const Expr& image, int axis, const ops::WindowAxis& along) {
  ops::Slice::Region region = whole_region(image.extents());
  region.steps[axis] = along.stride;
  region.counts[axis] = along.output;
  Expr largest = sliced(image, region);
  for (int64_t tap = 1; tap < along.kernel; ++tap) {
    region.starts[axis] = tap * along.dilation;
    largest = binary(BinaryFunction::max, largest, sliced(image, region));
  }
  return largest;
}

void legalize_max_pool(const NodeLegalizer& node) {
  const auto& op = node.op<ops::MaxPool>();
  const Expr x = node.operand();
  const Plane plane = Plane::of(node, op.window, op.kernel);
  // The kernel wants a scale, although it only compares stored values.
  const bool needs_scale = !is_float(x.dtype()) && !is_regular(x.type());
  const Expr image =
      needs_scale ? with_quantization(as_image(x), Quantization::per_tensor(1, 0)) : as_image(x);
  const Expr lowest = image.scalar(is_float(x.dtype()) ? -std::numeric_limits<float>::infinity()
                                                       : std::numeric_limits<float>::lowest());
  if (plane.is_dilated()) {
    const Expr rows = largest_tap(plane.bordered(image, lowest), 1, plane.y);
    return node.define(viewed(largest_tap(rows, 2, plane.x), node.result()));
  }
  const auto [fused, rest] =
      needs_scale ? NodeLegalizer::Clamps{.rest = op.clamp} : node.split_clamp(x.type());
  const ops::MaxPool pool{.kernel = plane.kernel(), .window = plane.window(plane.is_same()), .clamp = fused};
  node.define(viewed(emit(pool, {plane.placed(image, lowest)}), node.result()), rest);
}

/// What an average divides by, and the builtins that do the same.
class Average {
 public:
  Average(const ops::AveragePool& op, const Plane& plane) : op_(op), plane_(plane) {
    for (const ops::WindowAxis& axis : {plane.y, plane.x}) {
      for (int64_t o = 0; o < listable(axis.output); ++o) {
        counts_all_ = counts_all_ && count(axis, o) == axis.kernel;
        counts_inside_ = counts_inside_ && count(axis, o) == axis.taps_inside(o).count();
      }
    }
  }

  /// Every window divides by the size of the kernel.
  bool counts_all() const { return counts_all_; }
  int64_t kernel_size() const { return plane_.y.kernel * plane_.x.kernel; }
  bool has_builtin() const {
    return !plane_.is_dilated() &&
           (counts_all_ ||
            (counts_inside_ && (plane_.is_same() || (is_among_same(plane_.y) && is_among_same(plane_.x)))));
  }

  /// Only if `has_builtin`.
  Expr by_builtin(const Expr& image, const ops::Clamp& fused = {}) const {
    const auto pool = [&](const Expr& x, const Plane& plane, bool same) {
      return emit(ops::AveragePool{.kernel = plane.kernel(), .window = plane.window(same), .clamp = fused},
                  {x});
    };
    if (counts_all_) return pool(plane_.bordered(image), plane_, false);
    if (plane_.is_same()) return pool(image, plane_, true);
    Plane dense = plane_;
    dense.y.stride = dense.x.stride = 1;
    return sliced(pool(image, dense, true),
                  {{0, first_among_same(plane_.y), first_among_same(plane_.x), 0},
                   {1, plane_.y.stride, plane_.x.stride, 1},
                   {image.extents()[0], plane_.y.output, plane_.x.output, image.extents()[3]}});
  }

  /// A convolution with equal weights. For integers their scale is the division, so `counts_all` must hold.
  Expr by_convolution(const Expr& image, const Type& encoding, const ops::Clamp& fused = {}) const {
    const int64_t channels = image.extents().back();
    Type type{image.dtype() == DType::i16 ? DType::i8 : image.dtype(),
              {1, plane_.y.kernel, plane_.x.kernel, channels}};
    // With weights of 1, a small window's multiplier would have a short shift, and so a bias.
    const int64_t weight = is_8_bit(image.dtype()) && kernel_size() < 1 << 15 ? 64 : 1;
    if (!is_float(type.dtype))
      type.quantization = Quantization::per_tensor(1 / static_cast<float>(weight * kernel_size()), 0);
    const Expr weights = declared(image.constant(filled(type, static_cast<double>(weight))));
    const Expr bias = declared(image.constant(filled(bias_type(image, weights, channels), 0)));
    Expr sums = depthwise_conv(image, plane_, weights, bias, encoding, fused);
    if (!is_float(type.dtype)) return sums;
    const Tensor counts =
        Tensor::make({DType::f32, {plane_.y.output, plane_.x.output, 1}}, [&](const View& view) {
          for (int64_t i = 0; i < view.size(); ++i) {
            const int64_t cells = count(plane_.y, i / plane_.x.output) * count(plane_.x, i % plane_.x.output);
            view.set_number(i, static_cast<double>(std::max<int64_t>(cells, 1)));
          }
        });
    return sums / image.constant(counts);
  }

 private:
  int64_t count(const ops::WindowAxis& axis, int64_t o) const {
    return (op_.counts_padding ? axis.taps_between(o, -axis.before, axis.input + axis.after)
                               : axis.taps_inside(o))
        .count();
  }
  /// SAME with a stride of 1 has a window at every position, so the wanted ones may be among them.
  static int64_t first_among_same(const ops::WindowAxis& axis) { return (axis.kernel - 1) / 2 - axis.before; }
  static bool is_among_same(const ops::WindowAxis& axis) {
    return first_among_same(axis) >= 0 &&
           first_among_same(axis) + (axis.output - 1) * axis.stride < axis.input;
  }

  const ops::AveragePool& op_;
  Plane plane_;
  bool counts_all_ = true;
  bool counts_inside_ = true;
};

/// TFLite's average rounds ties away from a stored 0, so to give the uint8 kernel's bytes the pool must see
/// the uint8 values. They fit int16.
void define_unsigned_average(const NodeLegalizer& node, const Average& average, const Expr& image) {
  const Type wide{DType::i16, {}, node.source_operand().type.quantization};
  const auto [fused, rest] = node.split_clamp(wide);
  node.define(requantized(average.by_builtin(requantized(image, wide), fused), node.result()), rest);
}

/// Says whether integer kernels can do it.
bool try_integer_average(const NodeLegalizer& node, const Average& average, const Expr& image,
                         const Plane& plane) {
  const auto& op = node.op<ops::AveragePool>();
  const Type result = node.result().encoding();
  const float ratio = image.scale() / result.quantization.scale();
  // These bounds keep every sum, and its left shift, within 32 bits.
  if (ratio > 100 || average.kernel_size() >= (is_8_bit(result.dtype) ? 1 << 23 : 1 << 15)) return false;
  const auto [fused, rest] = node.split_clamp(result);
  const auto is_whole = [](const ops::WindowAxis& axis) {
    return axis.kernel == axis.input && axis.output == 1 && axis.before == 0 && axis.dilation == 1;
  };
  const bool can_widen = is_8_bit(result.dtype) && average.kernel_size() < 1 << 15;
  if (image.type().encoding() == result && average.has_builtin()) {
    node.define(average.by_builtin(image, fused), rest);
  } else if (is_whole(plane.y) && is_whole(plane.x) &&
             !gains_bias(image.dtype(), op.rescale, static_cast<double>(average.kernel_size()))) {
    const ops::Reduce mean{
        .function = ops::Reduction::mean, .axes = {1, 2}, .keep_axes = true, .rescale = rescale_by(ratio)};
    node.define(emit(mean, {image}, result));
  } else if (average.counts_all()) {
    node.define(average.by_convolution(image, result, fused), rest);
  } else if (average.has_builtin() && (ratio <= 1 || can_widen)) {
    node.depart(departure::rescale, "AVERAGE_POOL_2D keeps its input's scale, so a QUANTIZE follows it.");
    // The pool works on 16 bits if it can, so that only the QUANTIZE rounds to a whole step.
    node.define(average.by_builtin(can_widen ? finer_form(image) : image));
  } else {
    return false;
  }
  node.note_rounding(op.rescale);
  if (!op.rescale && op.origin + node.result_offset() != 0)
    node.depart(departure::rounding,
                "AVERAGE_POOL_2D rounds a tie differently on int8 and on uint8, by one step.");
  return true;
}

void legalize_average_pool(const NodeLegalizer& node) {
  const auto& op = node.op<ops::AveragePool>();
  const Expr x = node.operand();
  const Plane plane = Plane::of(node, op.window, op.kernel);
  const Average average(op, plane);
  if (node.is_all_regular(1)) {
    if (node.must_be_exact() && !op.rescale) return define_unsigned_average(node, average, x);
    if (try_integer_average(node, average, as_image(x), plane)) return;
    node.note_float_island("AVERAGE_POOL_2D has neither these windows nor this change of scale");
  } else if (!is_float(x.dtype())) {
    node.note_irregular();
  }
  const Expr image = as_image(dequantized(x));
  if (!average.has_builtin()) return node.define(average.by_convolution(image, image.type()));
  const auto [fused, rest] = node.split_clamp(image.type());
  node.define(average.by_builtin(image, fused), rest);
}

}  // namespace

void register_pools(LegalizerTable& table) {
  table.add<ops::AveragePool>(legalize_average_pool);
  table.add<ops::MaxPool>(legalize_max_pool);
}

}  // namespace rq::tflite
