// Non-maximum suppression, and TFLite_Detection_PostProcess, the custom operator that ends an SSD detector.
#include <cmath>

#include "formats/tflite/arithmetic.h"
#include "formats/tflite/custom_options.h"
#include "formats/tflite/sizes.h"
#include "ops/math/reduce.h"
#include "ops/nn/non_max_suppression.h"
#include "ops/quant/quantize.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/slice.h"

namespace rq::tflite {
namespace {

using ops::BinaryFunction;

/// An input as f32 [boxes, columns].
ValueId box_table(Translation& node, int index, std::string_view role) {
  const Type& type = node.input_type(index);
  const Extents extents = type.extents();
  require(extents.size() == 2 || (extents.size() == 3 && extents[0] == 1),
          "expected {} of one picture, found shape {}", role, extents);
  const ValueId real =
      type.quantization ? node.add(ops::Dequantize{}, {node.input(index)}) : node.input(index);
  return node.reshape(real, extents.slice(extents.size() - 2, extents.size()));
}

ValueId columns_of(Translation& node, ValueId table, int64_t first, int64_t count) {
  const int64_t width = node.type(table).extents().back();
  require(first >= 0 && count <= width - first, "expected at least {} columns, found {}", first + count,
          width);
  return node.add(ops::Slice{.starts = {first}, .ends = {first + count}, .axes = {1}}, {table});
}

/// Anchors are (y, x, height, width). A code moves its anchor's centre, and scales its size exponentially.
ValueId decode_boxes(Translation& node, const CustomOptions& options) {
  const ValueId codes = box_table(node, 0, "boxes");
  const ValueId anchors = box_table(node, 2, "anchors");
  const auto unscaled = [&](int64_t first, const char* vertical, const char* horizontal) {
    const ValueId scales =
        node.add_constant(Tensor::list<float>({options.real(vertical), options.real(horizontal)}));
    return compute(node, BinaryFunction::div, columns_of(node, codes, first, 2), scales);
  };
  const ValueId anchor_sizes = columns_of(node, anchors, 2, 2);
  const ValueId shifts = compute(node, BinaryFunction::mul, unscaled(0, "y_scale", "x_scale"), anchor_sizes);
  const ValueId centres = compute(node, BinaryFunction::add, shifts, columns_of(node, anchors, 0, 2));
  const ValueId growth = compute(node, ops::UnaryFunction::exp, unscaled(2, "h_scale", "w_scale"));
  const ValueId half_sizes =
      compute(node, BinaryFunction::mul, anchor_sizes, node.add_constant(Tensor::scalar(0.5F)));
  const ValueId reach = compute(node, BinaryFunction::mul, growth, half_sizes);
  return node.add(ops::Concat{1}, {compute(node, BinaryFunction::sub, centres, reach),
                                   compute(node, BinaryFunction::add, centres, reach)});
}

/// Without the background's column, which comes first if there is one.
ValueId class_scores(Translation& node, const CustomOptions& options) {
  const ValueId table = box_table(node, 1, "scores");
  const int64_t width = node.type(table).extents().back();
  const int64_t classes = options.integer("num_classes");
  require(classes > 0 && (width == classes || width == classes + 1),
          "expected scores for {} classes, found {}", classes, width);
  return columns_of(node, table, width - classes, classes);
}

/// The rows of `table` at `indices`, with zeros for the index -1.
ValueId rows_or_zeros(Translation& node, ValueId table, ValueId indices) {
  return node.add(ops::Gather{}, {node.add(ops::Pad{.pads = {0, 1}, .axes = {0}}, {table}), indices});
}

float constant_number(const Translation& node, int index, std::string_view what) {
  const Tensor* known = node.constant(node.input(index));
  if (known == nullptr) unsupported("{} computed at run time", what);
  require(known->type().dtype == DType::f32 && known->type().element_count() == 1,
          "expected one float for the {}, found {}", what, known->type());
  return static_cast<float>(known->view().number(0));
}

/// A box may be given by either pair of opposite corners.
ValueId with_ordered_corners(Translation& node, ValueId boxes) {
  const ValueId first = node.add(ops::Slice{.starts = {0}, .ends = {2}, .axes = {1}}, {boxes});
  const ValueId second = node.add(ops::Slice{.starts = {2}, .ends = {INT64_MAX}, .axes = {1}}, {boxes});
  return node.add(ops::Concat{1}, {compute(node, BinaryFunction::min, first, second),
                                   compute(node, BinaryFunction::max, first, second)});
}

/// The inputs are boxes, scores, the most to take, the overlap that suppresses, and the score to exceed.
/// Version 5 also takes the width of a soft suppression, and gives the scores. Unused places are 0.
template <int Version>
void non_max_suppression(Translation& node) {
  if (Version == 5 && constant_number(node, 5, "sigma") != 0) unsupported("soft suppression");
  node.input_shape(0, 2, "boxes");
  node.input_shape(1, 1, "scores");
  const Size capacity = size_in(node, 2, "number of boxes");
  // Both comparisons are the other way round about equality.
  const ops::NonMaxSuppression choice{
      .least_score = std::nextafter(constant_number(node, 4, "score threshold"), INFINITY),
      .overlap = std::nextafter(constant_number(node, 3, "overlap threshold"), -INFINITY)};
  const Type list{.shape = {capacity.dim()}};
  const std::vector<ValueId> taken = node.add_multi(
      choice, {with_ordered_corners(node, node.input(0)), node.reshape(node.input(1), {-1, 1})},
      {list, list, list, {.shape = {1}}}, {{"capacity", capacity.value(node)}});
  node.define(node.add(ops::Clip{{.min = 0}}, {taken[0]}), 0);
  if (Version == 5) node.define(taken[2], 1);
  node.define(node.reshape(taken[3], {}), Version == 5 ? 2 : 1);
}

void detection_post_process(Translation& node) {
  const CustomOptions options(node.custom_options());
  const bool by_class = options.integer("use_regular_nms", 0) != 0;
  if (options.integer("max_classes_per_detection", 1) != 1) unsupported("several classes for one detection");
  ops::NonMaxSuppression choice{.capacity = options.integer("max_detections"),
                                .least_score = options.real("nms_score_threshold"),
                                .overlap = options.real("nms_iou_threshold")};
  if (by_class) choice.most_per_class = options.integer("detections_per_class", 100);

  // Otherwise each box competes once, with the score of its best class, against all others.
  const ValueId boxes = decode_boxes(node, options);
  const ValueId scores = class_scores(node, options);
  const ValueId competing =
      by_class
          ? scores
          : node.add(ops::Reduce{.function = ops::Reduction::max, .axes = {1}, .keep_axes = true}, {scores});
  const std::vector<ValueId> taken = node.add_multi(choice, {boxes, competing}, std::vector<Type>(4));
  const ValueId labels =
      by_class ? taken[1] : rows_or_zeros(node, node.add(ops::ArgExtreme{.axis = 1}, {scores}), taken[0]);

  node.define(node.reshape(rows_or_zeros(node, boxes, taken[0]), {1, choice.capacity, 4}), 0);
  node.define(node.reshape(cast(node, labels, DType::f32), {1, choice.capacity}), 1);
  node.define(node.reshape(taken[2], {1, choice.capacity}), 2);
  node.define(cast(node, taken[3], DType::f32), 3);
}

}  // namespace

void register_detection(BuiltinTable& table) {
  using enum schema::Builtin;
  table.insert(
      {{NON_MAX_SUPPRESSION_V4, non_max_suppression<4>}, {NON_MAX_SUPPRESSION_V5, non_max_suppression<5>}});
}

void register_detection(CustomTable& table) {
  table.emplace("TFLite_Detection_PostProcess", detection_post_process);
}

}  // namespace rq::tflite
