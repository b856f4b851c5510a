// Windows as TFLite has them: on two axes of an image, and padded only as SAME or VALID says.
#pragma once

#include "formats/tflite/writer/node_writer.h"
#include "ops/nn/window.h"

namespace rq::tflite {

/// The rows and the columns. A window on one axis has one row.
struct Plane {
  ops::WindowAxis y;
  ops::WindowAxis x;

  /// `window` is anything that `volume_window` takes. Throws `Unsupported` for what no builtin can do.
  template <class AnyWindow>
  static Plane of(const AnyWindow& window, const Extents& image, ops::Layout layout, const Extents& kernel) {
    return checked(ops::volume_window(window, image, layout, kernel), layout, kernel.size());
  }

  bool is_dilated() const { return y.dilation > 1 || x.dilation > 1; }
  /// Whether TFLite's SAME gives these windows.
  bool is_same() const;
  Extents result_extents(const Term& image, int64_t channels) const {
    return {image.extents()[0], y.output, x.output, channels};
  }

 private:
  static Plane checked(const ops::VolumeWindow& axes, ops::Layout layout, int spatial_rank);
};

/// With an axis for rows, if it has none.
Term as_image(Emitter& out, const Term& x);

struct Placed {
  Term image;
  schema::Padding padding;
};
/// The image with the border that the windows reach into, so that they are VALID.
Placed bordered(Emitter& out, const Term& image, const Plane& plane, const Term& fill = {});
/// The same, but without a border where SAME will do.
Placed placed(Emitter& out, const Term& image, const Plane& plane, const Term& fill = {});

/// The weights are [1, rows, columns, channels], and like the bias must be tensors already.
Term depthwise_conv(Emitter& out, const Term& image, const Plane& plane, const Term& weights,
                    const Term& bias, const Type& encoding, schema::Activation activation);

/// A bias of zeros for the product of these two.
Term zero_bias(const Term& x, const Term& weights, int64_t channels);

}  // namespace rq::tflite
