// The geometry of a convolution or a pool, as NNAPI takes it: two spatial axes, and the width first.
#pragma once

#include "backends/nnapi/writer.h"
#include "ops/nn/window.h"

namespace rq::nnapi {

class ImageWindow {
 public:
  /// `along` works out a spatial axis of the node's first operand. A lone axis becomes the width.
  ImageWindow(Writer& w, ops::Layout layout, FunctionRef<ops::WindowAxis(int, int64_t)> along);

  /// The shape of an image or a filter, with two spatial axes.
  Extents planar(const Extents& extents) const;
  /// Sets the trailing pads to what the last windows need, and refuses what a sliding window cannot have.
  void fit_padding();
  bool is_dilated() const { return height.dilation > 1 || width.dilation > 1; }

  /// Appends the pads and the strides.
  void add_geometry(std::vector<Index>& inputs) const;
  /// Appends the layout and the dilations. Their mere presence raises the level, so defaults are left out.
  void add_options(std::vector<Index>& inputs, bool needs_layout) const;

  ops::WindowAxis height;
  ops::WindowAxis width;

 private:
  Writer& w_;
  ops::Layout layout_;
};

}  // namespace rq::nnapi
