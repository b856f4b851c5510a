// Operators that rearrange, join, cut or pad.
#include "formats/onnx/writer/translators.h"
#include "ops/tensor/blocks.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/shape_of.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"

namespace rq::onnx::writer {
namespace {

void write_reshape(NodeWriter& node, const ops::Reshape& op) {
  AttributeList attributes;
  if (!op.zero_copies && (op.shape.contains(0) || !node.node().attribute_inputs.empty())) {
    node.need_opset(14);
    attributes.emplace_back("allowzero", 1);
  }
  define_moved(node, "Reshape", {node.attribute_input_or("shape", op.shape)}, std::move(attributes));
}

void write_flatten(NodeWriter& node, const ops::Flatten& op) {
  define_moved(node, "Flatten", {}, {{"axis", op.axis}});
}

void write_squeeze(NodeWriter& node, const ops::Squeeze& op) {
  define_moved(node, "Squeeze", {optional_list(node, "axes", op.axes)});
}

void write_unsqueeze(NodeWriter& node, const ops::Unsqueeze& op) {
  define_moved(node, "Unsqueeze", {node.attribute_input_or("axes", op.axes)});
}

void write_transpose(NodeWriter& node, const ops::Transpose& op) {
  AttributeList attributes;
  if (!op.order.empty()) attributes.emplace_back("perm", normalize_axes(op.order, op.order.size()));
  define_moved(node, "Transpose", {}, std::move(attributes));
}

void write_expand(NodeWriter& node, const ops::Expand& op) {
  define_moved(node, "Expand", {node.attribute_input_or("shape", op.shape)});
}

void write_tile(NodeWriter& node, const ops::Tile& op) {
  define_moved(node, "Tile", {node.attribute_input_or("repeats", op.repeats)});
}

void write_slice(NodeWriter& node, const ops::Slice& op) {
  define_moved(node, "Slice",
               {node.attribute_input_or("starts", op.starts), node.attribute_input_or("ends", op.ends),
                optional_list(node, "axes", op.axes), optional_list(node, "steps", op.steps)});
}

void write_split(NodeWriter& node, const ops::Split& op) {
  const size_t parts = node.node().results.size();
  std::vector<int64_t> sizes = op.sizes;
  for (size_t i = 0; op.sizes.empty() && i < parts; ++i) {
    const Shape& part = node.result_type(i).shape;
    if (part.ranked() && part[normalize_axis(op.axis, part.rank())].known())
      sizes.push_back(part[normalize_axis(op.axis, part.rank())].extent());
  }
  const TensorRef listed = optional_list(node, "sizes", sizes);
  AttributeList attributes = {{"axis", op.axis}};
  if (listed == TensorRef::none) {
    node.need_opset(18);  // Before it, the last part may not be shorter.
    attributes.emplace_back("num_outputs", parts);
  }
  const Carrier carrier = Carrier::of(node.type(0), Takes::bytes_or_words);
  const std::vector<TensorRef> results =
      node.add_multi("Split", {node.carried(0, carrier), listed}, std::move(attributes), parts);
  node.principal(results[0]);
  for (size_t i = 0; i < parts; ++i) node.define_carried(results[i], carrier, {}, i);
}

void write_concat(NodeWriter& node, const ops::Concat& op) {
  const Carrier carrier = Carrier::of(node.type(0), Takes::whole_bytes);
  std::vector<TensorRef> parts(node.node().operands.size());
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = node.carried(i, carrier);
  node.define_carried(node.add_principal("Concat", std::move(parts), {{"axis", op.axis}}), carrier);
}

/// A constant fill is a scalar initializer of the type that Pad sees, which some compilers insist on.
TensorRef fill_of(NodeWriter& node, const Carrier& carrier) {
  const Tensor* fill = node.constant_operand(1);
  if (node.has(1) && fill == nullptr) {
    const TensorRef computed = node.carried(1, carrier);
    return node.type(1).shape == Shape::scalar() ? computed : node.reshape(computed, {});
  }
  if (fill != nullptr && !carrier.quantization && fill->type().dtype == carrier.dtype)
    return node.constant(fill->retyped({carrier.dtype, Shape::scalar()}), "value");
  const double stored = fill != nullptr ? fill->view().number(0) : node.type(0).quantization.zero_point();
  return node.scalar(carrier.dtype,
                     carrier.quantization.scale() * (stored - carrier.quantization.zero_point()));
}

/// ONNX has no symmetric mode, and runtimes reflect only once.
bool pads_by_gathering(const NodeWriter& node, const ops::Pad& op) {
  if (op.mode == ops::PadMode::symmetric) return true;
  if (op.mode != ops::PadMode::reflect || !node.node().attribute_inputs.empty() || !node.type(0).is_static())
    return false;
  const ops::Pad::Border border = op.border_for(node.rank(0));
  for (int axis = 0; axis < node.rank(0); ++axis) {
    if (std::max(border.before[axis], border.after[axis]) >= node.type(0).shape[axis].extent()) return true;
  }
  return false;
}

/// The positions to gather are those of an axis, padded as the data is.
TensorRef gather_border(NodeWriter& node, const ops::Pad& op, TensorRef x) {
  if (!node.node().attribute_inputs.empty()) unsupported("symmetric padding by computed amounts");
  const ops::Pad::Border border = op.border_for(node.rank(0));
  for (int axis = 0; axis < node.rank(0); ++axis) {
    if (border.before[axis] == 0 && border.after[axis] == 0) continue;
    const Dim& extent = node.type(0).shape[axis];
    if (!extent.known()) unsupported("symmetric padding of a dynamic axis");
    const ops::Pad along{.pads = {border.before[axis], border.after[axis]}, .mode = op.mode};
    const Tensor padded = evaluated(along, {counting({DType::i64, {extent}})});
    x = node.add("Gather", {x, node.constant(padded, "indices")}, {{"axis", axis}});
  }
  return x;
}

void write_pad(NodeWriter& node, const ops::Pad& op) {
  const Carrier carrier = Carrier::of(node.type(0), Takes::bytes_or_words);
  const TensorRef x = node.carried(0, carrier);
  if (pads_by_gathering(node, op)) {
    node.define_carried(node.principal(gather_border(node, op, x)), carrier);
    return;
  }
  std::vector<int64_t> pads = op.pads;
  Axes axes = op.axes;
  if (node.node().attribute_inputs.empty() && node.type(0).shape.ranked()) {
    const ops::Pad::Border border = op.border_for(node.rank(0));
    pads.assign(border.before.begin(), border.before.end());
    pads.insert(pads.end(), border.after.begin(), border.after.end());
    axes = {};
  }
  const TensorRef listed = optional_list(node, "axes", axes);
  if (listed != TensorRef::none) node.need_opset(18);
  if (op.mode == ops::PadMode::wrap) node.need_opset(19);
  const TensorRef fill = op.mode == ops::PadMode::constant ? fill_of(node, carrier) : TensorRef::none;
  node.define_carried(node.add_principal("Pad", {x, node.attribute_input_or("pads", pads), fill, listed},
                                         {{"mode", to_text(op.mode)}}),
                      carrier);
}

void write_depth_to_space(NodeWriter& node, const ops::DepthToSpace& op) {
  define_moved(node, "DepthToSpace", {},
               {{"blocksize", op.block.size}, {"mode", op.block.cells_last ? "CRD" : "DCR"}});
}

void write_space_to_depth(NodeWriter& node, const ops::SpaceToDepth& op) {
  const int64_t size = op.block.size;
  if (!op.block.cells_last) {
    define_moved(node, "SpaceToDepth", {}, {{"blocksize", size}});
    return;
  }
  if (!node.type(0).is_static()) unsupported("the mode CRD with dynamic dimensions");
  const Extents x = node.type(0).extents();
  const Carrier carrier = Carrier::of(node.type(0), Takes::whole_bytes);
  const TensorRef cells =
      node.reshape(node.carried(0, carrier), {x[0], x[1], x[2] / size, size, x[3] / size, size});
  const TensorRef stacked = node.principal(node.transpose(cells, {0, 1, 3, 5, 2, 4}));
  node.define_carried(node.reshape(stacked, node.result_type().extents()), carrier);
}

void write_shape_of(NodeWriter& node, const ops::ShapeOf& op) {
  AttributeList attributes;
  if (op.start != 0) attributes.emplace_back("start", op.start);
  if (op.end != INT64_MAX) attributes.emplace_back("end", op.end);
  if (!attributes.empty()) node.need_opset(15);
  // ONNX Runtime has no Shape of 4-bit integers.
  const bool is_narrow = node.type(0).quantization && bits_of(node.type(0).dtype) < 8;
  node.define(
      node.add_principal("Shape", {is_narrow ? node.real(0) : node.any_form(0)}, std::move(attributes)));
}

}  // namespace

void define_moved(NodeWriter& node, std::string_view op, std::vector<TensorRef> others,
                  AttributeList attributes) {
  // Only the rows that are picked from a table of embeddings should be dequantized.
  const bool is_table = node.constant_operand(0) != nullptr && bits_of(node.type(0).dtype) >= 8;
  const Carrier carrier = is_table ? Carrier::of_stored(node.type(0), Takes::whole_bytes)
                                   : Carrier::of(node.type(0), Takes::whole_bytes);
  others.insert(others.begin(), node.carried(0, carrier));
  node.define_carried(node.add_principal(op, std::move(others), std::move(attributes)), carrier);
}

void register_movement(WriterTable& table) {
  table.add(write_concat);
  table.add(write_depth_to_space);
  table.add(write_expand);
  table.add(write_flatten);
  table.add(write_pad);
  table.add(write_reshape);
  table.add(write_shape_of);
  table.add(write_slice);
  table.add(write_space_to_depth);
  table.add(write_split);
  table.add(write_squeeze);
  table.add(write_tile);
  table.add(write_transpose);
  table.add(write_unsqueeze);
}

}  // namespace rq::onnx::writer
