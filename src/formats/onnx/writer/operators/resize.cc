// Resampling. TFLite's three mappings become ONNX's where those read the same positions, and otherwise
// gathers.
#include "ops/nn/resize.h"

#include <cmath>

#include "formats/onnx/writer/translators.h"

namespace rq::onnx::writer {
namespace {

using ops::Coordinates;
using ops::ResizeMode;

/// The nearest thing that ONNX's operator can do.
ops::Resize standard_form(ops::Resize op) {
  if (op.mode == ResizeMode::linear_fixed) op.mode = ResizeMode::linear;
  if (op.coordinates < Coordinates::tflite_plain) return op;
  op.nearest =
      op.coordinates == Coordinates::tflite_plain ? ops::Nearest::floor : ops::Nearest::round_prefer_ceil;
  if (op.coordinates == Coordinates::tflite_plain) op.coordinates = Coordinates::asymmetric;
  if (op.coordinates == Coordinates::tflite_half_pixel) op.coordinates = Coordinates::half_pixel;
  if (op.coordinates == Coordinates::tflite_align_corners) op.coordinates = Coordinates::align_corners;
  return op;
}

/// How far the positions that the two read lie apart at most, summed over the axes.
double drift_between(const ops::Resize& a, const ops::Resize& b, const Extents& from, const Extents& to) {
  double total = 0;
  for (int axis = 0; axis < from.size(); ++axis) {
    double largest = 0;
    for (int64_t i = 0; from[axis] != to[axis] && i < to[axis]; ++i)
      largest =
          std::max(largest, std::abs(source_position(a, from, axis, i) - source_position(b, from, axis, i)));
    total += largest;
  }
  return total;
}

bool needs_gathers(const NodeWriter& node, const ops::Resize& op) {
  if (op.coordinates < Coordinates::tflite_plain || op.mode == ResizeMode::linear) return false;
  if (!node.type(0).is_static() || !node.result_type().is_static())
    unsupported("TFLite's mapping with dynamic dimensions");
  const double drift =
      drift_between(op, standard_form(op), node.type(0).extents(), node.result_type().extents());
  // Neighbours may differ by the whole range of their type, and a result must move by less than one step.
  return op.mode == ResizeMode::nearest ? drift > 0 : std::ldexp(drift, bits_of(node.type(0).dtype)) >= 1;
}

TensorRef add_gathers(NodeWriter& node, const ops::Resize& op, TensorRef x) {
  const Extents from = node.type(0).extents();
  const Extents to = node.result_type().extents();
  for (int axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == to[axis]) continue;
    std::vector<int64_t> lows;
    std::vector<int64_t> highs;
    std::vector<float> shares;
    for (int64_t i = 0; i < to[axis]; ++i) {
      const ops::ResizeTap tap = op.tap(from, axis, i);
      lows.push_back(tap.low);
      highs.push_back(tap.high);
      shares.push_back(share_of_high(op, tap));
    }
    const TensorRef low = node.add("Gather", {x, node.list(lows, "indices")}, {{"axis", axis}});
    if (op.mode == ResizeMode::nearest) {
      x = low;
      continue;
    }
    Extents column = Extents::filled(from.size() - axis, 1);
    column[0] = to[axis];
    const TensorRef high = node.add("Gather", {x, node.list(highs, "indices")}, {{"axis", axis}});
    const TensorRef rise =
        node.add("Mul", {node.add("Sub", {high, low}), node.constant(Tensor::of(shares, column))});
    x = node.add("Add", {low, rise});
  }
  return node.principal(x);
}

/// The same with an entry for every axis, as opset 13 needs it, if the shapes allow that.
ops::Resize on_all_axes(const NodeWriter& node, const ops::Resize& op) {
  const Shape& result = node.result_type().shape;
  if (op.axes.empty() || !node.node().attribute_inputs.empty() || !result.ranked()) return op;
  ops::Resize full = op;
  full.axes = {};
  if (!op.sizes.empty()) {
    if (!result.is_static()) return op;
    full.sizes = result.extents();
    return full;
  }
  full.scales.assign(result.rank(), 1);
  const Axes axes = normalize_axes(op.axes, result.rank());
  for (int i = 0; i < axes.size(); ++i) full.scales[axes[i]] = op.scales[i];
  return full;
}

void write_resize(NodeWriter& node, const ops::Resize& op) {
  const bool gathers = needs_gathers(node, op);
  const auto resized = [&](TensorRef x) {
    return gathers ? add_gathers(node, op, x)
                   : add_resize(node, standard_form(op), x, {{"mode", to_text(standard_form(op).mode)}});
  };
  const Type& x = node.type(0);
  if (op.mode == ResizeMode::nearest || (op.mode == ResizeMode::linear && !x.quantization)) {
    const Carrier carrier = Carrier::of(x, Takes::bytes_or_words);
    node.define_carried(resized(node.carried(0, carrier)), carrier, op.clamp);
    return;
  }
  if (gathers) {
    node.depart(
        departure::float_island,
        "ONNX's Resize would read other positions than TFLite's fixed-point steps do, so the neighbours are "
        "gathered and blended in float.");
  }
  if (!op.rescale) {
    node.depart(departure::rounding,
                "ONNX rounds an interpolated value with ties to even, so it may differ by one step.");
  }
  node.note_rounding(op.rescale);
  const double ratio = op.rescale ? std::ldexp(op.rescale.at(0).value(), 2 * op.fraction_bits) : 1;
  node.define_real(resized(node.real_for(0, ratio)), op.clamp);
}

}  // namespace

TensorRef add_resize(NodeWriter& node, const ops::Resize& given, TensorRef x, AttributeList attributes) {
  const ops::Resize op = on_all_axes(node, given);
  attributes.emplace_back("coordinate_transformation_mode", to_text(op.coordinates));
  if (op.mode == ResizeMode::nearest) attributes.emplace_back("nearest_mode", to_text(op.nearest));
  if (op.coordinates == Coordinates::half_pixel_symmetric) node.need_opset(19);
  if (!op.axes.empty()) {
    node.need_opset(18);
    attributes.emplace_back("axes", op.axes);
  }
  const TensorRef sizes = optional_list(node, "sizes", op.sizes);
  TensorRef scales = op.sizes.empty() ? node.attribute_input("scales", DType::f32) : TensorRef::none;
  if (sizes == TensorRef::none && scales == TensorRef::none)
    scales = node.constant(Tensor::list(op.scales), "scales");
  return node.add_principal("Resize", {x, TensorRef::none, scales, sizes}, std::move(attributes));
}

void register_resize(WriterTable& table) { table.add(write_resize); }

}  // namespace rq::onnx::writer
