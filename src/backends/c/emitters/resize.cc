// Linear resampling, with the taps of each output row and column worked out ahead.
#include "ops/nn/resize.h"

#include <algorithm>

#include "backends/c/emitters/emitters.h"
#include "backends/c/emitters/loops.h"
#include "backends/c/emitters/numbers.h"

namespace rq::c {
namespace {

/// Limits the length of a resized axis, since each position takes an entry in flash.
constexpr int64_t most_taps = 1 << 16;

/// The operand as images of [rows, columns, channels]. If only one axis changes, there is one column.
struct ResizedImages {
  int rows_axis = 0;
  int end_axis = 0;

  bool has_columns() const { return end_axis - rows_axis == 2; }
};

ResizedImages resized_images(const EmitContext& context, const ops::Resize& op) {
  Axes changed;
  for (int axis = 0; axis < context.type(0).shape.rank(); ++axis) {
    if (is_resampled(context, op, axis)) changed.push_back(axis);
  }
  if (changed.empty()) return {0, 1};
  if (changed.back() - changed[0] > 1) {
    refuse("resize-axes", rq::format("expected to resample one axis or two adjacent ones, found {}", changed),
           "split the resize into several");
  }
  return {static_cast<int>(changed[0]), static_cast<int>(changed.back()) + 1};
}

std::string resize_taps(EmitContext& context, const ops::Resize& op, std::string_view role, int axis) {
  const Extents in = context.extents(0);
  const int64_t stride = strides_of(in)[axis];
  const bool is_fixed = op.mode == ops::ResizeMode::linear_fixed;
  std::vector<Expression> taps;
  for (int64_t i = 0; i < context.result_type().extents()[axis]; ++i) {
    const ops::ResizeTap tap = op.tap(in, axis, i);
    taps.push_back(is_fixed ? braced({tap.low * stride, tap.high * stride, tap.weight})
                            : braced({braced({tap.low * stride, tap.high * stride}),
                                      braced({1 - tap.fraction, tap.fraction})}));
  }
  return context.array(role, is_fixed ? "rq_tap" : "rq_float_tap", taps, is_fixed ? 12 : 16);
}

struct ResizeCall {
  std::string kernel;
  /// Those after x and y.
  std::vector<Expression> arguments;
};

ResizeCall fixed_resampling(EmitContext& context, const ops::Resize& op, const ResizedImages& images,
                            const Extents& image) {
  const Type& x = context.type(0);
  Type y = context.result_type();
  // Without requantization, the weighted sum around `origin` is just shifted right by the weights' bits.
  const ops::Rescale rescale =
      op.rescale ? op.rescale : ops::Rescale{Rounding::ties_away, {{1 << 30, 1 - 2 * op.fraction_bits}}};
  if (!op.rescale) y.quantization = Quantization::per_tensor(1, op.origin);
  const std::string rows = resize_taps(context, op, "rows", images.rows_axis);
  const std::string columns = images.has_columns() ? resize_taps(context, op, "columns", images.rows_axis + 1)
                                                   : context.array("columns", "rq_tap", {"{0, 0, 0}"}, 12);
  const std::string how = context.record("resampling", "rq_resampling",
                                         {{"rows", image[0]},
                                          {"columns", image[1]},
                                          {"channels", image[2]},
                                          {"fraction_bits", op.fraction_bits},
                                          {"centre", op.rescale ? x.quantization.zero_point() : op.origin},
                                          {"by", literal(rescale.at(0), rescale.rounding)},
                                          {"output", output_literal(y, op.clamp)}});
  const DType sum = bits_of(x.dtype) + 2 * op.fraction_bits <= 30 ? DType::i32 : DType::i64;
  return {rq::format("rq_resample_{}_{}_{}_{}", tag(x.dtype), tag(sum), tag(rescale.rounding), tag(y.dtype)),
          {rows, columns, how}};
}

ResizeCall float_resampling(EmitContext& context, const ops::Resize& op, const ResizedImages& images,
                            const Extents& image) {
  const DType dtype = context.dtype(0);
  const auto [min, max] = bounds_of(op.clamp, dtype);
  return {"rq_float_resample_" + tag(dtype),
          {resize_taps(context, op, "rows", images.rows_axis), image[0],
           images.has_columns() ? resize_taps(context, op, "columns", images.rows_axis + 1) : "NULL",
           image[1], image[2], min, max}};
}

bool emit_linear_resize(EmitContext& context, const ops::Resize& op) {
  if (op.mode == ops::ResizeMode::nearest || context.type(0).shape.rank() == 0) return false;
  const DType dtype = context.result_element();
  const bool is_fixed = op.mode == ops::ResizeMode::linear_fixed;
  if (is_fixed ? !fits_int32(dtype) : dtype != DType::f32 && !is_narrow_integer(dtype)) return false;

  const Extents in = context.extents(0);
  const Extents out = context.result_type().extents();
  const ResizedImages images = resized_images(context, op);
  const Extents image{out[images.rows_axis], images.has_columns() ? out[images.rows_axis + 1] : 1,
                      out.slice(images.end_axis, out.size()).product()};
  const ResizeCall call =
      is_fixed ? fixed_resampling(context, op, images, image) : float_resampling(context, op, images, image);
  write_loops(context, {out.slice(0, images.rows_axis).product()}, [&](const Position& position) {
    context.call(call.kernel,
                 {position.address(context.operand(0), {in.slice(images.rows_axis, in.size()).product()}),
                  position.address(context.result(), {image.product()})},
                 call.arguments);
  });
  return true;
}

}  // namespace

bool is_resampled(const EmitContext& context, const ops::Resize& op, int axis) {
  const Extents in = context.extents(0);
  const int64_t extent = context.result_type().extents()[axis];
  if (in[axis] != extent && extent > most_taps) {
    refuse("resize-axes",
           rq::format("expected to resample an axis to at most {} positions, found {}", most_taps, extent),
           "use smaller shapes");
  }
  if (in[axis] != extent) return true;
  // A scale near 1 can keep the extent and still resample. It moves the last positions most, so check those.
  for (int64_t i = std::max<int64_t>(extent - most_taps, 0); i < extent; ++i) {
    const ops::ResizeTap tap = op.tap(in, axis, i);
    if (tap.low != i || tap.high != i) return true;
  }
  return false;
}

void register_resize(EmitterTable& table) { table.add(emit_linear_resize, Priority::general); }

}  // namespace rq::c
