// Operators that read a shape, give data another one, or move blocks between axes.

#include <optional>

#include "formats/tflite/arithmetic.h"
#include "formats/tflite/scales.h"
#include "formats/tflite/sizes.h"
#include "ops/tensor/expand.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/reshape.h"
#include "ops/tensor/shape_of.h"

namespace rq::tflite {
namespace {

/// Whether a shape with at most one -1 can hold `count` elements.
bool can_hold(const Extents& shape, int64_t count) {
  const int64_t product = shape.product();
  return shape.contains(-1) ? product < 0 && count % product == 0 : product == count;
}

/// TFLite Micro reads the declared shape, which alone is sound in some old files. It holds all the elements
/// only if a placeholder in it is right, but two placeholders could be wrong together.
std::optional<Extents> declared_reshape(const Translation& node) {
  const bool has_list = node.has_input(1) && node.input_type(1).shape.rank() == 1;
  if (node.is_resized() || !node.input_type().is_static() || (has_list && node.has_given_sizes(1)))
    return std::nullopt;
  const int64_t count = node.input_type().element_count();
  const bool is_listed = has_list && node.constant(node.input(1)) != nullptr;
  if (is_listed && count > 0 && can_hold(node.list(1, "shape"), count)) return std::nullopt;
  const Extents declared = node.output_type().extents();
  int placeholders = 0;
  for (int axis = 0; axis < declared.size(); ++axis) placeholders += node.declares_extent(axis) ? 0 : 1;
  return declared.product() == count && placeholders <= 1 ? std::optional(declared) : std::nullopt;
}

/// LiteRT reads input 1, or else the options.
ValueId reshaped_input(Translation& node) {
  if (const std::optional<Extents> declared = declared_reshape(node))
    return node.reshape(node.input(), *declared);
  if (node.has_input(1)) return reshaped(node, node.input(), sizes_in(node, 1, "shape"));
  return node.reshape(node.input(), extents_of(node.options<schema::ReshapeOptions>().shape()));
}

void reshape(Translation& node) {
  using flatbuffers::GetStringView;
  const File& file = node.file();
  const bool relabels =
      GetStringView(file.model().description()) == own_description ||
      (node.has_input(1) &&
       GetStringView(file.tensor(node.input_tensor(1)).name()).starts_with(reinterpreting_shape));
  const ValueId result = reshaped_input(node);
  node.define(relabels ? node.reinterpret(result, node.output_type().quantization) : result);
}

void squeeze(Translation& node) {
  node.define(
      node.add(ops::Squeeze{extents_of(node.options<schema::SqueezeOptions>().axes())}, {node.input()}));
}

void expand_dims(Translation& node) {
  node.define(node.add(ops::Unsqueeze{{node.integer(1, "axis")}}, {node.input()}));
}

void transpose(Translation& node) {
  const Axes order = normalize_axes(node.list(1, "permutation"), node.input_type().shape.rank());
  require(order.size() == node.input_type().shape.rank(), "expected a permutation of {} axes, found {}",
          node.input_type().shape.rank(), order);
  node.define(node.transpose(node.input(), order));
}

void shape_of(Translation& node) {
  node.select_part(Part::real);
  const ValueId x = node.input();
  const ValueId list =
      node.type(x).is_static() ? list_of(node, sizes_of(node, x)) : node.add(ops::ShapeOf{}, {x});
  node.define(cast(node, list, node.output_type().dtype));
}

void rank_of(Translation& node) {
  node.define(add_scalar(node, node.output_type(), node.input_type().shape.rank()));
}

void broadcast_args(Translation& node) {
  Sizes longer = sizes_in(node, 0, "shape");
  Sizes shorter = sizes_in(node, 1, "shape");
  broadcast(shape_for(longer), shape_for(shorter));  // checks the extents that are known
  if (longer.size() < shorter.size()) std::swap(longer, shorter);
  for (size_t i = longer.size() - shorter.size(); const Size& other : shorter) {
    Size& size = longer[i++];
    // The larger of the two, but 0 beside 1 gives 0.
    size = max(size, other) * min(min(size, other), 1);
  }
  node.define(cast(node, list_of(node, longer), node.output_type().dtype));
}

void broadcast_to(Translation& node) { node.define(expanded(node, node.input(), shape_from(node, 1))); }

void fill(Translation& node) { node.define(expanded(node, node.input(1), shape_from(node, 0))); }

void zeros_like(Translation& node) {
  const int32_t zero_point = node.output_type().quantization ? Affine(node.output_type()).zero_point : 0;
  if (zero_point != 0) node.differs_on_board("It stores 0 instead of the zero point.");
  const ValueId zero = add_scalar(node, node.output_type(), zero_point);
  node.define(expanded(node, zero, sizes_of(node, node.input())));
}

void tile(Translation& node) {
  const Sizes repeats = sizes_in(node, 1, "repeats");
  Shape shape = node.input_type().shape;
  require(std::ssize(repeats) == shape.rank(), "expected {} repeats, one for each axis, found {}",
          shape.rank(), repeats.size());
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = shape[axis] * repeats[axis].dim();
  node.define(node.add_computed(ops::Tile{}, {node.input()}, {{"repeats", list_of(node, repeats)}}, shape));
}

/// Splits the axes of `x`, reorders the parts, and joins them again.
ValueId regroup(Translation& node, ValueId x, const Sizes& parts, const Axes& order, const Sizes& joined) {
  return reshaped(node, node.transpose(reshaped(node, x, parts), order), joined);
}

/// If a computed extent does not divide, the reshape that takes the result fails.
Size blocks_in(const Size& extent, int64_t block) {
  require(block > 0 && (!extent.known() || extent.number() % block == 0),
          "an axis of {} does not divide into blocks of {}", extent, block);
  return extent / block;
}

Sizes image_sizes(Translation& node) {
  node.input_shape(0, 4, "an input");  // checks the rank
  return sizes_of(node, node.input());
}

void space_to_depth(Translation& node) {
  const int64_t block = node.options<schema::SpaceToDepthOptions>().block();
  const Sizes x = image_sizes(node);
  const Size rows = blocks_in(x[1], block);
  const Size columns = blocks_in(x[2], block);
  node.define(regroup(node, node.input(), {x[0], rows, block, columns, block, x[3]}, {0, 1, 3, 2, 4, 5},
                      {x[0], rows, columns, x[3] * (block * block)}));
}

void depth_to_space(Translation& node) {
  const int64_t block = node.options<schema::DepthToSpaceOptions>().block();
  const Sizes x = image_sizes(node);
  const Size channels = blocks_in(blocks_in(x[3], block), block);
  node.define(regroup(node, node.input(), {x[0], x[1], x[2], block, block, channels}, {0, 1, 3, 2, 4, 5},
                      {x[0], x[1] * block, x[2] * block, channels}));
}

/// The blocks of the spatial axes that follow the batch, and the borders of those axes.
struct SpatialBlocks {
  explicit SpatialBlocks(Translation& node)
      : sizes(node.list(1, "block shape")), borders(borders_in(node, 2, sizes.size())) {
    const Shape& shape = node.input_type().shape;
    require(!sizes.empty() && sizes.size() < shape.rank(), "blocks of {} do not fit an input of shape {}",
            sizes, shape);
  }

  ops::Pad border() const { return {.axes = Axes::iota(1 + sizes.size()).slice(1, 1 + sizes.size())}; }

  /// Takes [batch, outer 0, block 0, outer 1, block 1, ..., rest] to [blocks..., batch, outers..., rest].
  Axes order() const {
    Axes axes;
    for (int i = 0; i < sizes.size(); ++i) axes.push_back(2 + 2 * i);
    axes.push_back(0);
    for (int i = 0; i <= sizes.size(); ++i) axes.push_back(1 + 2 * i);
    return axes;
  }

  /// The first form of `order`, for the side that has the blocks in its batch.
  Sizes interleaved(const Sizes& batched) const {
    Sizes parts = {blocks_in(batched[0], sizes.product())};
    for (int i = 0; i < sizes.size(); ++i) {
      parts.push_back(batched[1 + i]);
      parts.emplace_back(sizes[i]);
    }
    parts.push_back(product(batched, 1 + sizes.size(), std::ssize(batched)));
    return parts;
  }

  Extents sizes;
  Sizes borders;
};

void space_to_batch(Translation& node) {
  const SpatialBlocks blocks(node);
  const Quantization common = node.output_type().quantization;
  const ValueId whole =
      padded(node, blocks.border(), blocks.borders, {requantized(node, node.input(), common)});
  if (common.zero_point() != 0 && blocks.borders != Sizes(blocks.borders.size(), 0))
    node.differs_on_board("It does not pad with the zero point.");
  Sizes result = sizes_of(node, whole);
  for (int i = 0; i < blocks.sizes.size(); ++i) result[1 + i] = blocks_in(result[1 + i], blocks.sizes[i]);
  result[0] = result[0] * blocks.sizes.product();
  node.define(regroup(node, whole, blocks.interleaved(result), blocks.order(), result));
}

void batch_to_space(Translation& node) {
  const SpatialBlocks blocks(node);
  Sizes result = sizes_of(node, node.input());
  const Sizes parts = blocks.interleaved(result);
  Sizes batched;
  for (const int64_t axis : blocks.order()) batched.push_back(parts[axis]);
  result[0] = parts[0];
  for (int i = 0; i < blocks.sizes.size(); ++i) result[1 + i] = result[1 + i] * blocks.sizes[i];
  const ValueId whole = regroup(node, node.input(), batched, inverse_permutation(blocks.order()), result);
  Sizes crops;
  for (const Size& amount : blocks.borders) crops.push_back(Size(0) - amount);
  node.define(padded(node, blocks.border(), crops, {whole}));
}

}  // namespace

void register_shapes(BuiltinTable& table) {
  using enum schema::Builtin;
  table.insert({{BATCH_TO_SPACE_ND, batch_to_space},
                {BROADCAST_ARGS, broadcast_args},
                {BROADCAST_TO, broadcast_to},
                {DEPTH_TO_SPACE, depth_to_space},
                {EXPAND_DIMS, on_each_part<expand_dims>},
                {FILL, fill},
                {RANK, rank_of},
                {RESHAPE, on_each_part<reshape>},
                {SHAPE, shape_of},
                {SPACE_TO_BATCH_ND, space_to_batch},
                {SPACE_TO_DEPTH, space_to_depth},
                {SQUEEZE, on_each_part<squeeze>},
                {TILE, tile},
                {TRANSPOSE, on_each_part<transpose>},
                {ZEROS_LIKE, zeros_like}});
}

}  // namespace rq::tflite
