// Trading channels for pixels, on [batch, channels, height, width].
#pragma once

#include "ops/arithmetic.h"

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

struct DepthToSpace {
  static constexpr Signature signature{
      .name = "depth_to_space", .summary = "Spreads channels over blocks of pixels", .kind = Kind::movement};
  PixelBlock block{};

  void fields(Fields& visit) { visit("", block); }
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
};

struct SpaceToDepth {
  static constexpr Signature signature{
      .name = "space_to_depth", .summary = "Stacks blocks of pixels as channels", .kind = Kind::movement};
  PixelBlock block{};

  void fields(Fields& visit) { visit("", block); }
  void infer_shape(Relation& relation) const;
  void evaluate(const Call& call) const;
};

}  // namespace rq::ops
