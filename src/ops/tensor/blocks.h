// Trading channels for pixels, on [batch, channels, height, width].
#pragma once

#include "ir/op.h"

namespace rq::ops {

/// How the cells of a square block of pixels are numbered among the channels.
struct PixelBlock {
  int64_t size = 1;
  /// A channel is (c, row, column), as in PyTorch's pixel shuffle, instead of (row, column, c).
  bool cells_last = false;

  void fields(Fields& visit) {
    visit("size", size);
    visit("cells_last", cells_last);
  }
};

/// Both operators are one transposition between two ways of seeing six axes. `image` is the spread form.
struct BlockAxes {
  BlockAxes(const PixelBlock& block, const Extents& image)
      : spread{image[0], image[1], image[2] / block.size, block.size, image[3] / block.size, block.size},
        stacking(block.cells_last ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4}) {}

  Extents stacked() const { return spread.permuted(stacking); }

  Extents spread;
  Axes stacking;
};

struct DepthToSpace {
  static constexpr Signature signature{
      .name = "depth_to_space", .summary = "Spreads channels over blocks of pixels", .kind = Kind::movement};
  PixelBlock block{};

  void fields(Fields& visit) { visit("", block); }
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  std::vector<StridedRead> strided_reads(const Extents& operand, std::span<const Extents> results) const;
  std::vector<ValueId> expand(const Node& node, Builder& builder) const;
};

struct SpaceToDepth {
  static constexpr Signature signature{
      .name = "space_to_depth", .summary = "Stacks blocks of pixels as channels", .kind = Kind::movement};
  PixelBlock block{};

  void fields(Fields& visit) { visit("", block); }
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
  std::vector<StridedRead> strided_reads(const Extents& operand, std::span<const Extents> results) const;
  std::vector<ValueId> expand(const Node& node, Builder& builder) const;
};

}  // namespace rq::ops
