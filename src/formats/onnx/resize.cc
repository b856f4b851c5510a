// Resize, and its forerunner Upsample.
#include "ops/nn/resize.h"

#include <algorithm>

#include "formats/onnx/translators.h"
#include "formats/onnx/writer/translators.h"
#include "ops/nn/cubic_resize.h"
#include "ops/nn/filtered_resize.h"

namespace rq::onnx {
namespace {

ops::ResizeMode resize_mode_of(NodeReader& node) {
  const bool nearest = node.choice("mode", enum_names("nearest", "linear", "bilinear")) == 0;
  return nearest ? ops::ResizeMode::nearest : ops::ResizeMode::linear;
}

/// Resize was the same until opset 11. ONNX does not say which neighbour is the nearest. ONNX Runtime takes
/// the one before on an axis that grows, and the one after on an axis that shrinks.
ValueId upsampled(NodeReader& node, ValueId x) {
  ops::Resize op{.mode = resize_mode_of(node),
                 .coordinates = ops::Coordinates::asymmetric,
                 .nearest = ops::Nearest::floor};
  const ValueId scales =
      node.has("scales") ? node.constant(Tensor::list(node.reals("scales"))) : node.input(1);
  if (op.mode != ops::ResizeMode::nearest && node.dtype(x) == DType::f64) {
    return node.add_dynamic(ops::FilteredResize{.geometry = op, .filter = ops::ResizeFilter::linear}, {x},
                            {{"scales", scales}}, node.ranked_like(x));
  }
  const Tensor* known = node.graph().constant(scales);
  const bool may_shrink =
      known == nullptr || std::ranges::any_of(known->view().floats(), [](float each) { return each < 1; });
  if (op.mode != ops::ResizeMode::nearest || !may_shrink)
    return node.add_dynamic(op, {x}, {{"scales", scales}});
  const ValueId grown = node.add_dynamic(op, {x}, {{"scales", node.add(ops::Clip{{.min = 1}}, {scales})}});
  op.nearest = ops::Nearest::ceil;
  return node.add_dynamic(op, {grown}, {{"scales", node.add(ops::Clip{{.max = 1}}, {scales})}});
}

bool is_cubic(NodeReader& node) { return node.opset() >= 11 && node.text("mode", "") == "cubic"; }

constexpr std::string_view crop_coordinates = "tf_crop_and_resize";

bool crops(NodeReader& node) { return node.text("coordinate_transformation_mode", "") == crop_coordinates; }

ops::Resize geometry_of(NodeReader& node) {
  constexpr ops::Coordinates usual = ops::Coordinates::half_pixel;
  return {.mode = is_cubic(node) ? ops::ResizeMode::linear : resize_mode_of(node),
          .axes = node.extents("axes"),
          .coordinates = crops(node) ? usual : node.choice("coordinate_transformation_mode", usual),
          .nearest = node.choice("nearest_mode", ops::Nearest::round_prefer_floor)};
}

ValueId resized(NodeReader& node, ValueId x) {
  if (node.opset() < 11) return upsampled(node, x);
  // This is for tf_crop_and_resize, as is the region of interest.
  node.ignore({"extrapolation_value"});
  node.optional_input(1);
  const ops::Resize op = geometry_of(node);
  const ops::CubicResize cubic{op, node.real("cubic_coeff_a", -0.75F), node.flag("exclude_outside")};
  return node.add_dynamic(is_cubic(node) ? Op(cubic) : Op(op), {x},
                          {{"scales", node.optional_input(2)}, {"sizes", node.optional_input(3)}},
                          node.ranked_like(x));
}

ValueId resized_by_filter(NodeReader& node) {
  const ops::Resize geometry = geometry_of(node);
  const ops::ResizeFilter plain =
      geometry.mode == ops::ResizeMode::nearest ? ops::ResizeFilter::nearest : ops::ResizeFilter::linear;
  const ops::FilteredResize op{
      .geometry = geometry,
      .filter = is_cubic(node) ? ops::ResizeFilter::cubic : plain,
      .coefficient = node.real("cubic_coeff_a", -0.75F),
      .excludes_outside = node.flag("exclude_outside"),
      .antialias = node.flag("antialias"),
      .aspect_ratio = node.choice("keep_aspect_ratio_policy", ops::AspectRatio::stretch),
      .crops = crops(node),
      .outside = node.real("extrapolation_value", 0)};
  const ValueId region = node.optional_input(1);
  return node.add_dynamic(op, {node.input(0)},
                          {{"scales", node.optional_input(2)},
                           {"sizes", node.optional_input(3)},
                           {"crop", op.crops ? region : ValueId::none}},
                          node.ranked_like(node.input(0)));
}

/// `ResizeMode::linear` rounds integers by adding one half and truncating, which is wrong below zero.
template <ValueId (*Resample)(NodeReader&, ValueId)>
Outputs read_resampling(NodeReader& node) {
  const ValueId x = node.input(0);
  const DType dtype = node.dtype(x);
  const bool needs_floats = is_cubic(node) ? dtype != DType::unknown
                                           : is_integer(dtype) && is_signed(dtype) &&
                                                 resize_mode_of(node) != ops::ResizeMode::nearest;
  if (!needs_floats) return {Resample(node, x)};
  const ValueId floats = Resample(node, node.cast(x, DType::f32));
  return {node.cast(is_integer(dtype) ? node.unary(UnaryFunction::round, floats) : floats, dtype)};
}

Outputs read_resize(NodeReader& node) {
  const bool needs_filter = node.flag("antialias") ||
                            node.text("keep_aspect_ratio_policy", "stretch") != "stretch" || crops(node) ||
                            (node.opset() >= 11 && node.text("mode", "nearest") != "nearest" &&
                             node.dtype(node.input(0)) == DType::f64);
  return needs_filter ? Outputs{resized_by_filter(node)} : read_resampling<resized>(node);
}

void write_filtered_resize(writer::NodeWriter& node, const ops::FilteredResize& op) {
  using writer::TensorRef;
  node.need_opset(19);
  const auto floats = [&](std::string_view name, const std::vector<float>& fixed) {
    return fixed.empty() ? node.attribute_input(name, DType::f32) : node.constant(Tensor::list(fixed), name);
  };
  const ops::Resize& geometry = op.geometry;
  const TensorRef sizes =
      geometry.sizes.empty() ? node.attribute_input("sizes") : node.list(geometry.sizes, "sizes");
  const TensorRef scales = geometry.sizes.empty() ? floats("scales", geometry.scales) : TensorRef::none;
  writer::AttributeList attributes = {
      {"mode", to_text(op.filter)},
      {"coordinate_transformation_mode",
       op.crops ? std::string(crop_coordinates) : to_text(geometry.coordinates)},
      {"nearest_mode", to_text(geometry.nearest)},
      {"cubic_coeff_a", op.coefficient},
      {"exclude_outside", op.excludes_outside},
      {"antialias", op.antialias},
      {"keep_aspect_ratio_policy", to_text(op.aspect_ratio)},
      {"extrapolation_value", op.outside}};
  if (!geometry.axes.empty()) attributes.emplace_back("axes", geometry.axes);
  node.define(node.add_principal("Resize", {node.stored(0), floats("crop", op.crop), scales, sizes},
                                 std::move(attributes)));
}

void write_cubic_resize(writer::NodeWriter& node, const ops::CubicResize& op) {
  node.define(writer::add_resize(node, op.geometry, node.stored(0),
                                 {{"mode", std::string("cubic")},
                                  {"cubic_coeff_a", op.coefficient},
                                  {"exclude_outside", op.excludes_outside}}));
}

}  // namespace

void register_resize(ReaderTable& table) {
  table.push_back({"Resize", read_resize});
  table.push_back({"Upsample", read_resampling<upsampled>});
}

namespace writer {

void register_cubic_resize(WriterTable& table) { table.add(write_cubic_resize); }
void register_filtered_resize(WriterTable& table) { table.add(write_filtered_resize); }

}  // namespace writer
}  // namespace rq::onnx
